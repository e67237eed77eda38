//! Three regions, each with a server that the others reach over a long link.

use std::time::Duration;

use super::Redis;
use crate::FaultProxy;

/// The stores of three regions.
pub struct Regions {
    /// Each region's own server.
    pub stores: [Redis; 3],
    /// By region, the way in from the others: a round trip of 80 ms.
    pub links: [FaultProxy; 3],
}

impl Regions {
    /// The regions' names, in order.
    pub const NAMES: [&str; 3] = ["asia", "eu", "us"];

    /// Starts the servers and the links.
    pub fn start() -> Self {
        let stores = [(); 3].map(|()| Redis::start());
        let links = stores.each_ref().map(|store| FaultProxy::start(store.address()));
        links.iter().for_each(|link| link.delay(Duration::from_millis(80)));
        Self { stores, links }
    }

    /// The `region` and `regions` of a rules file, for a node in `here` that knows of `known`.
    pub fn file(&self, here: usize, known: &[usize]) -> String {
        let entry = |&at: &usize| {
            let address =
                if at == here { self.stores[at].address() } else { self.links[at].address() };
            format!("  {}: {{ url: 'redis://{address}', timeout: 2s }}\n", Self::NAMES[at])
        };
        let entries: String = known.iter().map(entry).collect();
        format!("region: {}\nregions:\n{entries}", Self::NAMES[here])
    }
}
