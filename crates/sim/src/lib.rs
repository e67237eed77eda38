//! A deterministic simulator that holds a fleet of real limiters to Tidegate's promises.
//!
//! ```text
//! seed → scenario → world (limiters, network, stores) → history → judge
//! ```

mod history;
mod judge;
mod scenario;
mod time;
mod workloads;
mod world;

use std::ops::AddAssign;

pub use self::judge::{Promise, Violation};
pub use self::scenario::Scenario;
pub use self::workloads::Workload;

/// What happened in runs that kept every promise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Requests that were answered.
    pub decisions: u64,
    /// Those that were refused.
    pub refused: u64,
    /// Those in which `on_store_error` had a part.
    pub degraded: u64,
    /// Those that waited for a store.
    pub waited: u64,
    /// Counters that the stores read and wrote: each counts once for each call that it is in.
    pub operations: u64,
    /// The steps within those: closing one lease and taking the next are two.
    pub actions: u64,
}

impl Scenario {
    /// Plays the scenario and judges it. If it `is_traced`, every call and decision is printed.
    ///
    /// # Errors
    ///
    /// The first promise that was broken.
    pub fn run(&self, is_traced: bool) -> Result<Totals, Violation> {
        let history = world::play(self, is_traced);
        judge::judge(self, &history)?;
        if let Some(twin) = self.with_true_clocks() {
            judge::clocks_change_nothing(&history, &world::play(&twin, false))?;
        }
        let mut totals = Totals {
            operations: history.operations,
            actions: history.actions,
            ..Totals::default()
        };
        for request in history.requests.iter().filter(|request| request.cost > 0) {
            let Some(answer) = &request.answer else { continue };
            totals.decisions += 1;
            totals.refused += u64::from(!answer.is_allowed);
            totals.degraded += u64::from(answer.verdicts.iter().any(|it| it.is_degraded));
            totals.waited += u64::from(request.span.length() > 0);
        }
        Ok(totals)
    }
}

impl Totals {
    /// `count` for each decision.
    pub fn per_decision(&self, count: u64) -> f64 {
        count as f64 / self.decisions as f64
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.decisions += other.decisions;
        self.refused += other.refused;
        self.degraded += other.degraded;
        self.waited += other.waited;
        self.operations += other.operations;
        self.actions += other.actions;
    }
}
