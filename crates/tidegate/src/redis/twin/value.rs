//! Reading what the script writes.
//!
//! A counter's value takes the shortest of four forms, told apart by length. Binary numbers are
//! little-endian.
//!
//! | Bytes | Fields | When |
//! |---|---|---|
//! | 19 | `at` in 16 decimal digits, `used` in 3 | `rest` is 0. Redis keeps it as an integer, in no space of its own |
//! | 12 | `at` in 7 bytes, `used` in 1, `rest` in 4 | they fit |
//! | 21 | `at`, `used` and `rest` in 7 bytes each | otherwise |
//! | 42 | the same, then three lease totals in 7 bytes each | units are leased out |

use tidegate_core::op::{Held, Reply, State};
use tidegate_core::{Counter, Timestamp};

/// Two flags and seven doubles.
pub(super) const REPORT_LEN: usize = 2 + 7 * 8;

/// A stored counter. As in the script, a value of any other length is an unused one.
pub(super) fn counter(bytes: &[u8]) -> State {
    let binary = |start: usize, len: usize| {
        bytes[start..start + len].iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte))
    };
    let decimal = |digits| str::from_utf8(digits).ok().and_then(|text| text.parse().ok());
    let [at, used, rest] = match bytes.len() {
        19 => [decimal(&bytes[..16]).unwrap_or(0), decimal(&bytes[16..]).unwrap_or(0), 0],
        12 => [binary(0, 7), binary(7, 1), binary(8, 4)],
        21 | 42 => [0, 7, 14].map(|start| binary(start, 7)),
        _ => [0; 3],
    };
    let held = if bytes.len() == 42 { [21, 28, 35].map(|start| binary(start, 7)) } else { [0; 3] };
    State::Counter(Counter { used, rest, at: Timestamp::from_micros(at) }, Held(held))
}

/// Whether an operation on a log or a semaphore refused its group, and its reply.
pub(super) fn report(bytes: &[u8; REPORT_LEN]) -> (bool, Reply) {
    let (numbers, _) = bytes[2..].as_chunks();
    // The script's infinity saturates to `NEVER`.
    let [wait, soonest, leased, remaining, reset_at, used, at] =
        std::array::from_fn(|index| f64::from_le_bytes(numbers[index]) as u64);
    let [reset_at, at] = [reset_at, at].map(Timestamp::from_micros);
    let counter = Counter { used, rest: 0, at };
    (
        bytes[0] == 1,
        Reply { fits: bytes[1] == 1, wait, soonest, leased, remaining, reset_at, counter },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form_of_version_1() {
        let at = Timestamp::from_secs(1_800_000_000);
        let wide = |number: u64| number.to_le_bytes()[..7].to_vec();
        let long = [at.as_micros(), 1000, 1 << 40].map(wide).concat();
        for (bytes, used, rest, held) in [
            (b"1800000000000000007".to_vec(), 7, 0, [0; 3]),
            ([wide(at.as_micros()), vec![7, 1, 1, 0, 0]].concat(), 7, 257, [0; 3]),
            (long.clone(), 1000, 1 << 40, [0; 3]),
            ([long, [3, 2, 1].map(wide).concat()].concat(), 1000, 1 << 40, [3, 2, 1]),
        ] {
            assert_eq!(counter(&bytes), State::Counter(Counter { used, rest, at }, Held(held)));
        }
        assert_eq!(counter(b"foreign"), State::Counter(Counter::default(), Held::default()));
    }
}
