//! The real limiter, on the log's clock.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidegate::Settings;
use tidegate::rules::{RuleSet, Scope};
use tidegate::{Clock, Decision, Limiter, Ticket, Timestamp};

use crate::Error;
use crate::log::Record;
use crate::request::LoggedRequest;

pub(crate) struct Engine {
    limiter: Limiter,
    clock: Clock,
    rules: Arc<RuleSet>,
    /// Requests whose response is still to come, by when it ends and then by arrival.
    in_flight: BTreeMap<(Timestamp, u64), (Ticket, Record)>,
    tickets: u64,
}

impl Engine {
    /// Takes from `settings` only what decides, and so never a store, a region or a data folder.
    pub(crate) fn new(
        Settings { mut rules, options, jwt, max_keys, .. }: Settings,
    ) -> Result<Self, Error> {
        for rule in &mut rules {
            (rule.store, rule.scope, rule.elastic) = (None, Scope::Region, None);
            rule.tiers.values_mut().for_each(|tier| tier.store = None);
        }
        let clock = Clock::manual(Timestamp::EPOCH);
        let settings = Settings { rules, options, jwt, max_keys, ..Settings::default() };
        let limiter = Limiter::builder(settings).clock(clock.clone()).build()?;
        Ok(Self { rules: limiter.rules(), limiter, clock, in_flight: BTreeMap::new(), tickets: 0 })
    }

    pub(crate) fn rules(&self) -> &RuleSet {
        &self.rules
    }

    /// What `request` reserves under the rule at this position.
    pub(crate) fn cost_of(&self, rule: usize, request: &LoggedRequest) -> u64 {
        let matched = self.limiter.with_view(request, |it| it.apply(rule, self.limiter.digester()));
        matched.ok().flatten().map_or(0, |matched| matched.cost)
    }

    pub(crate) fn decide(&mut self, request: &LoggedRequest) -> Decision {
        let record = request.record;
        while let Some(entry) =
            self.in_flight.first_entry().filter(|entry| entry.key().0 <= record.at)
        {
            let ((end, _), (ticket, record)) = entry.remove_entry();
            self.clock.set(end);
            respond(ticket, &LoggedRequest::new(&record, request.columns, self.rules.options()));
        }
        self.clock.set(record.at);
        let Ok(mut decision) = self.limiter.check(request).now() else {
            unreachable!("a limiter without a store decides at once");
        };
        if let Some(ticket) = decision.ticket.take() {
            self.tickets += 1;
            let end = record.at + decision.delay + record.duration.unwrap_or_default();
            self.in_flight.insert((end, self.tickets), (ticket, record.clone()));
        }
        decision
    }
}

/// Plays the logged response. Dropping the ticket frees its slots.
fn respond(mut ticket: Ticket, request: &LoggedRequest) {
    ticket.on_response(request.record.status.unwrap_or_default(), |name| {
        request.response_field(name).is_some()
    });
    ticket.settle(|settle| request.settled(settle));
}
