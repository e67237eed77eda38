//! The node's own clock.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::{Duration, SystemTime};

use tidegate_core::Timestamp;

/// A smaller difference from the wall clock is closed gradually, so that no limit notices.
const STEP_THRESHOLD: i64 = 10_000_000;

/// The most that one correction moves the clock, short of a step.
const SLEW: i64 = 1_000;

/// The time, from the system or set by hand. Clones share it.
#[derive(Clone, Debug)]
pub struct Clock(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    source: Source,
    /// Microseconds by which the wall clock is ahead of the steady one.
    skew: AtomicI64,
}

#[derive(Debug)]
enum Source {
    /// The processor's cycle counter, which is several times cheaper to read than the system's time.
    System {
        cycles: quanta::Clock,
        start: u64,
        started_at: Timestamp,
    },
    Manual(AtomicU64),
}

fn wall_clock() -> Timestamp {
    Timestamp::EPOCH + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Clock {
    /// The system's time.
    pub fn system() -> Self {
        let cycles = quanta::Clock::new();
        Self::with(Source::System { start: cycles.raw(), cycles, started_at: wall_clock() })
    }

    /// A clock that moves only when told to. A limiter with one runs no background thread: call
    /// [`Limiter::tick`](crate::Limiter::tick) as time passes.
    pub fn manual(now: Timestamp) -> Self {
        Self::with(Source::Manual(AtomicU64::new(now.as_micros())))
    }

    fn with(source: Source) -> Self {
        Self(Arc::new(Inner { source, skew: AtomicI64::new(0) }))
    }

    /// The wall-clock time.
    #[inline]
    pub fn now(&self) -> Timestamp {
        self.wall(self.steady())
    }

    /// Sets a manual clock.
    pub fn set(&self, now: Timestamp) {
        if let Source::Manual(time) = &self.0.source {
            time.store(now.as_micros(), Relaxed);
        }
    }

    /// Lets time pass on a manual clock.
    pub fn advance(&self, duration: Duration) {
        self.set(self.steady() + duration);
    }

    /// Steps the wall clock by so many microseconds, as an administrator might. No time passes.
    pub fn step(&self, by: i64) {
        self.0.skew.fetch_add(by, Relaxed);
    }

    /// A time that is never stepped, for measuring intervals.
    #[inline]
    pub(crate) fn steady(&self) -> Timestamp {
        match &self.0.source {
            Source::System { cycles, start, started_at } => {
                started_at.plus_micros(cycles.delta_as_nanos(*start, cycles.raw()) / 1_000)
            }
            Source::Manual(time) => Timestamp::from_micros(time.load(Relaxed)),
        }
    }

    #[inline]
    pub(crate) fn wall(&self, steady: Timestamp) -> Timestamp {
        shifted(steady, self.0.skew.load(Relaxed))
    }

    pub(crate) fn is_manual(&self) -> bool {
        matches!(self.0.source, Source::Manual(_))
    }

    /// Corrects for drift, and follows the system's clock if that was stepped.
    pub(crate) fn follow_system(&self) {
        if !self.is_manual() {
            let behind = difference(wall_clock(), self.now());
            self.step(if behind.abs() > STEP_THRESHOLD {
                behind
            } else {
                behind.clamp(-SLEW, SLEW)
            });
        }
    }
}

#[inline]
pub(crate) fn shifted(time: Timestamp, by: i64) -> Timestamp {
    Timestamp::from_micros(time.as_micros().saturating_add_signed(by))
}

/// Microseconds by which `a` is ahead of `b`.
pub(crate) fn difference(a: Timestamp, b: Timestamp) -> i64 {
    a.as_micros().wrapping_sub(b.as_micros()) as i64
}
