//! Shares an upstream's requests among its servers.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::pool::Pool;

/// One thread's way to one upstream.
pub(super) struct Balancer {
    pools: Vec<Rc<Pool>>,
    turn: Cell<usize>,
}

/// The servers that one request has failed to reach.
#[derive(Default)]
pub(super) struct Tried(SmallVec<[usize; 2]>);

impl Tried {
    /// Each attempt may take a whole `timeouts.connect`.
    const MOST: usize = 3;

    /// Gives the last server another chance: it was reached, on a connection that had gone stale.
    pub(super) fn forgive_last(&mut self) {
        self.0.pop();
    }
}

impl Balancer {
    pub(super) fn new(pools: Vec<Rc<Pool>>) -> Self {
        Self { pools, turn: Cell::new(0) }
    }

    /// The untried server with the fewest requests in flight; equals take turns. One that sits out
    /// is a last resort, since trying it is better than refusing.
    pub(super) fn pick(&self, tried: &mut Tried) -> Option<&Rc<Pool>> {
        if tried.0.len() == Tried::MOST {
            return None;
        }
        let first = self.turn.get();
        let rotation = (first..self.pools.len()).chain(0..first);
        let best =
            rotation.filter(|position| !tried.0.contains(position)).min_by_key(|position| {
                let health = &self.pools[*position].server.health;
                (health.sits_out(), health.in_flight.load(Relaxed))
            })?;
        self.turn.set(best + 1);
        tried.0.push(best);
        Some(&self.pools[best])
    }

    pub(super) fn sweep(&self) {
        self.pools.iter().for_each(|pool| pool.sweep());
    }
}
