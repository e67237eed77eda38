//! Drives the leases and held denials of one store.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::FixedState;
use tidegate_core::lease::{Account, Returns, Terms, Trip};
use tidegate_core::op::{Action, Op, Reply, Take};
use tidegate_core::{CounterId, Meter, Timestamp};

use super::Shared;
use crate::limiter::claim::{Claim, Standing};
use crate::store::{Answer, Ops, StoreError};

/// Enough that threads seldom meet, and that going through one is a short pause.
pub(super) const STRIPES: usize = 32;

/// Clients choose the keys, so the table has a ceiling: about 70 MB in all. Past it, further keys
/// go straight to the store, which is slower and just as accurate.
const MAX_ACCOUNTS: usize = (1 << 18) / STRIPES;

/// An expired lease goes back within this time, well before the store lets it lapse.
const ROUND: Duration = Duration::from_millis(200);

/// Each account, with the meter under which its leases were granted.
pub(super) type Accounts = HashMap<CounterId, (Meter, Account), FixedState>;

pub(super) fn new(seed: u64) -> Accounts {
    HashMap::with_hasher(FixedState::with_seed(seed))
}

impl Shared {
    /// Runs `change` on the account of `op`'s counter. If there is none, `opens` one or does nothing.
    fn with_account<T>(
        &self,
        op: &Op,
        opens: bool,
        change: impl FnOnce(&mut Meter, &mut Account) -> T,
    ) -> Option<T> {
        let mut accounts = self.accounts[op.counter.tag() as usize % STRIPES].lock();
        let (meter, account) = match opens && accounts.len() < MAX_ACCOUNTS {
            true => accounts.entry(op.counter).or_insert_with(|| (op.meter, Account::default())),
            false => accounts.get_mut(&op.counter)?,
        };
        Some(change(meter, account))
    }

    /// Pays for a take from a lease, or refuses it by a held denial, if it can.
    pub(in crate::limiter) fn answer_alone(
        self: &Arc<Self>,
        claim: &mut Claim,
        terms: &Terms,
        may_hold: bool,
        now: Timestamp,
    ) {
        if *terms == Terms::default() {
            return;
        }
        let (op, mut returns, mut renewal) = (claim.op, Returns::new(), None);
        self.with_account(&op, terms.leases(), |meter, account| {
            if std::mem::replace(meter, op.meter) != op.meter {
                returns = account.surrender();
                account.pardon();
            }
            if let Some(reply) = account.spend(claim.cost, now) {
                (claim.standing, claim.reply) = (Standing::Leased, reply);
                claim.note_admission(true);
                renewal = account.should_renew(now).then(|| account.ask(terms, now)).flatten();
                if renewal.is_some() {
                    returns.extend(account.report(now));
                }
            } else if let Some(denial) = account.held_denial(claim.cost, now).filter(|_| may_hold) {
                (claim.standing, claim.reply) = (Standing::Held, denial);
            }
        });
        if renewal.is_some() {
            returns.push(Action::Take(Take { lease: renewal, ..Take::of(0) }));
        }
        if !returns.is_empty() {
            self.send_on(ops_of(op.counter, op.meter, returns), *terms, None, drop);
        }
    }

    pub(in crate::limiter) fn has_refused(&self, claim: &Claim, now: Timestamp) -> bool {
        self.with_account(&claim.op, false, |_, account| account.is_waiting(now)) == Some(true)
    }

    /// Adds a lease to a take that is about to be sent, if the key is hot enough. What must be
    /// reported first is added to `reports`.
    pub(in crate::limiter) fn ask_for_lease(
        &self,
        claim: &mut Claim,
        terms: &Terms,
        now: Timestamp,
        reports: &mut Ops,
    ) {
        if !terms.leases() || !claim.is_take() {
            return;
        }
        let asked =
            self.with_account(&claim.op, false, |_, it| (it.report(now), it.ask(terms, now)));
        let (returns, lease) = asked.unwrap_or_default();
        if let Action::Take(take) = &mut claim.op.action {
            take.lease = lease;
        }
        reports.extend(ops_of(claim.op.counter, claim.op.meter, returns));
    }

    /// Looks after the reports that go ahead of a call's takes.
    pub(in crate::limiter) fn reports(self: &Arc<Self>, ops: &[Op]) -> Reports {
        Reports((!ops.is_empty()).then(|| (Arc::clone(self), ops.into())))
    }

    /// Undoes a payment from a lease, and says whether it could.
    pub(in crate::limiter) fn put_back(&self, claim: &Claim) -> bool {
        let put_back =
            |_: &mut _, account: &mut Account| account.put_back(claim.cost, &claim.reply);
        self.with_account(&claim.op, false, put_back).unwrap_or(false)
    }

    pub(super) fn update_account(
        &self,
        op: &Op,
        terms: &Terms,
        reply: Option<&mut Reply>,
        trip: Trip,
    ) {
        let take = match op.action {
            Action::Take(take) if !matches!(op.meter, Meter::Semaphore(_)) => take,
            Action::Adjust { units: ..0, .. } | Action::Reset => {
                return self.with_account(op, false, |_, it| it.pardon()).unwrap_or_default();
            }
            _ => return,
        };
        let is_refused = reply.as_ref().is_some_and(|reply| !reply.fits);
        if is_refused || terms.leases() {
            self.with_account(op, is_refused, |_, account| {
                if take.lease.is_some() {
                    account.stop_asking();
                }
                if let Some(reply) = reply {
                    account.handle_reply((&op.meter, terms), take.cost, reply, trip);
                }
            });
        }
    }

    /// Gives back a counter's leases, so that the store's next figures for it count none of them.
    pub(in crate::limiter) fn surrender(self: &Arc<Self>, op: &Op) {
        let returns = self.with_account(op, false, |_, account| account.surrender());
        self.give_back(op.counter, op.meter, returns.unwrap_or_default(), &());
    }

    /// Gives back every lease. A clone of `until_done` is held by each call.
    pub(in crate::limiter) fn surrender_all(
        self: &Arc<Self>,
        until_done: &(impl Clone + Send + 'static),
    ) {
        for index in 0..STRIPES {
            self.sweep(index, self.clock.steady(), until_done, |account| {
                account.pardon();
                account.surrender()
            });
        }
    }

    pub(super) fn attend_accounts(self: &Arc<Self>, now: Timestamp) {
        for index in self.account_rotor.due(now, ROUND, STRIPES) {
            self.sweep(index, now, &(), |account| match account.has_expired_lease(now) {
                true => account.report(now),
                false => Returns::new(),
            });
        }
    }

    fn sweep(
        self: &Arc<Self>,
        index: usize,
        now: Timestamp,
        until_done: &(impl Clone + Send + 'static),
        close: impl Fn(&mut Account) -> Returns,
    ) {
        let (mut accounts, mut closed) = (self.accounts[index].lock(), Vec::new());
        accounts.retain(|counter, (meter, account)| {
            let returns = close(account);
            if !returns.is_empty() {
                closed.push((*counter, *meter, returns));
            }
            !account.is_idle(now)
        });
        let len = accounts.len();
        if len < accounts.capacity() / 8 {
            accounts.shrink_to(len * 2);
        }
        drop(accounts);
        for (counter, meter, returns) in closed {
            self.give_back(counter, meter, returns, until_done);
        }
    }

    fn give_back(
        self: &Arc<Self>,
        counter: CounterId,
        meter: Meter,
        returns: Returns,
        until_done: &(impl Clone + Send + 'static),
    ) {
        if !returns.is_empty() {
            let (ops, until_done) = (ops_of(counter, meter, returns), until_done.clone());
            self.send_on(ops, Terms::default(), None, move |_| drop(until_done));
        }
    }
}

fn ops_of(counter: CounterId, meter: Meter, actions: Returns) -> Ops {
    actions.into_iter().map(|action| Op::new(counter, meter, action)).collect()
}

/// The reports of leases at the head of a call.
pub(in crate::limiter) struct Reports(Option<(Arc<Shared>, Box<[Op]>)>);

impl Reports {
    /// Takes their replies off the call's result or, if the call must be split, sends them alone.
    pub(in crate::limiter) fn conclude(self, result: &mut Result<Answer, StoreError>) {
        let Some((store, ops)) = self.0 else { return };
        match result {
            Ok(Answer { replies, .. }) => drop(replies.drain(..ops.len().min(replies.len()))),
            Err(StoreError::Regroup) => ops.into_iter().for_each(|op| store.send(op, None, drop)),
            Err(_) => {}
        }
    }
}
