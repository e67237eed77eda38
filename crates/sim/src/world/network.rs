//! What becomes of a message between a node and a shard.

use std::collections::BTreeMap;

use fastrand::Rng;
use tidegate::store::StoreError;

use crate::scenario::{DISTANCE, Scenario, Shard, Trouble};
use crate::time::{Micros, SECOND, Span};

pub(super) struct Network<'a> {
    scenario: &'a Scenario,
    rng: Rng,
    /// When the last message of each connection arrives, there and back: none overtakes it.
    connections: BTreeMap<(usize, Shard), [Micros; 2]>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Fate {
    /// When the shard runs the call, if it ever does.
    pub(super) runs_at: Option<Micros>,
    /// When the node learns how it went.
    pub(super) ends_at: Micros,
    pub(super) error: Option<StoreError>,
}

impl<'a> Network<'a> {
    pub(super) fn new(scenario: &'a Scenario, rng: Rng) -> Self {
        Self { scenario, rng, connections: BTreeMap::new() }
    }

    /// The fate of a call that is sent at the start of `patience`, and given up at its end.
    pub(super) fn send(&mut self, node: usize, shard: Shard, patience: Span) -> Fate {
        let (fleet, now) = (self.scenario.fleet, patience.from);
        let distance = if fleet.region_of(node) == shard.region { 0 } else { DISTANCE };
        let [there, back] =
            [(); 2].map(|()| distance + self.rng.u64(fleet.latency / 5..=fleet.latency));
        let lost =
            |runs_at| Fate { runs_at, ends_at: patience.to, error: Some(StoreError::ReplyLost) };

        let (mut runs_at, mut is_heard) = (now + there, true);
        let faults = self.scenario.faults.iter().filter(|it| it.span.overlaps(Span::at(now)));
        for fault in faults.filter(|it| it.what.lies_between(fleet, node, shard)) {
            match fault.what {
                Trouble::Frozen(_) => runs_at = runs_at.max(fault.span.to),
                Trouble::Down(_) => {
                    let ends_at = patience.to.min(now + there + back);
                    return Fate { runs_at: None, ends_at, error: Some(StoreError::NotRun) };
                }
                Trouble::Flaky(_, percent) if self.rng.u8(..100) >= percent => {}
                Trouble::Flaky(..) => match self.rng.u8(..3) {
                    0 => return lost(None),
                    // It lingers on a connection that the node has given up, and is overtaken.
                    1 => return lost(Some(runs_at + self.rng.u64(..SECOND / 2))),
                    _ => is_heard = false,
                },
                _ => return lost(None),
            }
        }
        let [last_there, last_back] = self.connections.entry((node, shard)).or_default();
        *last_there = runs_at.max(*last_there);
        let ends_at = (*last_there + back).max(*last_back);
        if !is_heard || ends_at > patience.to {
            return lost(Some(*last_there));
        }
        *last_back = ends_at;
        Fate { runs_at: Some(*last_there), ends_at, error: None }
    }
}
