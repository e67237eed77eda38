//! What a node may decide about one counter without asking the store.
//!
//! A *lease* is units that the store has charged in advance, for this node to spend. Until the node
//! accounts for them, the store treats them as possibly unspent (see [`Held`](crate::op::Held)), so
//! units stranded on one node never refuse a client on another. A *held denial* repeats a refusal
//! for as long as the store could not have changed its mind.
//!
//! Times here are the node's monotonic clock, apart from those in a [`Reply`].

mod demand;
mod denial;

use smallvec::SmallVec;

use self::demand::Demand;
use self::denial::Denials;
use crate::meter::{Meter, mul_div};
use crate::op::{Action, LeaseRequest, Reply};
use crate::time::{SECOND, Timestamp};

/// A lease is spent within this time of asking for it. The store waits at least twice as long.
const LIFETIME: u64 = SECOND;

/// However low the balance, this much refill may be out, so that a hot key at its limit still leases.
const FLOOR_REFILL: u64 = 40_000;

/// Shorter waits are stretched towards this, or a flood on a fast limit would never be held.
const SHORTEST_HOLD: u64 = 10_000;

/// Renewing a smaller lease ahead of time would cost as many calls as it saves.
const WORTH_RENEWING: u64 = 8;

/// A client that is over its limit leases no more than this, or than eight round trips need. Nodes
/// drop out whenever they are refused, and the first one back must not take the others' parts.
const CONTESTED_LEASE: u64 = 64;

/// How far a rule's tolerance lets nodes decide alone. The default is not at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    ceiling: u64,
    floor: u64,
    shortest_hold: u64,
    holds_denials: bool,
}

impl Terms {
    /// The terms under which `meter` admits at most `tolerated` units too many.
    ///
    /// Half of that may be leased: it can be both overdrawn at the store and spent from leases.
    pub fn new(meter: &Meter, tolerated: u64) -> Self {
        let ceiling = tolerated / 2;
        let holding = Self { holds_denials: true, ..Self::default() };
        match *meter {
            Meter::TokenBucket(_) | Meter::SlidingWindow(_) => {
                let window = meter.window().unwrap_or_default();
                let (harmless, _) = mul_div(ceiling, window, 0, meter.limit().max(1));
                let shortest_hold = harmless.min(SHORTEST_HOLD);
                Self { ceiling, floor: meter.refill(FLOOR_REFILL), shortest_hold, ..holding }
            }
            Meter::FixedWindow(_) => Self { ceiling, ..holding },
            Meter::LeakyBucket(_) => holding,
            Meter::SlidingLog(_) | Meter::Semaphore(_) | Meter::Once { .. } => Self::default(),
        }
    }

    /// Whether anything may be leased.
    pub fn leases(&self) -> bool {
        self.ceiling > 0
    }
}

/// The [`Action::Return`]s that account for a node's leases.
pub type Returns = SmallVec<[Action; 2]>;

/// One node's leases and denials for one counter.
#[derive(Clone, Debug, Default)]
pub struct Account {
    grants: SmallVec<[Grant; 1]>,
    demand: Demand,
    denials: Denials,
    /// Whether a call that asks for a lease is under way. There is one at a time.
    is_asking: bool,
    /// Whether the last lease is worth renewing ahead of time, and has not been yet.
    is_renewable: bool,
    /// How long the last call took, in microseconds.
    round_trip: u64,
    /// The store's last figures.
    remaining: u64,
    reset_at: Timestamp,
}

#[derive(Clone, Copy, Debug)]
struct Grant {
    /// What the store still holds against this lease: the units left, and those spent unreported.
    open: u64,
    left: u64,
    granted_at: Timestamp,
    expires: Timestamp,
}

/// The round trip of a call, by the node's clock.
#[derive(Clone, Copy, Debug)]
pub struct Trip {
    /// When it was sent.
    pub sent: Timestamp,
    /// When the reply arrived.
    pub received: Timestamp,
}

impl Account {
    /// Notes a request, and pays for it from a lease if one can.
    pub fn spend(&mut self, cost: u64, now: Timestamp) -> Option<Reply> {
        self.demand.record(cost, now);
        if self.needs_scout(now) {
            return None;
        }
        let grant = self.grants.iter_mut().find(|it| it.left >= cost && now < it.expires)?;
        grant.left -= cost;
        let mut reply = Reply { fits: true, reset_at: self.reset_at, ..Reply::default() };
        reply.counter.at = grant.granted_at;
        reply.remaining = self.remaining + self.left();
        Some(reply)
    }

    /// Undoes a [`spend`](Self::spend), unless the store has been told of it and must refund it.
    pub fn put_back(&mut self, cost: u64, spent: &Reply) -> bool {
        let is_unreported =
            |it: &&mut Grant| it.granted_at == spent.counter.at && it.open - it.left >= cost;
        self.grants.iter_mut().find(is_unreported).map(|grant| grant.left += cost).is_some()
    }

    /// The refusal to repeat for a request of this `cost`, if one is held.
    pub fn held_denial(&self, cost: u64, now: Timestamp) -> Option<Reply> {
        let wait = self.denials.held(cost, now).filter(|_| !self.needs_scout(now))?;
        Some(Reply { wait, remaining: self.remaining, reset_at: self.reset_at, ..Reply::default() })
    }

    /// Whether the wait of the last refusal has yet to pass.
    pub fn is_waiting(&self, now: Timestamp) -> bool {
        self.denials.is_waiting(now)
    }

    /// The lease to ask for with a call, if any. Its outcome must be reported, even a failure.
    pub fn ask(&mut self, terms: &Terms, now: Timestamp) -> Option<LeaseRequest> {
        let mut want = self.demand.ample().min(terms.ceiling);
        if !self.denials.is_over(now) {
            want = want.min(self.demand.within(8 * self.round_trip).max(CONTESTED_LEASE));
        }
        if want == 0 || self.is_asking {
            return None;
        }
        (self.is_asking, self.is_renewable) = (true, false);
        Some(LeaseRequest { want, ceiling: terms.ceiling, floor: terms.floor })
    }

    /// Whether the next lease should be fetched now, with no request waiting for it.
    pub fn should_renew(&self, now: Timestamp) -> bool {
        self.denials.is_over(now) && self.is_running_out(now)
    }

    /// For a client that is over its limit, one request goes to the store a little before the lease
    /// or the hold ends. It brings the next of either, so that the others never have to ask.
    fn needs_scout(&self, now: Timestamp) -> bool {
        let is_ending = || self.is_running_out(now) || self.denials.is_about_to_end(now);
        !self.is_asking && !self.denials.is_over(now) && is_ending()
    }

    /// Whether the leases would run out within two round trips.
    fn is_running_out(&self, now: Timestamp) -> bool {
        let Some(newest) = self.grants.last().filter(|_| self.is_renewable) else { return false };
        let lead = 2 * self.round_trip;
        self.left() <= self.demand.within(lead) + 1
            || now.plus_micros(lead + LIFETIME / 50) >= newest.expires
    }

    /// Reports what was spent, and gives back the leases that have expired.
    pub fn report(&mut self, now: Timestamp) -> Returns {
        let mut returns = Returns::new();
        self.grants.retain(|grant| {
            let kept = if now < grant.expires { grant.left } else { 0 };
            let (granted, unspent) = (grant.open - kept, grant.left - kept);
            // The store files leases by the second, so one report covers all that were used up in it.
            let earlier = match returns.last() {
                Some(&Action::Return { granted, unspent: 0, granted_at })
                    if granted_at.as_secs() == grant.granted_at.as_secs() =>
                {
                    returns.pop();
                    granted
                }
                _ => 0,
            };
            let granted = granted + earlier;
            if granted > 0 {
                returns.push(Action::Return { granted, unspent, granted_at: grant.granted_at });
            }
            self.remaining += unspent;
            grant.open = kept;
            kept > 0
        });
        returns
    }

    /// Gives back every lease.
    pub fn surrender(&mut self) -> Returns {
        self.report(Timestamp::from_micros(u64::MAX))
    }

    /// Forgets the held denial, because something happened that may overturn it.
    pub fn pardon(&mut self) {
        self.denials = Denials::default();
    }

    /// Takes in the store's reply to a take of `cost`. The reply's `remaining` gains what is leased.
    pub fn handle_reply(
        &mut self,
        (meter, terms): (&Meter, &Terms),
        cost: u64,
        reply: &mut Reply,
        trip: Trip,
    ) {
        let granted_at = reply.counter.at;
        self.round_trip = trip.received.micros_since(trip.sent);
        if reply.leased > 0 {
            let period_left = meter.period(granted_at).map(|(_, end)| end.micros_since(granted_at));
            let expires = trip.sent.plus_micros(period_left.unwrap_or(LIFETIME).min(LIFETIME));
            self.grants.push(Grant { open: reply.leased, left: reply.leased, granted_at, expires });
            self.is_renewable = reply.leased >= WORTH_RENEWING;
        }
        match cost {
            0 => {}
            _ if reply.fits => self.denials.recall_scout(),
            _ => self.denials.record(terms, cost, reply, trip),
        }
        (self.remaining, self.reset_at) = (reply.remaining, reply.reset_at);
        reply.remaining += self.left();
    }

    /// Ends the call that [`ask`](Self::ask) began, whatever became of it.
    pub fn stop_asking(&mut self) {
        self.is_asking = false;
    }

    /// Whether some lease has expired, and should be [`report`](Self::report)ed.
    pub fn has_expired_lease(&self, now: Timestamp) -> bool {
        self.grants.iter().any(|grant| grant.expires <= now)
    }

    /// Whether forgetting this account loses nothing.
    pub fn is_idle(&self, now: Timestamp) -> bool {
        self.grants.is_empty()
            && !self.is_asking
            && self.demand.is_over(now)
            && self.denials.is_over(now)
    }

    fn left(&self) -> u64 {
        self.grants.iter().map(|grant| grant.left).sum()
    }
}

#[cfg(test)]
mod tests;
