//! Which client each request comes from.

use std::cell::Cell;

use memchr::memmem;

/// Stands for the client's number in a [`Template`].
pub(crate) const KEY: &str = "#########";

/// A client's name, of 13 bytes plus `padding`, for a [`Template`].
pub(crate) fn client(padding: usize) -> String {
    format!("key-{}{KEY}", "x".repeat(padding))
}

#[derive(Clone)]
pub(crate) enum Keys {
    /// Each of this many is as likely as any other.
    Uniform(u64),
    /// The nth most popular of this many gets a share of about 1/n.
    Zipf(u64),
    /// Every request comes from a client never seen before; this is the next one.
    EverNew(Cell<u64>),
}

impl Keys {
    pub(crate) fn ever_new() -> Self {
        Self::EverNew(Cell::new(0))
    }

    pub(crate) fn next(&self) -> u64 {
        match self {
            Self::Uniform(count) => fastrand::u64(..count),
            Self::Zipf(count) => ((count + 1) as f64).powf(fastrand::f64()) as u64 - 1,
            Self::EverNew(next) => next.replace(next.get() + 1),
        }
    }

    /// A limit that no client reaches in `requests` requests, yet so low that counters stay in use.
    pub(crate) fn limit_for(&self, requests: u64) -> u64 {
        match self {
            Self::Uniform(count) => (requests / count).max(100),
            Self::Zipf(_) => requests,
            Self::EverNew(_) => 5,
        }
    }
}

/// A request rendered once, whose keys are overwritten in place.
#[derive(Clone)]
pub(crate) struct Template {
    bytes: Vec<u8>,
    key_offsets: Vec<usize>,
}

impl Template {
    pub(crate) fn new(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self { key_offsets: memmem::find_iter(&bytes, KEY).collect(), bytes }
    }

    pub(crate) fn fill(&mut self, keys: &Keys) -> &[u8] {
        for &offset in &self.key_offsets {
            let mut number = keys.next();
            for digit in self.bytes[offset..offset + KEY.len()].iter_mut().rev() {
                *digit = b'0' + (number % 10) as u8;
                number /= 10;
            }
        }
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_place_in_a_template_gets_a_key_of_its_own() {
        let mut template = Template::new(format!("a={KEY}&b={KEY}"));
        assert_eq!(template.fill(&Keys::EverNew(Cell::new(99))), b"a=000000099&b=000000100");
    }

    #[test]
    fn zipf_gives_each_tenfold_range_of_clients_an_equal_share() {
        fastrand::seed(1);
        let mut shares = [0; 4];
        for _ in 0..40_000 {
            shares[(Keys::Zipf(9_999).next() + 1).ilog10() as usize] += 1;
        }
        assert!(shares.iter().all(|share| (9_500..10_500).contains(share)), "{shares:?}");
    }
}
