//! Usage that a store has yet to hear of: a quota's during an outage, or another region's.
//!
//! Each counter's units are merged, and sent in a parcel behind a [`Meter::Once`] guard. A parcel
//! is sent again, unchanged, until it is acknowledged, so nothing is lost and nothing counts twice.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use foldhash::fast::FixedState;

use crate::digest::{CounterId, RuleId};
use crate::meter::{MAX_UNITS, Meter};
use crate::op::{Action, Op, Take};
use crate::time::{SECOND, Timestamp};

/// How long a parcel that may have arrived is sent again. The store remembers it twice as long.
const LONGEST_RETRY: u64 = 1_800 * SECOND;

/// Names a parcel, to report what became of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ParcelId {
    counter: CounterId,
    /// The start of the window that the units belong to, if they belong to one.
    period: Timestamp,
}

/// One node's unsent usage for one store. Times are the store's, as the node estimates it.
#[derive(Debug)]
pub struct Backlog {
    origin: u64,
    serial: u64,
    capacity: usize,
    entries: HashMap<ParcelId, Usage, FixedState>,
    dropped: u64,
}

#[derive(Debug)]
struct Usage {
    meter: Meter,
    units: i64,
    charged_at: Timestamp,
    /// When the oldest of `units` was added.
    since: Timestamp,
    parcel: Option<Parcel>,
}

#[derive(Clone, Copy, Debug)]
struct Parcel {
    serial: u64,
    units: i64,
    since: Timestamp,
    give_up_at: Timestamp,
    is_under_way: bool,
}

impl Usage {
    /// When even the newest of these units no longer counts.
    fn stale_at(&self) -> Timestamp {
        let window = self.meter.window().unwrap_or_default();
        let windows = self.meter.size().div_ceil(self.meter.limit().max(1));
        match (self.meter, self.meter.period(self.charged_at)) {
            (Meter::FixedWindow(_), Some((_, end))) => end,
            (_, Some((_, end))) => end.plus_micros(window),
            (_, None) => {
                self.charged_at.plus_micros(window.saturating_mul(windows).max(2 * SECOND))
            }
        }
    }
}

impl Backlog {
    /// An empty backlog with room for so many counters. No two, on any node at any time, may have
    /// the same `origin`.
    pub fn new(origin: u64, capacity: usize) -> Self {
        let entries = HashMap::with_hasher(FixedState::with_seed(origin));
        Self { origin, serial: 0, capacity, entries, dropped: 0 }
    }

    /// Adds a charge or, if negative, a refund.
    pub fn add(&mut self, counter: CounterId, meter: Meter, units: i64, charged_at: Timestamp) {
        let period = meter.period(charged_at).map_or(Timestamp::EPOCH, |(start, _)| start);
        let is_full = self.entries.len() >= self.capacity;
        let usage = match self.entries.entry(ParcelId { counter, period }) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(_) if is_full => return self.dropped += 1,
            Entry::Vacant(entry) => {
                entry.insert(Usage { meter, units: 0, charged_at, since: charged_at, parcel: None })
            }
        };
        if usage.units == 0 {
            usage.since = charged_at;
        }
        let bound = MAX_UNITS as i64;
        usage.units = usage.units.saturating_add(units).clamp(-bound, bound);
        (usage.meter, usage.charged_at) = (meter, usage.charged_at.max(charged_at));
    }

    /// Up to `most` parcels to send now, for the counters whose shard `is_reachable`.
    pub fn poll_parcels(
        &mut self,
        now: Timestamp,
        most: usize,
        is_reachable: impl Fn(CounterId) -> bool,
    ) -> Vec<(ParcelId, [Op; 2])> {
        let mut parcels = Vec::new();
        // Parcels that are alike but for their counter cost a store less, so they share a number.
        self.serial += 1;
        self.entries.retain(|&id, usage| {
            usage.parcel.take_if(|parcel| !parcel.is_under_way && now >= parcel.give_up_at);
            if usage.parcel.is_some_and(|parcel| parcel.is_under_way) {
                return true;
            }
            let stale_at = usage.stale_at();
            // A wrong clock may have given a quota other periods, and its store would start afresh.
            if now >= stale_at
                || !usage.meter.covers(now)
                || usage.units == 0 && usage.parcel.is_none()
            {
                return false;
            }
            if !is_reachable(id.counter) {
                leak(usage, now);
            } else if parcels.len() < most {
                let parcel = usage.parcel.get_or_insert_with(|| Parcel {
                    serial: self.serial,
                    units: std::mem::take(&mut usage.units),
                    since: usage.since,
                    give_up_at: stale_at.min(now.plus_micros(LONGEST_RETRY)),
                    is_under_way: true,
                });
                parcel.is_under_way = true;
                let parcel = *parcel;
                parcels.push((id, wrap(self.origin, id, usage, parcel, now)));
            }
            true
        });
        if self.entries.len() < self.entries.capacity() / 8 {
            self.entries.shrink_to(self.entries.len() * 2);
        }
        parcels
    }

    /// Reports that the store answered a parcel, or that it must be sent again.
    pub fn handle_outcome(&mut self, id: ParcelId, answered: bool) {
        let Entry::Occupied(mut entry) = self.entries.entry(id) else { return };
        let usage = entry.get_mut();
        usage.parcel = usage.parcel.filter(|_| !answered);
        match &mut usage.parcel {
            Some(parcel) => parcel.is_under_way = false,
            None if usage.units == 0 => drop(entry.remove()),
            None => {}
        }
    }

    /// The counters with usage that the store has not acknowledged.
    pub fn pending(&self) -> usize {
        self.entries.len()
    }

    /// When the oldest unacknowledged usage was charged.
    pub fn oldest(&self) -> Option<Timestamp> {
        let since = |usage: &Usage| usage.parcel.map_or(usage.since, |parcel| parcel.since);
        self.entries.values().map(since).min()
    }

    /// How many charges were dropped because the backlog was full.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }
}

/// Usage that belongs to no window wears off while it waits, as it would have in the store.
/// Otherwise a long partition would end with one lump that locks out a well-behaved client.
fn leak(usage: &mut Usage, now: Timestamp) {
    let refill = usage.meter.refill(now.micros_since(usage.since)).min(MAX_UNITS) as i64;
    if refill > 0 && usage.units > 0 && usage.meter.period(now).is_none() {
        (usage.units, usage.since) = ((usage.units - refill).max(0), now);
    }
}

fn wrap(origin: u64, id: ParcelId, usage: &Usage, parcel: Parcel, now: Timestamp) -> [Op; 2] {
    let sender = [origin.to_le_bytes(), id.period.as_micros().to_le_bytes()];
    let guard = id.counter.sibling(RuleId::of(sender.as_flattened()));
    let lifetime = 2 * parcel.give_up_at.micros_since(now) + 10 * SECOND;
    let charged_at = match usage.meter {
        // A log dates a late charge by its arrival, so its refund must reach the newest entries.
        Meter::SlidingLog(_) if parcel.units < 0 => now.plus_micros(lifetime),
        Meter::SlidingLog(_) => usage.charged_at,
        _ => id.period,
    };
    let charge = Action::Adjust { units: parcel.units, charged_at };
    [
        Op::new(guard, Meter::Once { lifetime }, Action::Take(Take::of(parcel.serial))),
        Op { joined: true, ..Op::new(id.counter, usage.meter, charge) },
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Algorithm;
    use crate::op::{State, execute};

    const COUNTER: fn() -> CounterId = || CounterId::from_bytes([7; 12]);

    fn at(seconds: u64) -> Timestamp {
        Timestamp::from_secs(1_800_000_000 + seconds)
    }

    /// Delivers a parcel, and returns the counter's usage.
    fn deliver(store: &mut HashMap<CounterId, State>, ops: &[Op; 2], now: Timestamp) -> u64 {
        let mut used = 0;
        execute(ops, store, now, |reply| used = reply.counter.used);
        used
    }

    #[test]
    fn a_parcel_counts_once_however_often_and_late_it_arrives() {
        let meter = Algorithm::FixedWindow.meter(100, 3_600 * SECOND, None);
        let (mut backlog, mut store) = (Backlog::new(1, 100), HashMap::new());
        backlog.add(COUNTER(), meter, 3, at(0));
        backlog.add(COUNTER(), meter, 4, at(1));
        let (id, first) = backlog.poll_parcels(at(2), 10, |_| true)[0];
        assert_eq!(deliver(&mut store, &first, at(2)), 7);
        assert!(backlog.poll_parcels(at(2), 10, |_| true).is_empty(), "one parcel at a time");

        backlog.add(COUNTER(), meter, 5, at(3));
        backlog.handle_outcome(id, false);
        let (id, again) = backlog.poll_parcels(at(4), 10, |_| true)[0];
        assert_eq!(deliver(&mut store, &again, at(4)), 7);
        backlog.handle_outcome(id, true);

        let (id, second) = backlog.poll_parcels(at(5), 10, |_| true)[0];
        assert_eq!(deliver(&mut store, &second, at(5)), 12);
        assert_eq!(deliver(&mut store, &first, at(6)), 12);
        backlog.handle_outcome(id, true);
        assert_eq!(backlog.pending(), 0);
    }

    #[test]
    fn usage_is_never_added_to_a_later_window() {
        let mut backlog = Backlog::new(1, 100);
        backlog.add(COUNTER(), Algorithm::FixedWindow.meter(5, 10 * SECOND, None), 4, at(1));
        assert!(backlog.poll_parcels(at(2), 10, |_| false).is_empty());
        assert!(backlog.poll_parcels(at(21), 10, |_| true).is_empty());
        assert_eq!(backlog.pending(), 0);
    }

    #[test]
    fn a_buckets_usage_wears_off_during_a_partition() {
        let meter = Algorithm::TokenBucket.meter(100, SECOND, None);
        let mut backlog = Backlog::new(1, 100);
        for second in 0..30 {
            backlog.add(COUNTER(), meter, 50, at(second));
            backlog.poll_parcels(at(second + 1), 10, |_| false);
        }
        backlog.add(COUNTER(), meter, 50, at(30));
        let (_, parcel) = backlog.poll_parcels(at(30), 10, |_| true)[0];
        assert_eq!(deliver(&mut HashMap::new(), &parcel, at(30)), 50);
    }
}
