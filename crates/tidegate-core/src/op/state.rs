use super::{Action, Held, NEVER, Op, Reply, counting};
use crate::meter::{Counter, Gauge, Log, Meter, Semaphore, Slots, Tally};
use crate::time::Timestamp;

/// All that a store keeps for one counter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// A bucket, a window or a serial number, and what is leased from it.
    Counter(Counter, Held),
    /// A sliding log.
    Log(Box<Log>),
    /// A semaphore.
    Slots(Box<Slots>),
}

/// Evaluates `$counted` with the gauge of a meter whose tally is a [`Counter`].
macro_rules! with_gauge {
    ($meter:expr, |$gauge:ident| $counted:expr, else $otherwise:expr) => {
        match $meter {
            Meter::TokenBucket($gauge) => $counted,
            Meter::LeakyBucket($gauge) => $counted,
            Meter::FixedWindow($gauge) => $counted,
            Meter::SlidingWindow($gauge) => $counted,
            Meter::SlidingLog(_) | Meter::Semaphore(_) | Meter::Once { .. } => $otherwise,
        }
    };
}

impl Meter {
    /// Whether its state is a plain [`Counter`].
    #[inline]
    pub fn is_counted(&self) -> bool {
        with_gauge!(self, |_gauge| true, else matches!(self, Self::Once { .. }))
    }
}

impl Counter {
    /// [`State::apply`], for a store that keeps bare counters.
    #[inline(always)]
    pub fn apply(&mut self, held: &mut Held, op: &Op, now: Timestamp, admitted: bool) -> Reply {
        if admitted && matches!(op.action, Action::Reset) {
            (*self, *held) = Default::default();
        }
        with_gauge!(
            &op.meter,
            |gauge| counting::apply(gauge, self, held, &op.action, now, admitted),
            else once(self, op, now, admitted)
        )
    }
}

impl State {
    /// The state of a counter that nobody has used.
    pub fn new(meter: &Meter) -> Self {
        match meter {
            Meter::SlidingLog(_) => Self::Log(Box::default()),
            Meter::Semaphore(_) => Self::Slots(Box::default()),
            _ => Self::Counter(Counter::default(), Held::default()),
        }
    }

    /// Runs one operation. Unless its group is `admitted`, that changes only the time.
    pub fn apply(&mut self, op: &Op, now: Timestamp, admitted: bool) -> Reply {
        if admitted && matches!(op.action, Action::Reset) {
            *self = Self::new(&op.meter);
        }
        match (&mut *self, &op.meter) {
            (Self::Counter(counter, held), meter) if meter.is_counted() => {
                counter.apply(held, op, now, admitted)
            }
            (Self::Log(log), Meter::SlidingLog(gauge)) => {
                counting::apply(gauge, log, &mut Held::default(), &op.action, now, admitted)
            }
            (Self::Slots(slots), Meter::Semaphore(semaphore)) => {
                hold(semaphore, slots, &op.action, now, admitted)
            }
            _ => {
                *self = Self::new(&op.meter);
                self.apply(op, now, admitted)
            }
        }
    }

    /// From this time on, forgetting the state changes no answer.
    pub fn expires_at(&self, meter: &Meter) -> Timestamp {
        let after = |at: Timestamp, recovery| match recovery {
            0 => Timestamp::EPOCH,
            _ => at.plus_micros(recovery),
        };
        match (self, meter) {
            (Self::Counter(counter, _), Meter::Once { lifetime }) => {
                after(counter.at, if counter.used == 0 { 0 } else { *lifetime })
            }
            (Self::Counter(counter, held), _) => {
                let recovery = with_gauge!(meter, |gauge| gauge.recovery(counter), else 0);
                after(counter.at, recovery).max(held.lapses_at(counter.at))
            }
            (Self::Log(log), Meter::SlidingLog(gauge)) => {
                after(log.summary().at, gauge.recovery(log))
            }
            (Self::Log(_), _) => Timestamp::EPOCH,
            (Self::Slots(slots), _) => slots.expires_at(),
        }
    }
}

fn once(latest: &mut Counter, op: &Op, now: Timestamp, admitted: bool) -> Reply {
    let (Meter::Once { lifetime }, Action::Take(take)) = (op.meter, op.action) else {
        return Reply { fits: true, ..Reply::default() };
    };
    let fits = take.cost > latest.used;
    if fits && admitted {
        *latest = Counter { used: take.cost, rest: 0, at: now };
    }
    let wait = if fits { 0 } else { NEVER };
    let reset_at = latest.at.plus_micros(lifetime);
    Reply { fits, wait, soonest: wait, reset_at, counter: *latest, ..Reply::default() }
}

fn hold(
    semaphore: &Semaphore,
    slots: &mut Slots,
    action: &Action,
    now: Timestamp,
    admitted: bool,
) -> Reply {
    slots.expire(now);
    let until = now.plus_micros(semaphore.lifetime);
    let mut reply = Reply { fits: true, ..Reply::default() };
    match *action {
        Action::Take(take) if take.cost > 0 => {
            reply.fits = slots.taken() < semaphore.limit;
            if !reply.fits {
                reply.wait = if semaphore.limit == 0 { NEVER } else { Semaphore::RETRY_HINT };
            }
            if reply.fits && admitted || take.forced {
                slots.acquire(take.slot, until);
            }
        }
        Action::Renew { slot } if admitted => reply.fits = slots.renew(slot, until),
        Action::Release { slot } if admitted => slots.release(slot, until),
        _ => {}
    }
    let used = slots.taken();
    reply.counter = Counter { used, rest: 0, at: now };
    reply.remaining = semaphore.limit.saturating_sub(used);
    reply.reset_at = now.plus_micros(if used == 0 { 0 } else { Semaphore::RETRY_HINT });
    reply
}
