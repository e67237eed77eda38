//! Nodes start, reload, shut down and die.

use std::future::poll_fn;
use std::sync::LazyLock;

use tidegate::CounterId;
use tidegate::rules::Scope;
use tokio::runtime::{Builder, Runtime};

use super::node::{Node, Step, settings};
use super::{Event, Input, TICK, World};
use crate::history::Count;
use crate::scenario::{FAR_TIMEOUT, Fault, Shard, Trouble};
use crate::time::Span;

/// The task of a node's shutdown, among those of its requests.
const SHUTDOWN: usize = usize::MAX;

/// A shutdown sets a timer. This runtime accepts it and is never run, so no real time gets in.
static TIMERS: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().expect("a runtime"));

impl World<'_> {
    pub(super) fn schedule_faults(&mut self) {
        for &Fault { span, what } in &self.scenario.faults {
            let mut tell = |node, at, input| self.schedule(at, Event::ForPlace(node, input));
            match what {
                Trouble::Stepped(node, by) => tell(node, span.from, Input::Step(by)),
                Trouble::Crashed(node) => {
                    tell(node, span.from, Input::Crash);
                    self.schedule(span.to, Event::Boot(node));
                }
                Trouble::Restarted(node) => {
                    tell(node, span.from, Input::Serve(false));
                    tell(node, span.from + FAR_TIMEOUT + 1, Input::ShutDown);
                    tell(node, span.to, Input::Crash);
                    self.schedule(span.to, Event::Boot(node));
                }
                Trouble::Reloaded => {
                    for node in 0..self.nodes.len() {
                        let at = self.rng.u64(span.from..=span.to);
                        self.schedule(at, Event::ForPlace(node, Input::Reload));
                    }
                }
                Trouble::Paused(node) => self.set_back(node, span),
                Trouble::Emptied(shard) => self.schedule(span.from, Event::Empty(shard)),
                _ => {}
            }
        }
    }

    pub(super) fn boot(&mut self, index: usize) {
        let (scenario, now) = (self.scenario, self.now);
        let is_reloaded = scenario.when(|it| it == Trouble::Reloaded).any(|span| span.from <= now);
        let settings = settings(scenario, index, is_reloaded);
        self.nodes[index] = Some(Node::boot(scenario, index, self.rng.u64(..), settings, now));
        let first_tick = now + self.rng.u64(..TICK);
        self.remind(first_tick, index, Input::Tick);
        // Like the server, it first gives its stores time to answer.
        self.remind(first_tick + FAR_TIMEOUT + 1, index, Input::Serve(true));
        for region in 0..scenario.fleet.regions {
            for shard in (0..scenario.fleet.shards).map(|index| Shard { region, index }) {
                self.remind(now, index, Input::Probe(shard));
            }
        }
    }

    pub(super) fn reload(&mut self, index: usize) {
        let settings = settings(self.scenario, index, true);
        self.node(index).limiter.reload(settings).expect("a scenario's settings are valid");
    }

    pub(super) fn shut_down(&mut self, index: usize) {
        for request in Vec::from_iter(self.node(index).tickets.keys().copied()) {
            self.hang_up(index, request);
        }
        let limiter = self.node(index).limiter.clone();
        let mut shutdown = Box::pin(async move { limiter.shutdown().await });
        let task = poll_fn(move |cx| {
            let _timers = TIMERS.enter();
            shutdown.as_mut().poll(cx).map(|()| Step::ShutDown)
        });
        self.node(index).spawn(SHUTDOWN, task);
    }

    pub(super) fn crash(&mut self, index: usize) {
        self.set_back(index, Span::at(self.now).widened(0, self.scenario.fleet.round_trip()));
        self.bury(index);
    }

    pub(super) fn bury(&mut self, index: usize) {
        let Some(node) = self.nodes[index].take() else { return };
        self.trace(|| format!("node {index} is gone"));
        for &since in node.outages.values() {
            self.set_back(index, Span::new(since, self.now));
        }
        for request in node.unfinished().filter(|&task| task != SHUTDOWN) {
            self.finished(request, self.now + self.scenario.fleet.round_trip());
        }
    }

    /// Lists every count that the run's requests can touch.
    pub(super) fn list_counts(&mut self) {
        let (scenario, limiter) = (self.scenario, self.node(0).limiter.clone());
        let rules = limiter.rules();
        for (at, policy) in scenario.policies.iter().enumerate() {
            let clients = if policy.is_keyed { scenario.clients.len() } else { 1 };
            let regions = if policy.scope == Scope::Home { 1 } else { scenario.fleet.regions };
            for client in (0..clients).map(|client| policy.is_keyed.then_some(client)) {
                let key = Vec::from_iter(client.map(|client| client.to_string()));
                let digest = rules.client_of(at, &key, limiter.digester()).expect("a whole key").id;
                let (id, scope) = (CounterId::new(rules.rules()[at].id(), digest), policy.scope);
                let counts =
                    (0..regions).map(|region| Count { policy: at, id, client, region, scope });
                self.history.counts.extend(counts);
            }
        }
    }
}
