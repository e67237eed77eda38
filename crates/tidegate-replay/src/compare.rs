//! Runs a second file beside the first, to find whom the change would hurt.

use std::cmp::Reverse;

use tidegate::{Decision, Outcome};
use tidegate_core::sketch::Sketch;

use crate::Error;
use crate::census::MAX_CLIENTS;
use crate::engine::Engine;
use crate::needs::Judged;
use crate::report::{Against, ChangedClient};
use crate::request::{ClientNames, LoggedRequest};

pub(crate) struct Comparison {
    engine: Engine,
    names: ClientNames,
    totals: Against,
    /// By the client's whole value, which means the same under both files.
    clients: Sketch<String, ChangedClient>,
}

impl Comparison {
    pub(crate) fn new(other: Judged, names: ClientNames) -> Result<Self, Error> {
        let totals = Against { not_judged: other.left_out, ..Against::default() };
        Ok(Self {
            engine: Engine::new(other.settings)?,
            names,
            totals,
            clients: Sketch::new(MAX_CLIENTS),
        })
    }

    /// Decides `request` again; `before` is what `first` made of it.
    pub(crate) fn add(&mut self, before: &Decision, request: &LoggedRequest, first: &Engine) {
        let request =
            &LoggedRequest::new(request.record, request.columns, self.engine.rules().options());
        let after = self.engine.decide(request);
        let (denied_before, denied_after) = (!before.is_allowed(), !after.is_allowed());
        self.totals.allowed += u64::from(!denied_after);
        self.totals.denied += u64::from(denied_after);
        self.totals.newly_denied += u64::from(denied_after && !denied_before);
        self.totals.newly_allowed += u64::from(denied_before && !denied_after);
        let (refusal, engine) = match (denied_before, denied_after) {
            (_, true) => (&after, &self.engine),
            (true, false) => (before, first),
            (false, false) => return,
        };

        // A ceiling, a ban or a block names no client of its own, so it falls on the sender.
        let verdict = refusal.headline().filter(|_| matches!(refusal.outcome, Outcome::Limited));
        let name = |names: ClientNames| match verdict
            .filter(|verdict| !verdict.rule.key.attributes().is_empty())
        {
            Some(verdict) => names.of(verdict, request, engine.rules()),
            None => request.sender().unwrap_or_else(|| "everybody".into()),
        };
        let change = self.clients.add(name(ClientNames { full_keys: true }), 1, || ChangedClient {
            client: name(self.names),
            ..ChangedClient::default()
        });
        change.denied_before += u64::from(denied_before);
        change.denied_after += u64::from(denied_after);
        if let Some(verdict) = verdict.filter(|_| denied_after != denied_before) {
            verdict.rule.name.clone_into(change.rule.get_or_insert_default());
        }
    }

    pub(crate) fn into_report(self) -> Against {
        let changed =
            self.clients.iter().map(|(_, _, client)| client).filter(|client| client.change() > 0);
        let mut changed: Vec<_> = changed.collect();
        changed.sort_unstable_by_key(|client| (Reverse(client.change()), &client.client));
        let (hurt, helped) = changed
            .into_iter()
            .cloned()
            .partition(|client| client.denied_after > client.denied_before);
        Against { hurt, helped, estimated: !self.clients.is_exact(), ..self.totals }
    }
}
