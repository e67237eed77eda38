//! Finds the heaviest keys of a stream in bounded memory.

use std::hash::Hash;

use foldhash::HashMap;

/// A Space-Saving summary that evicts in batches, so that adding takes constant time on average.
///
/// It is exact until it has seen more than `capacity` keys. From then on a count may fall short,
/// by at most `2 × total ÷ capacity`, and a key heavier than that is never missing. A count is
/// never too high, so nobody is blamed for another's traffic.
#[derive(Debug, Clone)]
pub struct Sketch<K, V = ()> {
    entries: HashMap<K, Entry<V>>,
    capacity: usize,
    /// The most that a key which is not in `entries` can have weighed.
    floor: u64,
}

#[derive(Debug, Clone)]
struct Entry<V> {
    count: u64,
    /// What the key may have weighed before it got this entry.
    unseen: u64,
    note: V,
}

impl<V> Entry<V> {
    fn ceiling(&self) -> u64 {
        self.count.saturating_add(self.unseen)
    }
}

impl<K: Hash + Eq, V> Sketch<K, V> {
    /// An empty sketch that will hold at most `capacity` keys (and at least two).
    pub fn new(capacity: usize) -> Self {
        Self { entries: HashMap::default(), capacity: capacity.max(2), floor: 0 }
    }

    /// Adds `weight` to `key` and returns the note kept with it, which `note` makes for a new key.
    pub fn add(&mut self, key: K, weight: u64, note: impl FnOnce() -> V) -> &mut V {
        if self.entries.len() >= self.capacity && !self.entries.contains_key(&key) {
            self.evict_lighter_half();
        }
        let unseen = self.floor;
        let entry =
            self.entries.entry(key).or_insert_with(|| Entry { count: 0, unseen, note: note() });
        entry.count = entry.count.saturating_add(weight);
        &mut entry.note
    }

    /// Each key held, with its count and note, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, u64, &V)> {
        self.entries.iter().map(|(key, entry)| (key, entry.count, &entry.note))
    }

    /// Whether every key added is still held, with its whole count.
    pub fn is_exact(&self) -> bool {
        self.floor == 0
    }

    fn evict_lighter_half(&mut self) {
        let mut ceilings: Vec<u64> = self.entries.values().map(Entry::ceiling).collect();
        let middle = (ceilings.len() - 1) / 2;
        let floor = *ceilings.select_nth_unstable(middle).1;
        self.entries.retain(|_, entry| entry.ceiling() > floor);
        self.floor = floor;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn is_exact_within_its_capacity() {
        let mut sketch = Sketch::new(3);
        for (key, weight) in [("a", 1), ("b", 5), ("c", 2), ("a", 3)] {
            *sketch.add(key, weight, || 0) += 1;
        }
        let mut held: Vec<_> = sketch.iter().collect();
        held.sort();
        assert_eq!(held, [(&"a", 4, &2), (&"b", 5, &1), (&"c", 2, &1)]);
        assert!(sketch.is_exact());
    }

    #[test]
    fn a_flood_of_new_keys_does_not_hide_a_late_heavy_one() {
        let mut sketch = Sketch::new(64);
        for key in 1..100_000_u32 {
            sketch.add(key, 1, || ());
            if key > 50_000 && key % 5 == 0 {
                sketch.add(0, 1, || ());
            }
        }
        let (key, count, ()) = sketch.iter().max_by_key(|&(_, count, ())| count).unwrap();
        assert_eq!(*key, 0);
        assert!(count > 9_900, "{count}");
        assert!(!sketch.is_exact());
    }

    proptest! {
        #[test]
        fn counts_stay_within_the_stated_error(
            stream in prop::collection::vec((prop_oneof![0..4_usize, 0..200_usize], 1..20_u64), 0..600),
            capacity in 2..40_usize,
        ) {
            let mut sketch = Sketch::new(capacity);
            let mut truth = [0; 200];
            for &(key, weight) in &stream {
                sketch.add(key, weight, || ());
                truth[key] += weight;
                prop_assert!(sketch.iter().count() <= capacity);
            }
            let error = 2 * truth.iter().sum::<u64>() / capacity as u64;
            for (key, &weight) in truth.iter().enumerate() {
                let count = sketch.iter().find(|held| *held.0 == key).map_or(0, |held| held.1);
                prop_assert!(count <= weight && weight - count <= error);
            }
        }
    }
}
