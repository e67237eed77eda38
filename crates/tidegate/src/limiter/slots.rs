//! Keeps slots alive while their requests run, and frees them afterwards.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tidegate_core::meter::Semaphore;
use tidegate_core::op::{Action, Op, Take};
use tidegate_core::{Meter, Timestamp};

use super::node::Node;
use super::receipt::{Receipt, local_op};
use super::shared::Shared;

/// A dead node's slots are free again after this many microseconds.
pub(super) const SLOT_LIFETIME: u64 = 10_000_000;

/// Two renewals in a row can fail without the slot being lost.
const RENEWAL: u64 = SLOT_LIFETIME * 3 / 10;

/// The slots that need attention as time passes, by id.
#[derive(Default)]
pub(super) struct Tenancies(Mutex<BTreeMap<u64, Tenancy>>);

#[derive(Clone)]
struct Tenancy {
    receipt: Receipt,
    store: Option<Arc<Shared>>,
    renew_at: Timestamp,
    /// When its ticket expires, if that was sealed.
    ends_at: Option<Timestamp>,
}

/// Holds a slot of a shared store on the embedded one too, which takes over if that store fails.
pub(super) fn mirror(node: &Node, op: &Op, now: Timestamp) {
    if let Action::Take(take) = op.action {
        let action = Action::Take(Take { forced: true, ..take });
        node.local.apply(&local_op(&Op { action, ..*op }, 1), node.clock.wall(now));
    }
}

/// Renews a slot until it is released, or until `ends_at`. Times are by the steady clock.
pub(super) fn keep(
    node: &Node,
    receipt: &Receipt,
    store: Option<&Arc<Shared>>,
    now: Timestamp,
    ends_at: Option<Timestamp>,
) {
    if store.is_some() || ends_at.is_some() {
        let renew_at = now.plus_micros(RENEWAL);
        let tenancy = Tenancy { receipt: *receipt, store: store.cloned(), renew_at, ends_at };
        node.tenancies.0.lock().entry(receipt.slot).or_insert(tenancy).ends_at = ends_at;
    }
}

/// Frees a slot. `until_done` is dropped once the store has answered.
pub(super) fn release(
    node: &Node,
    receipt: &Receipt,
    store: Option<&Arc<Shared>>,
    until_done: impl Send + 'static,
) {
    let op = Op::new(receipt.counter, receipt.meter, Action::Release { slot: receipt.slot });
    // Nothing overtakes a take here, so a release need not be remembered.
    let meter = Meter::Semaphore(Semaphore { limit: receipt.meter.limit(), lifetime: 0 });
    node.local.apply(&Op { meter, ..op }, node.clock.now());
    if let Some(store) = store {
        store.send(op, None, move |_| drop(until_done));
    }
}

/// Stops renewing a slot.
pub(super) fn forget(node: &Node, slot: u64) {
    node.tenancies.0.lock().remove(&slot);
}

/// Renews the slots that are due, and frees those whose tickets have expired.
pub(super) fn attend(node: &Arc<Node>, now: Timestamp) {
    let mut due = Vec::new();
    node.tenancies.0.lock().retain(|_, tenancy| {
        let has_ended = tenancy.ends_at.is_some_and(|end| end <= now);
        if has_ended || tenancy.renew_at <= now {
            tenancy.renew_at = now.plus_micros(RENEWAL);
            due.push((tenancy.clone(), has_ended));
        }
        !has_ended
    });
    for (Tenancy { receipt, store, ends_at, .. }, has_ended) in due {
        if has_ended {
            release(node, &receipt, store.as_ref(), ());
        } else if let Some(store) = store {
            let (node, slot) = (Arc::clone(node), receipt.slot);
            let renewal = Op::new(receipt.counter, receipt.meter, Action::Renew { slot });
            store.send(renewal, None, move |result| {
                // A sealed ticket has been finished on another node.
                if ends_at.is_some() && receipt.is_shared() && result.is_ok_and(|it| !it.fits) {
                    forget(&node, slot);
                    release(&node, &receipt, None, ());
                }
            });
        }
    }
}
