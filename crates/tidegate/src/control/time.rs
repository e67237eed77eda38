//! The fleet's clock, as this node reckons it.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tidegate_core::Timestamp;

use crate::Clock;

/// Entries are stamped, and end, by the store's clock, so that a node's own changes nothing.
pub(super) struct FleetTime {
    clock: Clock,
    /// How far the store's clock is ahead of this node's, in microseconds.
    offset: AtomicI64,
}

impl FleetTime {
    /// Smaller differences are ignored, so that the times shown to an operator hold still.
    const SLACK: Duration = Duration::from_millis(50);

    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, offset: AtomicI64::new(0) }
    }

    pub(super) fn now(&self) -> Timestamp {
        self.of_local(self.clock.now())
    }

    #[inline]
    pub(super) fn of_local(&self, time: Timestamp) -> Timestamp {
        Timestamp::from_micros(time.as_micros().saturating_add_signed(self.offset.load(Relaxed)))
    }

    #[inline]
    pub(super) fn to_local(&self, time: Timestamp) -> Timestamp {
        Timestamp::from_micros(time.as_micros().saturating_sub_signed(self.offset.load(Relaxed)))
    }

    /// Takes a reading of the store's clock, made during the last `round_trip`.
    pub(super) fn observe(&self, store: Timestamp, round_trip: Duration) {
        let error = store.as_micros().cast_signed() - self.now().as_micros().cast_signed();
        if Duration::from_micros(error.unsigned_abs()) > Self::SLACK + round_trip {
            self.offset.fetch_add(error, Relaxed);
        }
    }
}
