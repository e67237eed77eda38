//! Keeping counters for longer once a rule's window has grown.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use redis::RedisResult;
use redis::aio::MultiplexedConnection;
use tokio::time::{Instant, sleep, timeout};

use super::dial::{PATIENCE, within};
use super::fault::describe;
use super::router::Router;
use super::shard::{Link, Shard};
use super::{key, raw};

/// Nodes that meet the same change within this many seconds leave the work to the first.
const CLAIM_SECONDS: u32 = 5;

/// Keys looked at in one step, which holds Redis up no longer than a full batch of checks.
const KEYS_PER_STEP: u32 = 500;

/// The pause before a shard that failed is tried again. Counters go on expiring meanwhile.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Gives every counter at least `lifetime`, until its next use sets its own again.
pub(super) async fn all(router: Arc<Router>, node_id: u64, lifetime: Duration) {
    let seconds = tidegate_core::secs_ceil(lifetime);
    let scan = Scan { router: &router, node_id, seconds };
    // By then, every counter that was missed has expired.
    let _ = timeout(Duration::from_secs(seconds), scan.run()).await;
}

struct Scan<'a> {
    router: &'a Router,
    node_id: u64,
    seconds: u64,
}

impl Scan<'_> {
    /// Sweeps each shard, and then any that has taken over from one meanwhile.
    async fn run(&self) {
        let mut swept: Vec<Arc<Shard>> = Vec::new();
        loop {
            let mut shards = self.router.shards();
            shards.retain(|shard| !swept.iter().any(|it| Arc::ptr_eq(it, shard)));
            if shards.is_empty() {
                return;
            }
            join_all(shards.iter().map(|shard| self.insist(shard))).await;
            swept.extend(shards);
        }
    }

    /// Tries until the shard is swept or retired.
    async fn insist(&self, shard: &Shard) {
        let mut has_warned = false;
        loop {
            let outcome = match shard.settled_link().await {
                Link::Up(connection) => self.sweep(shard, connection).await,
                Link::Retired => return,
                _ => Err(raw::unavailable(shard)),
            };
            let Err(error) = outcome else { return };
            if !std::mem::replace(&mut has_warned, true) {
                let (shard, error) = (shard.name(), describe(&error));
                tracing::warn!(shard, error, "cannot yet give idle counters their longer window");
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Whether another node is sweeping the shard. The claim names its node, because one whose reply
    /// was lost may have been made all the same.
    async fn is_claimed(&self, shard: &Shard, connection: &mut MultiplexedConnection) -> bool {
        let is_here = |slot: &u16| self.router.owner(*slot).address() == shard.address();
        let slot = (0..key::SLOTS).find(is_here).unwrap_or_default();
        // With its tag it is longer than any counter's key, so the scan does not prolong it.
        let key = self.router.names.shared_in(slot, &format!("prolong:{}", self.seconds));
        let mut claim = redis::cmd("SET");
        claim.arg((key, self.node_id, "NX", "GET", "EX", CLAIM_SECONDS));
        // A full server refuses the claim, but not an expiry.
        let holder = within(PATIENCE, claim.query_async::<Option<u64>>(connection)).await;
        matches!(holder, Ok(Some(holder)) if holder != self.node_id)
    }

    async fn sweep(&self, shard: &Shard, mut connection: MultiplexedConnection) -> RedisResult<()> {
        if self.is_claimed(shard, &mut connection).await {
            return Ok(());
        }
        let (pattern, mut cursor) = (self.router.names.counter_pattern(), 0_u64);
        loop {
            let began = Instant::now();
            cursor = within(PATIENCE, self.step(&mut connection, &pattern, cursor)).await?;
            if cursor == 0 {
                return Ok(());
            }
            // Decisions get at least half of the server's time.
            sleep(began.elapsed()).await;
        }
    }

    /// Prolongs the counters at `cursor`, and returns the next.
    async fn step(
        &self,
        connection: &mut MultiplexedConnection,
        pattern: &str,
        cursor: u64,
    ) -> RedisResult<u64> {
        let mut scan = redis::cmd("SCAN");
        scan.arg((cursor, "MATCH", pattern, "COUNT", KEYS_PER_STEP, "TYPE", "string"));
        let (next, keys): (u64, Vec<Vec<u8>>) = scan.query_async(connection).await?;
        if keys.is_empty() {
            return Ok(next);
        }
        let mut extend = redis::pipe();
        for key in &keys {
            extend.cmd("EXPIRE").arg((key, self.seconds, "GT"));
        }
        let replies: Vec<RedisResult<bool>> =
            extend.ignore_errors().query_async(connection).await?;
        // A key that has just moved to another shard is no reason to stop.
        let mut errors = replies.into_iter().filter_map(Result::err);
        errors.find(|error| error.redirect_node().is_none()).map_or(Ok(next), Err)
    }
}
