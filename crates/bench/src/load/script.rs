//! The usual token-bucket script, called straight on Redis.

use anyhow::Result;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Script};

use super::{Driver, KEY, Keys, Schedule, Tally, Template, block_on, keep_calling};
use crate::servers::WINDOW_SECONDS;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Calls {
    /// Each caller has a connection and waits for its round trip, as application workers do.
    OnePerRoundTrip,
    /// All callers share one connection.
    Pipelined,
}

pub(crate) struct HashBucket {
    client: Client,
    calls: Calls,
    limit: u64,
    callers: Vec<(MultiplexedConnection, Template)>,
}

impl HashBucket {
    pub(crate) fn new(url: &str, calls: Calls, limit: u64) -> Result<Self> {
        Ok(Self { client: Client::open(url)?, calls, limit, callers: Vec::new() })
    }
}

impl Driver for HashBucket {
    fn connect(&mut self, in_flight: usize) -> Result<()> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        self.callers.clear();
        while self.callers.len() < in_flight {
            let connection =
                block_on(self.client.get_multiplexed_async_connection_with_config(&config))?;
            let callers =
                if self.calls == Calls::Pipelined { in_flight } else { self.callers.len() + 1 };
            self.callers.resize(callers, (connection, Template::new(format!("api:key-{KEY}"))));
        }
        Ok(())
    }

    fn drive(&mut self, keys: &Keys, schedule: &Schedule) -> Result<Tally> {
        let script = Script::new(include_str!("hash_bucket.lua"));
        keep_calling(&mut self.callers, schedule, async |(connection, key), tally| {
            let (allowed, _remaining): (bool, u64) = script
                .key(key.fill(keys))
                .arg(self.limit)
                .arg(WINDOW_SECONDS)
                .invoke_async(connection)
                .await?;
            tally.count(allowed);
            Ok(())
        })
    }
}
