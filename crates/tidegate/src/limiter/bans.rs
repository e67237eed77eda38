//! Counts a client's denials across the fleet, and bans it when they reach the rule's threshold.

use std::sync::{Arc, LazyLock};

use tidegate_core::op::{Action, Op, Reply, Take};
use tidegate_core::rules::Ban;
use tidegate_core::{Algorithm, RuleId, micros};

use super::claim::{Claim, Entry};
use super::rulebook::Rulebook;
use super::stores::StoreIndex;

static DENIALS: LazyLock<RuleId> = LazyLock::new(|| RuleId::of(b"denials"));

fn on_denials(claim: &Claim, ban: Ban, action: Action) -> Op {
    let meter = Algorithm::SlidingLog.meter(ban.after.count(), micros(ban.after.window()), None);
    Op::new(claim.op.counter.sibling(*DENIALS), meter, action)
}

pub(super) fn count_denial(book: &Arc<Rulebook>, entry: &Entry, claim: &Claim, ban: Ban) {
    let (op, store) = (on_denials(claim, ban, Action::Take(Take::of(1))), claim.store);
    let (book, client, policy) = (Arc::clone(book), entry.client, entry.policy);
    let remote = store.map(|index| Arc::clone(book.stores.get(index)));
    let judge = move |reply: Option<Reply>| {
        let now = book.node.clock.now();
        if reply.unwrap_or_else(|| book.node.local.apply(&op, now)).remaining == 0 {
            book.node.control.ban_soon(
                client,
                now + ban.duration,
                &book.policies[policy].rule.name,
            );
            clear(&book, store, op);
        }
    };
    match remote {
        Some(remote) => remote.send(op, None, move |result| judge(result.ok())),
        None => judge(None),
    }
}

pub(super) fn forget_denials(book: &Rulebook, entry: &Entry, claim: &Claim) {
    if let Some(ban) = book.policies[entry.policy].rule.ban {
        clear(book, claim.store, on_denials(claim, ban, Action::Reset));
    }
}

fn clear(book: &Rulebook, store: Option<StoreIndex>, op: Op) {
    let op = Op { action: Action::Reset, ..op };
    book.node.local.apply(&op, book.node.clock.now());
    if let Some(index) = store {
        book.stores.get(index).send(op, None, drop);
    }
}
