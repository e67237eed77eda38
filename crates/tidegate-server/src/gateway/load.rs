//! Holds an upstream to its capacity.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidegate::Timestamp;
use tidegate::http::Headroom;
use tidegate_core::shed::{Capacity, Latency, Priority};

/// The way in to an upstream that has a capacity.
pub(super) struct Gate {
    capacity: Capacity,
    load: Arc<Mutex<Load>>,
}

#[derive(Default)]
struct Load {
    in_flight: u32,
    latency: Latency,
}

/// One request's share of the capacity, until it is dropped.
pub(super) struct Permit(Arc<Mutex<Load>>);

impl Gate {
    /// `twin` leads to the same servers, by another route or an earlier file, and shares the load.
    pub(super) fn new(capacity: Capacity, twin: Option<&Self>) -> Self {
        Self { capacity, load: twin.map(|twin| twin.load.clone()).unwrap_or_default() }
    }

    /// `None` if a request of this priority is shed.
    pub(super) fn room(&self, priority: Priority, now: Timestamp) -> Option<Headroom> {
        self.room_under(&self.load.lock(), priority, now)
    }

    pub(super) fn enter(&self, priority: Priority, now: Timestamp) -> Option<Permit> {
        let mut load = self.load.lock();
        self.room_under(&load, priority, now).map(|_| {
            load.in_flight += 1;
            Permit(self.load.clone())
        })
    }

    fn room_under(&self, load: &Load, priority: Priority, now: Timestamp) -> Option<Headroom> {
        let latency = load.latency.get(now);
        if load.in_flight >= self.capacity.ceiling(priority, latency) {
            None
        } else if self.capacity.has_spare(load.in_flight, latency) {
            Some(Headroom::Spare)
        } else {
            Some(Headroom::Tight)
        }
    }
}

impl Permit {
    pub(super) fn record(&self, time_to_answer: Duration, now: Timestamp) {
        self.0.lock().latency.record(time_to_answer, now);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.lock().in_flight -= 1;
    }
}
