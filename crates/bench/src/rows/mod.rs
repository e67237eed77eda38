//! The benchmark's rows, and what they share.

mod compare;
mod insight;
mod latency;
mod layer;
mod library;
mod memory;
mod peers;
mod regions;
mod variety;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::race::Pace;
use crate::report::Finding;
use crate::servers::tidegate::{Interface, Store, Tidegate};

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    /// Prints the row's table, and returns the figures that have a target.
    pub(crate) run: fn(&Bench) -> Result<Vec<Finding>>,
}

pub(crate) fn all() -> impl Iterator<Item = &'static Row> {
    [
        peers::ROWS,
        library::ROWS,
        layer::ROWS,
        memory::ROWS,
        latency::ROWS,
        regions::ROWS,
        variety::ROWS,
        insight::ROWS,
    ]
    .into_iter()
    .flatten()
}

/// The options of a run.
pub(crate) struct Bench {
    pub(crate) binary: PathBuf,
    pub(crate) quick: bool,
    /// How many lines of profile to print.
    pub(crate) profile: Option<usize>,
}

impl Bench {
    fn tidegate(&self, interface: Interface, store: Store) -> Tidegate {
        Tidegate::new(self.binary.clone(), interface, store)
    }

    /// For a ratio that has a target.
    fn pace(&self) -> Pace {
        if self.quick { self.brisk_pace() } else { pace(800, 7, 500) }
    }

    /// For the long tables of variations.
    fn brisk_pace(&self) -> Pace {
        pace(300, 3, 300)
    }
}

fn pace(warm_up_ms: u64, rounds: usize, turn_ms: u64) -> Pace {
    Pace {
        lead_in: Duration::from_millis(turn_ms / 8),
        warm_up: Duration::from_millis(warm_up_ms),
        rounds,
        turn: Duration::from_millis(turn_ms),
    }
}
