//! Plays a scenario: real limiters on one thread, one event at a time, in simulated time.

mod calls;
mod clients;
mod lifecycle;
mod link;
mod network;
mod node;
mod store;

use std::collections::BTreeMap;

use fastrand::Rng;

use self::calls::{Outcome, Parcel};
use self::clients::Habit;
use self::network::Network;
use self::node::{Node, Step};
use self::store::Store;
use crate::history::History;
use crate::scenario::{Scenario, Shard, Trouble};
use crate::time::{DAY, MILLISECOND, Micros, SECOND, Span, seconds};

const TICK: Micros = 100 * MILLISECOND;

/// From the end of the traffic until every response has ended, and from then until the audit.
const WIND_DOWN: Micros = SECOND / 2;
const QUIET: Micros = 3 * SECOND / 2;

struct World<'a> {
    scenario: &'a Scenario,
    now: Micros,
    /// By time, and then in the order of their making.
    events: BTreeMap<(Micros, u64), Event>,
    serial: u64,
    rng: Rng,
    network: Network<'a>,
    /// `None` while it is dead.
    nodes: Vec<Option<Node>>,
    stores: BTreeMap<Shard, Store>,
    habits: Vec<Habit>,
    history: History,
    is_traced: bool,
}

enum Event {
    /// A client sends its next request.
    Send(usize),
    /// A call reaches its shard.
    Serve(Box<Parcel>),
    Empty(Shard),
    Boot(usize),
    /// Something reaches whichever node is in a place by then.
    ForPlace(usize, Input),
    /// Something reaches a node, if that life of it has not ended.
    ForLife(usize, u64, Input),
}

enum Input {
    Request {
        client: usize,
        cost: u64,
    },
    /// The application has answered this request.
    Respond(usize),
    Outcome(Box<Outcome>),
    Tick,
    Probe(Shard),
    Probed(Shard, bool),
    Step(i64),
    Reload,
    Crash,
    Serve(bool),
    ShutDown,
}

/// Runs `scenario`. If it `is_traced`, every call and decision is printed.
pub(crate) fn play(scenario: &Scenario, is_traced: bool) -> History {
    let (mut rng, fleet) = (Rng::with_seed(!scenario.seed), scenario.fleet);
    let mut world = World {
        scenario,
        now: scenario.span.from - SECOND / 2,
        events: BTreeMap::new(),
        serial: 0,
        network: Network::new(scenario, rng.fork()),
        rng,
        nodes: (0..fleet.nodes).map(|_| None).collect(),
        stores: BTreeMap::new(),
        habits: vec![Habit::default(); scenario.clients.len()],
        history: History { setbacks: vec![Vec::new(); fleet.nodes], ..History::default() },
        is_traced,
    };
    (0..fleet.nodes).for_each(|node| world.boot(node));
    world.list_counts();
    world.schedule_faults();
    for client in 0..scenario.clients.len() {
        world.schedule(scenario.span.from + client as u64, Event::Send(client));
    }

    let audit_at = scenario.span.to + WIND_DOWN + QUIET;
    for (node, client) in (0..fleet.regions)
        .flat_map(|it| (0..scenario.clients.len()).map(move |client| (it, client)))
    {
        world.schedule(audit_at, Event::ForPlace(node, Input::Request { client, cost: 0 }));
    }
    world.run_until(audit_at + fleet.round_trip());
    world.list_leftovers(audit_at + 30 * DAY);
    world.history
}

impl World<'_> {
    fn schedule(&mut self, at: Micros, event: Event) {
        self.serial += 1;
        self.events.insert((at, self.serial), event);
    }

    /// Schedules something for the node that is now in place `node`.
    fn remind(&mut self, at: Micros, node: usize, input: Input) {
        let life = self.node(node).life;
        self.schedule(at, Event::ForLife(node, life, input));
    }

    fn node(&mut self, node: usize) -> &mut Node {
        self.nodes[node].as_mut().expect("only a living node gets input")
    }

    fn trace(&self, line: impl FnOnce() -> String) {
        if self.is_traced {
            println!("{} {}", seconds(self.now), line());
        }
    }

    fn run_until(&mut self, end: Micros) {
        while let Some(next) = self.events.first_entry().filter(|next| next.key().0 <= end) {
            let ((at, _), event) = next.remove_entry();
            self.now = at;
            match event {
                Event::Send(client) => self.send(client),
                Event::Serve(parcel) => self.serve(*parcel),
                Event::Empty(shard) => drop(self.stores.remove(&shard)),
                Event::Boot(node) => self.boot(node),
                Event::ForPlace(node, input) => self.deliver(node, None, input),
                Event::ForLife(node, life, input) => self.deliver(node, Some(life), input),
            }
        }
    }

    fn deliver(&mut self, index: usize, life: Option<u64>, input: Input) {
        let Some(node) = &self.nodes[index] else { return };
        if life.is_some_and(|life| life != node.life) {
            return;
        }
        let mut pauses = self.scenario.when(|it| it == Trouble::Paused(index));
        if let Some(pause) = pauses.find(|it| (it.from..it.to).contains(&self.now)) {
            return self.remind(pause.to, index, input);
        }
        node.set_time(self.now);
        match input {
            Input::Request { client, cost } => self.receive(index, client, cost),
            Input::Respond(request) => self.respond(index, request),
            Input::Outcome(outcome) => self.conclude(index, *outcome),
            Input::Tick => {
                node.limiter.tick();
                self.remind(self.now + TICK, index, Input::Tick);
            }
            Input::Probe(shard) => self.probe(index, shard),
            Input::Probed(shard, is_healthy) => self.probed(index, shard, is_healthy),
            Input::Step(by) => node.clock.step(by),
            Input::Reload => self.reload(index),
            Input::Crash => self.crash(index),
            Input::Serve(is_serving) => self.node(index).is_serving = is_serving,
            Input::ShutDown => self.shut_down(index),
        }
        self.let_run(index);
    }

    /// Lets a node do all that it can without waiting.
    fn let_run(&mut self, index: usize) {
        while let Some(node) = &mut self.nodes[index] {
            let step = node.poll();
            for (shard, call) in Vec::from_iter(node.outbox.try_iter()) {
                self.dispatch(index, shard, call);
            }
            match step {
                Some((request, Step::Decided(decision))) => self.decided(request, *decision),
                Some((request, Step::Finished)) => self.finished(request, self.now),
                Some((_, Step::ShutDown)) => self.bury(index),
                None => return,
            }
        }
    }

    fn set_back(&mut self, node: usize, span: Span) {
        self.history.setbacks[node].push(span);
    }

    fn list_leftovers(&mut self, at: Micros) {
        let mut left = vec![("counters in a store", 0), ("counters in a node", 0), ("debts", 0)];
        left[0].1 = self.stores.values().map(|store| store.counters_alive_at(at)).sum();
        for node in self.nodes.iter().flatten() {
            left[2].1 += node.limiter.stats().stores.iter().map(|it| it.backlog).sum::<usize>();
            node.set_time(at);
            node.limiter.tick();
            left[1].1 += node.limiter.stats().keys;
        }
        let left = left.into_iter().filter(|&(_, count)| count > 0);
        self.history.leftovers =
            left.map(|(what, count)| format!("{count} {what} remain")).collect();
    }
}
