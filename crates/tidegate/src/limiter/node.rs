//! What outlives every reload.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tidegate_core::Digester;

use super::slots::Tenancies;
use super::stats::{Counts, Total};
use super::upkeep::Rotor;
use crate::Clock;
use crate::control::Control;
use crate::insight::Insight;
use crate::store::Embedded;

pub(super) struct Node {
    pub(super) id: u64,
    pub(super) clock: Clock,
    pub(super) digester: Digester,
    /// Whether other processes arrive at the same digests, as a shared store needs.
    pub(super) has_stable_digests: bool,
    /// The embedded store. In a fleet, it holds what the node last knew.
    pub(super) local: Arc<Embedded>,
    pub(super) sweeper: Rotor,
    pub(super) control: Control,
    pub(super) insight: Option<Arc<Insight>>,
    pub(super) tenancies: Tenancies,
    pub(super) totals: Counts<Total>,
    pub(super) serial: AtomicU64,
}

impl Node {
    /// A number that no node has used before, short enough for Lua.
    pub(super) fn unique(&self) -> u64 {
        self.id.wrapping_add(self.serial.fetch_add(1, Relaxed)) % (1 << 53)
    }
}
