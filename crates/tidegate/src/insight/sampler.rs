//! Chooses which verdicts are worth a lock.

use std::cell::Cell;

use tidegate_core::Timestamp;

/// A slice of time is 2^20 µs, about a second.
const SLICE_BITS: u32 = 20;
/// The first 2^10 events of a slice are all taken, so ordinary traffic is counted exactly.
const EXACT_BITS: u32 = 10;
/// 2^64 ÷ the golden ratio. Its multiples spread evenly and follow no short cycle in the traffic.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// Takes every event at first, then half as many each time the slice's count doubles: under 1% of
/// a million a second.
pub(super) struct Sampler {
    slice: Cell<u64>,
    events: Cell<u64>,
}

impl Sampler {
    pub(super) const fn new() -> Self {
        Self { slice: Cell::new(0), events: Cell::new(0) }
    }

    /// If this event is taken, how many it stands for.
    #[inline]
    pub(super) fn take(&self, now: Timestamp) -> Option<u64> {
        let slice = now.as_micros() >> SLICE_BITS;
        let earlier = if self.slice.replace(slice) == slice { self.events.get() } else { 0 };
        self.events.set(earlier + 1);
        let halvings = u64::BITS - (earlier >> EXACT_BITS).leading_zeros();
        let draw = earlier.wrapping_add(slice).wrapping_mul(GOLDEN);
        (draw.leading_zeros() >= halvings).then(|| 1 << halvings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_thinned_without_bias_and_the_next_second_is_exact() {
        let sampler = Sampler::new();
        let (mut taken, mut weights) = (0, [0_u64; 4]);
        for event in 0..1_000_000 {
            if let Some(weight) = sampler.take(Timestamp::from_micros(event)) {
                taken += 1;
                weights[event as usize % 4] += weight;
            }
        }
        assert!(taken < 10_000, "{taken}");
        assert!(weights.iter().all(|weight| weight.abs_diff(250_000) < 7_500), "{weights:?}");
        assert!((0..1_000).all(|_| sampler.take(Timestamp::from_micros(2_000_000)) == Some(1)));
    }
}
