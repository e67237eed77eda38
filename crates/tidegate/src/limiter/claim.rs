//! What a plan is made of.

use std::ops::Range;

use tidegate_core::meter::MAX_UNITS;
use tidegate_core::op::{Action, Op, Reply};
use tidegate_core::rules::Client;

use super::stores::StoreIndex;
use crate::store::StoreError;

/// One rule's part in a decision. It becomes a verdict.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) policy: usize,
    pub(super) client: Client,
    pub(super) is_shadow: bool,
    pub(super) is_skipped: bool,
    /// Whether it leaves no trace: no statistics, no ticket and no step towards a ban.
    pub(super) is_look: bool,
    /// The rule's own limit, then its overages. Empty if the client has no limit.
    pub(super) claims: Range<usize>,
}

/// One operation on one counter, and what became of it.
pub(super) struct Claim {
    pub(super) op: Op,
    pub(super) cost: u64,
    pub(super) policy: usize,
    /// `None` is the embedded store.
    pub(super) store: Option<StoreIndex>,
    /// Whether this is the widest of its rule's limits that applies, and so gives the ruling.
    pub(super) is_decisive: bool,
    /// Whether its rule can refuse the request.
    pub(super) is_enforced: bool,
    pub(super) standing: Standing,
    pub(super) reply: Reply,
    /// Whether it took units or a slot that a refusal must give back.
    pub(super) is_charged: bool,
}

/// Where a claim's reply came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// Nowhere yet.
    Open,
    /// Nowhere, because a held denial of another claim had settled the matter.
    Unasked,
    /// Its store.
    Counted,
    /// A lease.
    Leased,
    /// An earlier refusal by its store.
    Held,
    /// `on_store_error`.
    Failed(StoreError),
}

impl Entry {
    #[inline]
    pub(super) fn is_for_the_same(&self, other: &Self) -> bool {
        (self.policy, self.client.id) == (other.policy, other.client.id)
    }
}

impl Claim {
    pub(super) fn add_cost(&mut self, cost: u64) {
        self.cost = self.cost.saturating_add(cost).min(MAX_UNITS);
        if let Action::Take(take) = &mut self.op.action {
            take.cost = self.cost;
        }
    }

    /// Whether it is charged even if the request is refused.
    #[inline]
    pub(super) fn is_forced(&self) -> bool {
        matches!(self.op.action, Action::Take(take) if take.forced)
    }

    /// Whether it asks for something, as opposed to looking or correcting.
    #[inline]
    pub(super) fn is_take(&self) -> bool {
        matches!(self.op.action, Action::Take(take) if take.cost > 0)
    }

    /// Whether its reply refuses the request.
    #[inline]
    pub(super) fn refuses(&self) -> bool {
        self.op.is_binding() && !self.reply.fits
    }

    pub(super) fn slot(&self) -> u64 {
        if let Action::Take(take) = self.op.action { take.slot } else { 0 }
    }

    /// Takes in a reply from a group that was or was not `admitted` as a whole.
    #[inline]
    pub(super) fn note_admission(&mut self, admitted: bool) {
        self.is_charged = admitted && self.reply.fits && self.is_take() && !self.is_forced();
    }
}
