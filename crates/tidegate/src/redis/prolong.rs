//! Keeping counters for longer once a rule's window has grown.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use redis::RedisResult;
use tokio::time::{Instant, sleep};

use super::dial::{PATIENCE, within};
use super::fault::describe;
use super::raw;
use super::router::Router;
use super::script::Request;
use super::shard::{Link, Shard};

/// Nodes that meet the same change within this many seconds leave the work to the first.
const CLAIM_SECONDS: u32 = 5;

/// Keys looked at in one step, which holds Redis up no longer than a full batch of checks.
const KEYS_PER_STEP: u32 = 500;

/// Gives every counter at least `lifetime`, until its next use sets its own again.
pub(super) async fn all(router: Arc<Router>, lifetime: Duration) {
    let seconds = lifetime.as_secs() + u64::from(lifetime.subsec_nanos() > 0);
    // Padded to be longer than any counter's key, so that the scan does not prolong its own claim.
    let (key, mut command) =
        (router.names.shared(&format!("prolong:{seconds:05}")), redis::cmd("SET"));
    command.arg((&key, "", "NX", "EX", CLAIM_SECONDS));
    if let Ok(false) = raw::query(&router, &key, &Request { command, script: None }).await {
        return;
    }
    let pattern = router.names.counter_pattern();
    join_all(router.shards().iter().map(async |shard| {
        if let Err(error) = sweep(shard, &pattern, seconds).await {
            let (shard, error) = (shard.name(), describe(&error));
            tracing::warn!(shard, error, "idle counters keep the lifetime of their old window");
        }
    }))
    .await;
}

async fn sweep(shard: &Shard, pattern: &str, seconds: u64) -> RedisResult<()> {
    let Link::Up(mut connection) = shard.settled_link().await else {
        return Err(raw::unavailable(shard));
    };
    let mut cursor = 0_u64;
    loop {
        let began = Instant::now();
        let step = async {
            let mut scan = redis::cmd("SCAN");
            scan.arg((cursor, "MATCH", pattern, "COUNT", KEYS_PER_STEP, "TYPE", "string"));
            let (next, keys): (u64, Vec<Vec<u8>>) = scan.query_async(&mut connection).await?;
            let mut extend = redis::pipe();
            for key in &keys {
                extend.cmd("EXPIRE").arg((key, seconds, "GT"));
            }
            if !keys.is_empty() {
                // A key that has just moved to another shard is no reason to stop.
                extend.ignore_errors().exec_async(&mut connection).await?;
            }
            Ok(next)
        };
        cursor = within(PATIENCE, step).await?;
        if cursor == 0 {
            return Ok(());
        }
        // Decisions get at least half of the server's time.
        sleep(began.elapsed()).await;
    }
}
