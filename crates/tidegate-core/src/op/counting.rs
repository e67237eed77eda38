//! What every algorithm shares: clocks that go back, delays, leases and corrections.

use super::{Action, Held, NEVER, Reply, Take};
use crate::meter::{Gauge, Tally};
use crate::time::{SECOND, Timestamp};

/// A tally further ahead than this, beyond any delay, means that the clock was set back. Short of
/// it, time stands still until the clock catches up, so that no interval is credited twice.
const MAX_SKEW: u64 = 5 * SECOND;

/// Takes may be delayed up to this long, which puts a tally as far ahead for every other action.
const MAX_PATIENCE: u64 = 3_600 * SECOND;

/// How much time passed across a clock step is unknown. This much is assumed.
const STEP_CREDIT: u64 = SECOND;

#[inline(always)]
pub(super) fn apply<G: Gauge>(
    gauge: &G,
    tally: &mut G::Tally,
    held: &mut Held,
    action: &Action,
    now: Timestamp,
    admitted: bool,
) -> Reply {
    let patience = if let Action::Take(take) = action { take.patience } else { MAX_PATIENCE };
    let at = catch_up(gauge, tally, held, now, patience);
    let mut reply = Reply { fits: true, ..Reply::default() };
    match *action {
        Action::Take(ref take) => reply = self::take(gauge, tally, held, take, now, admitted),
        Action::Adjust { units, charged_at } if admitted => gauge.adjust(tally, units, charged_at),
        Action::Return { granted, unspent, granted_at } if admitted => {
            let refund = unspent.min(held.close(granted, granted_at, at));
            gauge.adjust(tally, -(refund as i64), granted_at);
        }
        _ => {}
    }
    reply.counter = tally.summary();
    reply.remaining = match queue_ahead::<G>(reply.counter.at, now, patience) {
        0 => gauge.remaining(tally, patience),
        _ => 0,
    };
    reply.reset_at = reply.counter.at.plus_micros(gauge.recovery(tally));
    reply
}

/// Brings the tally up to `now`, and returns its time.
#[inline(always)]
fn catch_up<G: Gauge>(
    gauge: &G,
    tally: &mut G::Tally,
    held: &mut Held,
    now: Timestamp,
    patience: u64,
) -> Timestamp {
    let from = tally.summary().at;
    let stepped_back = from > now.plus_micros(patience + MAX_SKEW);
    if stepped_back {
        tally.rewind(now.minus_micros(STEP_CREDIT));
    }
    let to = if stepped_back { now } else { now.max(from) };
    gauge.advance(tally, to);
    held.advance(from, to);
    to
}

/// How long the last delayed request still has to wait. Any more than `patience` is clock skew.
#[inline(always)]
fn queue_ahead<G: Gauge>(at: Timestamp, now: Timestamp, patience: u64) -> u64 {
    let ahead = at.micros_since(now);
    if G::LENDS || ahead > patience { 0 } else { ahead }
}

#[inline(always)]
fn take<G: Gauge>(
    gauge: &G,
    tally: &mut G::Tally,
    held: &mut Held,
    take: &Take,
    now: Timestamp,
    admitted: bool,
) -> Reply {
    let (at, cost) = (tally.summary().at, take.cost as i64);
    let mut reply = Reply { wait: NEVER, soonest: NEVER, ..Reply::default() };
    let mut shortfall = 0;
    if take.cost <= gauge.size() {
        // Leased units may come back unspent, so the client gets the benefit of the doubt.
        shortfall = gauge.shortfall(tally, cost - held.total() as i64);
        let delay = queue_ahead::<G>(at, now, take.patience) + shortfall;
        reply.fits = delay <= take.patience;
        (reply.wait, reply.soonest) = if reply.fits {
            (delay, 0)
        } else {
            let surely = if held.total() == 0 { shortfall } else { gauge.shortfall(tally, cost) };
            let from_now = |wait| (at.micros_since(now) + wait) - take.patience;
            (from_now(surely), from_now(shortfall))
        };
    }

    if reply.fits && admitted && (cost > 0 || take.lease.is_some()) {
        let release = if G::LENDS { at } else { at.plus_micros(shortfall) };
        if release > at {
            gauge.advance(tally, release);
            held.advance(at, release);
        }
        if let Some(request) = take.lease {
            reply.leased = held.grant(request, gauge.balance(tally) - cost);
        }
        gauge.adjust(tally, cost + reply.leased as i64, release);
    } else if take.forced {
        gauge.adjust(tally, cost, at);
    }
    reply
}
