//! Keeps a figure for every client, or for a fair sample once there are too many.

use foldhash::HashMap;
use tidegate::ClientId;

/// About 4 MB. A sample of half this many puts a count within 1%, and has 50 clients above 99.9%.
pub(crate) const MAX_CLIENTS: usize = 100_000;

/// Adaptive sampling: whenever the table fills, one more bit of a client's digest must be zero.
#[derive(Debug, Default)]
pub(crate) struct Census<V> {
    clients: HashMap<ClientId, V>,
    zero_bits: u32,
}

impl<V: Default> Census<V> {
    /// The client's figure, if it is in the sample.
    pub(crate) fn entry(&mut self, client: ClientId) -> Option<&mut V> {
        if self.clients.len() > MAX_CLIENTS {
            self.zero_bits += 1;
            self.clients.retain(|&held, _| is_sampled(held, self.zero_bits));
        }
        is_sampled(client, self.zero_bits).then(|| self.clients.entry(client).or_default())
    }

    pub(crate) fn get(&self, client: ClientId) -> Option<&V> {
        self.clients.get(&client)
    }

    /// How many clients there were.
    pub(crate) fn count(&self) -> u64 {
        (self.clients.len() as u64) << self.zero_bits
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.zero_bits == 0
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.clients.values()
    }
}

fn is_sampled(client: ClientId, zero_bits: u32) -> bool {
    client.low_bits().trailing_zeros() >= zero_bits
}

#[cfg(test)]
mod tests {
    use tidegate::Digester;

    use super::*;

    #[test]
    fn counts_exactly_then_estimates_in_bounded_memory() {
        let digester = Digester::local([1, 2]);
        let mut census = Census::<()>::default();
        for client in 1..=500_000_u64 {
            census.entry(digester.digest(0, &client.to_le_bytes()));
            if client == MAX_CLIENTS as u64 {
                assert!(census.is_exact() && census.count() == client);
            }
        }
        assert!(!census.is_exact() && census.values().count() <= MAX_CLIENTS);
        assert!(census.count().abs_diff(500_000) < 10_000, "{}", census.count());
    }
}
