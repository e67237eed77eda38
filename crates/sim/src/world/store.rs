//! A shard of a store: the real operations, on true time.

use std::collections::BTreeMap;

use tidegate::store::{Answer, Replies};
use tidegate::{CounterId, Timestamp};
use tidegate_core::Meter;
use tidegate_core::op::{self, Action, Op, Reply, State, States};

use crate::history::{Booked, History, Lease};
use crate::time::{Micros, SECOND};

/// The store takes a lease back for at least this long.
const RETURN_WITHIN: Micros = 2 * SECOND;

/// Each counter, with the time at which it expires.
#[derive(Default)]
pub(super) struct Store(BTreeMap<CounterId, (State, Timestamp)>);

impl States for Store {
    fn update<T>(&mut self, op: &Op, now: Timestamp, update: impl FnOnce(&mut State) -> T) -> T {
        let fresh = || (State::new(&op.meter), now);
        let entry = self.0.entry(op.counter).or_insert_with(fresh);
        if entry.1 <= now {
            *entry = fresh();
        }
        let result = update(&mut entry.0);
        entry.1 = entry.0.expires_at(&op.meter);
        result
    }
}

impl Store {
    pub(super) fn run(&mut self, ops: &[Op], now: Micros) -> Answer {
        let (now, mut replies) = (Timestamp::from_micros(now), Replies::new());
        op::execute(ops, self, now, |reply| replies.push(reply));
        Answer { now, replies }
    }

    pub(super) fn counters_alive_at(&self, time: Micros) -> usize {
        self.0.values().filter(|(_, expires)| expires.as_micros() > time).count()
    }
}

/// A call that a store has run.
pub(super) struct Served<'a> {
    pub(super) node: usize,
    pub(super) region: usize,
    pub(super) ops: &'a [Op],
    pub(super) answer: &'a Answer,
    pub(super) is_heard: bool,
}

impl Served<'_> {
    /// Notes what the judge cannot tell from the clients' side.
    pub(super) fn note_in(&self, history: &mut History) {
        let (node, region, now) = (self.node, self.region, self.answer.now.as_micros());
        for (op, &Reply { fits, leased, counter, .. }) in self.ops.iter().zip(&self.answer.replies)
        {
            let lease =
                |at: Micros| Lease { counter: op.counter, region, node, second: at - at % SECOND };
            let booked = |units| Booked { counter: op.counter, region, units, at: now };
            if let Meter::FixedWindow(_) = op.meter {
                history.totals.push(booked(counter.used));
            }
            match op.action {
                Action::Take(take) if fits && !matches!(op.meter, Meter::Once { .. }) => {
                    if leased > 0 {
                        *history.open_leases.entry(lease(now)).or_default() += leased;
                    }
                    if !self.is_heard {
                        history.strays.push(booked(take.cost));
                    }
                }
                Action::Return { granted, granted_at, .. } => {
                    let granted_at = granted_at.as_micros();
                    let open = history.open_leases.get_mut(&lease(granted_at));
                    if let Some(open) = open.filter(|_| now < granted_at + RETURN_WITHIN) {
                        *open = open.saturating_sub(granted);
                    }
                }
                _ => {}
            }
        }
    }
}
