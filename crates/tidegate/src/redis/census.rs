//! Counting the nodes that share a store, so that each knows its share of a limit in an outage.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::router::Router;
use super::{Script, raw};

const HEARTBEAT: Duration = Duration::from_millis(500);

/// How long a silent node still counts, in milliseconds.
const GRACE: u32 = 3000;

/// A store that comes back empty knows only the nodes that have found it again. They all have
/// within two seconds, so the count is the largest of this many heartbeats.
const MEMORY: usize = 5;

static ROLL_CALL: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local time = redis.call('TIME')
        local now = time[1] * 1000 + math.floor(time[2] / 1000)
        redis.call('ZADD', KEYS[1], string.format('%d', now), ARGV[1])
        redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', string.format('%d', now - ARGV[2]))
        redis.call('PEXPIRE', KEYS[1], ARGV[2])
        return redis.call('ZCARD', KEYS[1])",
    )
});

/// Announces this node and updates `nodes`, for as long as it is polled.
pub(super) async fn attend(router: Arc<Router>, node_id: u64, nodes: Arc<AtomicU32>) {
    let key = router.names.shared("nodes");
    let mut request = ROLL_CALL.call(1, 3, key.len());
    request.command.arg(&key).arg(node_id).arg(GRACE);
    let mut counts = [1; MEMORY];
    loop {
        if let Ok(count) = raw::query(&router, &key, &request).await {
            counts.rotate_right(1);
            counts[0] = count;
            nodes.store(counts.into_iter().fold(1, u32::max), Relaxed);
        }
        tokio::time::sleep(HEARTBEAT).await;
    }
}
