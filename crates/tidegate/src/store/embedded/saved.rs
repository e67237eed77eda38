//! Counters as the data folder keeps them.

use tidegate_core::meter::Log;
use tidegate_core::op::{Held, State};
use tidegate_core::{Counter, CounterId, Timestamp};

/// The first byte of a saved state. Little-endian `u64`s follow.
const COUNTER: u8 = 1; // used, rest, at
const LOG: u8 = 2; // at and units, for each entry

/// A counter of the embedded store, to keep across a restart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SavedCounter {
    /// Whose it is.
    pub(crate) id: CounterId,
    /// When it has fully recovered, and can be forgotten.
    pub(crate) expires: Timestamp,
    /// Its state. Empty if it was deleted.
    pub(crate) state: Vec<u8>,
}

pub(super) fn encode(state: &State) -> Vec<u8> {
    let (kind, numbers) = match state {
        State::Counter(it, _) => (COUNTER, vec![it.used, it.rest, it.at.as_micros()]),
        State::Log(log) => {
            (LOG, log.entries().flat_map(|(at, units)| [at.as_micros(), units]).collect())
        }
        State::Slots(_) => return Vec::new(),
    };
    [kind].into_iter().chain(numbers.into_iter().flat_map(u64::to_le_bytes)).collect()
}

pub(super) fn decode(bytes: &[u8]) -> Option<State> {
    let (&kind, rest) = bytes.split_first()?;
    let (words, []) = rest.as_chunks() else { return None };
    let numbers: Vec<u64> = words.iter().copied().map(u64::from_le_bytes).collect();
    match (kind, numbers.as_slice(), numbers.as_chunks()) {
        (COUNTER, &[used, rest, at], _) => {
            let counter = Counter { used, rest, at: Timestamp::from_micros(at) };
            Some(State::Counter(counter, Held::default()))
        }
        (LOG, _, (entries, [])) => {
            let mut log = Log::default();
            for &[at, units] in entries {
                log.push(Timestamp::from_micros(at), units);
            }
            Some(State::Log(Box::new(log)))
        }
        _ => None,
    }
}
