//! The clients and the application: requests, their decisions and their ends.

use tidegate::Decision;
use tidegate_core::micros;

use super::node::Step;
use super::{Event, Input, WIND_DOWN, World};
use crate::history::{Answer, Ending, Request, Verdict};
use crate::scenario::{Rhythm, Routing};
use crate::time::{Micros, SECOND, Span};

/// Where a client is in its rhythm.
#[derive(Clone, Copy, Default)]
pub(super) struct Habit {
    left_of_burst: u64,
    /// The cost of the request that it is about to repeat.
    retry: Option<u64>,
}

impl World<'_> {
    pub(super) fn send(&mut self, client: usize) {
        if self.now > self.scenario.span.to {
            return;
        }
        let (plan, node) = (self.scenario.clients[client], self.route(client));
        let cost =
            self.habits[client].retry.take().unwrap_or_else(|| self.rng.u64(1..=plan.max_cost));
        if let Some(node) = node {
            self.deliver(node, None, Input::Request { client, cost });
        }
        let pause = match (plan.rhythm, &mut self.habits[client].left_of_burst) {
            (Rhythm::Sequential, _) if node.is_some() => return,
            (Rhythm::Bursty(_), left @ 1..) => {
                *left -= 1;
                self.rng.u64(1..200)
            }
            (Rhythm::Bursty(size), left) => {
                *left = self.rng.u64(..2 * size);
                self.about(plan.interval * size)
            }
            _ => self.about(plan.interval),
        };
        self.schedule(self.now + pause, Event::Send(client));
    }

    /// From nothing to twice the `average`, in whole numbers so that every machine draws the same.
    fn about(&mut self, average: Micros) -> Micros {
        self.rng.u64(1..2 * average)
    }

    /// The client's choice, or the next node that takes requests.
    fn route(&mut self, client: usize) -> Option<usize> {
        let nodes = self.nodes.len();
        let choice = match self.scenario.clients[client].routing {
            Routing::Random => self.rng.usize(..nodes),
            Routing::Sticky => client,
            Routing::Moving(stay) => client + (self.now / stay) as usize,
            Routing::Skewed => nodes / self.rng.usize(1..=nodes) - 1,
        };
        let mut in_turn = (0..nodes).map(|next| (choice + next) % nodes);
        in_turn.find(|&node| self.nodes[node].as_ref().is_some_and(|node| node.is_serving))
    }

    pub(super) fn receive(&mut self, index: usize, client: usize, cost: u64) {
        let (id, span, fleet) =
            (self.history.requests.len(), Span::at(self.now), self.scenario.fleet);
        let node = self.node(index);
        let is_blind = node.has_heard.contains(&false);
        let is_cut_off = node.outages.len() == fleet.regions * fleet.shards;
        let check = node.check(client, cost);
        node.spawn(id, async { Step::Decided(Box::new(check.await)) });
        let (answer, ending) = (None, None);
        let request =
            Request { client, node: index, cost, span, is_blind, is_cut_off, answer, ending };
        self.history.requests.push(request);
    }

    pub(super) fn decided(&mut self, id: usize, decision: Decision) {
        let verdicts = decision.verdicts.iter().map(|verdict| Verdict {
            ruling: verdict.ruling,
            is_degraded: verdict.degraded,
            remaining: verdict.reading.map(|reading| reading.remaining),
        });
        let retry_after = decision.retry_after_secs().map(|seconds| seconds * SECOND);
        let request = &mut self.history.requests[id];
        request.span.to = self.now;
        request.answer = Some(Answer {
            is_allowed: decision.is_allowed(),
            retry_after,
            verdicts: verdicts.collect(),
        });
        let Request { client, node, cost, .. } = *request;
        self.trace(|| format!("{:?}", self.history.requests[id]));

        let plan = self.scenario.clients[client];
        if let Some(ticket) = decision.ticket {
            self.node(node).tickets.insert(id, ticket);
            let ends = self.now + micros(decision.delay) + self.rng.u64(1..=plan.max_work);
            let ends = ends.min(self.scenario.span.to + WIND_DOWN).max(self.now);
            self.remind(ends, node, Input::Respond(id));
        } else if let Some(wait) = retry_after.filter(|_| plan.rhythm == Rhythm::Sequential) {
            self.habits[client].retry = Some(cost);
            self.go_on(client, self.now + wait);
        } else {
            let pause = self.about(plan.interval);
            self.go_on(client, self.now + pause);
        }
    }

    pub(super) fn respond(&mut self, node: usize, id: usize) {
        if self.rng.u8(..10) == 0 {
            return self.hang_up(node, id);
        }
        let Some(mut ticket) = self.node(node).tickets.remove(&id) else { return };
        let request = &mut self.history.requests[id];
        let cost = self.rng.u64(..=2 * request.cost);
        request.ending = Some(Ending { span: Span::at(self.now), cost: Some(cost) });
        ticket.settle(|_| Some(cost));
        let finish = ticket.finish();
        self.node(node).spawn(id, async {
            finish.await;
            Step::Finished
        });
    }

    pub(super) fn hang_up(&mut self, node: usize, id: usize) {
        if self.node(node).tickets.remove(&id).is_some() {
            self.history.requests[id].ending =
                Some(Ending { span: Span::at(self.now), cost: None });
            self.finished(id, self.now + self.scenario.fleet.round_trip());
        }
    }

    /// The request is over, and by `at` the stores should know.
    pub(super) fn finished(&mut self, id: usize, at: Micros) {
        let request = &mut self.history.requests[id];
        match (&request.answer, &mut request.ending) {
            (None, _) => request.span.to = at,
            (_, None) => request.ending = Some(Ending { span: Span::at(at), cost: None }),
            (_, Some(ending)) => ending.span.to = at,
        }
        let client = request.client;
        self.go_on(client, at + 1);
    }

    fn go_on(&mut self, client: usize, at: Micros) {
        if self.scenario.clients[client].rhythm == Rhythm::Sequential {
            self.schedule(at, Event::Send(client));
        }
    }
}
