//! A primary and its replica, watched by real sentinels.

use std::collections::HashMap;

use super::Redis;
use crate::wait_until;

const NAME: &str = "main";

/// How long the primary may be silent before it is failed over, in milliseconds.
const DOWN_AFTER: u32 = 1000;

/// Two servers and three sentinels on loopback, stopped when dropped.
pub struct Sentinel {
    /// The first primary, then its replica.
    pub servers: [Redis; 2],
    /// The sentinels, any two of which make a quorum.
    pub sentinels: [Redis; 3],
}

impl Sentinel {
    /// Starts them all, and waits until a failover would succeed.
    pub fn start() -> Self {
        let primary = Redis::start();
        let replica = Redis::start();
        replica.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
        replica.wait_until_replicating();

        let config = format!(
            "sentinel monitor {NAME} 127.0.0.1 {} 2\n\
             sentinel down-after-milliseconds {NAME} {DOWN_AFTER}\n\
             sentinel failover-timeout {NAME} 3000\n",
            primary.port()
        );
        let sentinels = [(); 3].map(|()| Redis::launch(&config, &["--sentinel"]));
        wait_until("the sentinels to meet", || {
            sentinels.iter().all(|sentinel| {
                let list = |what| -> Vec<HashMap<String, String>> {
                    sentinel.run(&format!("SENTINEL {what} {NAME}"))
                };
                list("SENTINELS").len() == 2
                    && list("REPLICAS").iter().any(|replica| replica["master-link-status"] == "ok")
            })
        });
        Self { servers: [primary, replica], sentinels }
    }

    /// The store URL, which lists every sentinel.
    pub fn url(&self) -> String {
        let sentinels = self.sentinels.each_ref().map(|sentinel| sentinel.address().to_string());
        format!("redis+sentinel://{}/{NAME}", sentinels.join(","))
    }

    /// Orders a failover, as for maintenance: the old primary stays up with its sockets open.
    pub fn fail_over(&self) {
        let order = format!("SENTINEL FAILOVER {NAME}");
        wait_until("a failover to start", || self.sentinels[0].try_run::<()>(&order).is_ok());
    }
}
