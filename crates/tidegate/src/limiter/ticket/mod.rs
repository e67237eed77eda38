//! What an admitted request still owes its rules: the end of its slots, and its real cost.

mod seal;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tidegate_core::Timestamp;
use tidegate_core::rules::{Rule, Settle};
use tokio::sync::oneshot;

pub use self::seal::UnsealError;
use super::draft::Draft;
use super::receipt::Receipt;
use super::rulebook::Rulebook;
use super::shared::Shared;
use super::slots;

/// Keeps a request's slots, and corrects its charges. Dropping it frees the slots, and leaves the
/// charges as they stand.
pub struct Ticket(Box<Open>);

struct Open {
    book: Arc<Rulebook>,
    holds: Vec<Hold>,
    /// Whether its slots are among the node's tenancies.
    is_kept: bool,
    /// Each store call holds the sender, so the receiver learns when the last is done.
    calls: Option<(Arc<oneshot::Sender<()>>, oneshot::Receiver<()>)>,
}

struct Hold {
    rule: Arc<Rule>,
    store: Option<Arc<Shared>>,
    receipt: Receipt,
}

/// Ready once the stores have heard how a request ended. Dropping it calls nothing off.
#[derive(Debug)]
pub struct Finish(Option<oneshot::Receiver<()>>);

impl Ticket {
    /// A delayed request may yet be abandoned, so then every charge is on the ticket.
    pub(super) fn issue(
        book: &Arc<Rulebook>,
        draft: &Draft,
        is_revocable: bool,
        now: Timestamp,
    ) -> Option<Self> {
        let mut open =
            Open { book: Arc::clone(book), holds: Vec::new(), is_kept: false, calls: None };
        for entry in draft.entries.iter().filter(|entry| !entry.is_look) {
            let policy = &book.policies[entry.policy];
            for claim in &draft.claims[entry.claims.clone()] {
                let settles_from_nothing = claim.cost == 0 && policy.rule.settle.is_some();
                let is_open = claim.is_charged && (is_revocable || policy.needs_response);
                let is_new = || open.holds.iter().all(|it| it.receipt.counter != claim.op.counter);
                if (is_open || settles_from_nothing) && is_new() {
                    let store = claim.store.map(|index| Arc::clone(book.stores.get(index)));
                    let receipt = Receipt::new(book, claim, now);
                    if receipt.is_slot() && store.is_some() {
                        slots::keep(&book.node, &receipt, store.as_ref(), now, None);
                        open.is_kept = true;
                    }
                    open.holds.push(Hold { rule: Arc::clone(&policy.rule), store, receipt });
                }
            }
        }
        (!open.holds.is_empty()).then(|| Self(Box::new(open)))
    }

    /// The rules that wait to hear of the response. There are none if the request was only delayed.
    pub fn rules(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.0.holds.iter().map(|hold| &hold.rule).filter(|rule| rule.needs_response())
    }

    /// Refunds the whole request, which never went ahead.
    pub fn abandon(mut self) {
        self.0.correct(|_| Some(0));
    }

    /// Refunds the rules whose `charge_when` this response does not meet.
    pub fn on_response(&mut self, status: u16, has_header: impl Fn(&str) -> bool) {
        let is_waived = |hold: &Hold| {
            hold.rule.charge_when.as_ref().is_some_and(|it| !it.is_met(status, &has_header))
        };
        self.0.correct(|hold| is_waived(hold).then_some(0));
        self.0.holds.retain(|hold| !is_waived(hold));
    }

    /// Corrects each rule with `settle` to the cost that `figure` finds for it, if it finds one.
    pub fn settle(&mut self, mut figure: impl FnMut(&Settle) -> Option<u64>) {
        self.0.correct(|hold| figure(hold.rule.settle.as_ref()?));
    }

    /// Like [`settle`](Self::settle), for a response that was cut short: no charge is lowered.
    pub fn settle_at_least(&mut self, mut figure: impl FnMut(&Settle) -> Option<u64>) {
        self.0.correct(|hold| Some(figure(hold.rule.settle.as_ref()?)?.max(hold.receipt.units)));
    }

    /// Frees the slots. A client that is answered after this is ready finds them free on every node.
    pub fn finish(mut self) -> Finish {
        self.0.release(true);
        Finish(self.0.calls.take().map(|(_, receiver)| receiver))
    }
}

impl Open {
    fn correct(&mut self, mut units: impl FnMut(&Hold) -> Option<u64>) {
        for hold in self.holds.iter_mut().filter(|hold| !hold.receipt.is_slot()) {
            if let Some(units) = units(hold) {
                let call = hold.store.as_ref().map(|_| join(&mut self.calls));
                hold.receipt.correct(&self.book, hold.store.as_ref(), units, call);
            }
        }
    }

    fn release(&mut self, is_awaited: bool) {
        for hold in self.holds.drain(..).filter(|hold| hold.receipt.is_slot()) {
            if self.is_kept {
                slots::forget(&self.book.node, hold.receipt.slot);
            }
            let call = (is_awaited && hold.store.is_some()).then(|| join(&mut self.calls));
            slots::release(&self.book.node, &hold.receipt, hold.store.as_ref(), call);
        }
    }
}

fn join(
    calls: &mut Option<(Arc<oneshot::Sender<()>>, oneshot::Receiver<()>)>,
) -> Arc<oneshot::Sender<()>> {
    let (sender, _) = calls.get_or_insert_with(|| {
        let (sender, receiver) = oneshot::channel();
        (Arc::new(sender), receiver)
    });
    Arc::clone(sender)
}

impl Drop for Open {
    fn drop(&mut self) {
        self.release(false);
    }
}

impl Future for Finish {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(receiver) = &mut self.0 {
            let _ = std::task::ready!(Pin::new(receiver).poll(cx));
            self.0 = None;
        }
        Poll::Ready(())
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.holds.iter().map(|hold| &hold.rule.name)).finish()
    }
}
