//! A counter in 32 bytes.

use tidegate_core::{Counter, CounterId, Timestamp};

const LIFETIME_BITS: u32 = 12;

/// The bits of an `f32` that are kept: the exponent above 1.0, and six of the mantissa.
const ONE: u32 = 1f32.to_bits();
const DROPPED_BITS: u32 = 17;

/// The two figures take 48 bits each and the time 52, which lasts until the year 2112. The last 12
/// bits are the lifetime as a small float, rounded up by at most 2%.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) id: CounterId,
    high: [u16; 2],
    low: [u32; 2],
    time: u64,
}

impl Entry {
    #[inline]
    pub(super) fn new(id: CounterId, counter: Counter, expires: Timestamp) -> Self {
        let figures = [counter.used, counter.rest];
        let lifetime = expires.micros_since(counter.at).max(1) as i64 as f32;
        let lifetime = ((lifetime.to_bits() - ONE) >> DROPPED_BITS) + 1;
        Self {
            id,
            high: figures.map(|figure| (figure >> 32) as u16),
            low: figures.map(|figure| figure as u32),
            time: counter.at.as_micros() << LIFETIME_BITS | u64::from(lifetime),
        }
    }

    #[inline]
    pub(super) fn counter(&self) -> Counter {
        let figure = |index: usize| u64::from(self.high[index]) << 32 | u64::from(self.low[index]);
        let at = Timestamp::from_micros(self.time >> LIFETIME_BITS);
        Counter { used: figure(0), rest: figure(1), at }
    }

    pub(super) fn expires(&self) -> Timestamp {
        let lifetime = self.time as u32 & ((1 << LIFETIME_BITS) - 1);
        let lifetime = f32::from_bits((lifetime << DROPPED_BITS) + ONE);
        self.counter().at.plus_micros(lifetime as u64)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use tidegate_core::meter::{MAX_UNITS, MAX_WAIT};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn figures_are_exact_and_nothing_expires_early(
            (used, rest) in (0..=MAX_UNITS, 0..=MAX_UNITS),
            at in 0..1u64 << 52,
            lifetime in (1..=MAX_WAIT, 0..50u32).prop_map(|(wait, shift)| (wait >> shift).max(1)),
        ) {
            let counter = Counter { used, rest, at: Timestamp::from_micros(at) };
            let entry = Entry::new(CounterId::default(), counter, counter.at.plus_micros(lifetime));
            prop_assert_eq!(entry.counter(), counter);
            let kept = entry.expires().micros_since(counter.at);
            prop_assert!((lifetime..=lifetime + lifetime / 50 + 1).contains(&kept));
            prop_assert_eq!(size_of::<Entry>(), 32);
        }
    }
}
