//! The scan that keeps counters for longer once a window has grown.

use std::time::Duration;

use serde_json::json;
use tidegate::store::Remote;
use tidegate_testkit::redis::{Cluster, Redis};
use tidegate_testkit::{FaultProxy, eventually};

use crate::store::{Store, client};

/// Twice as long as a counter lasts after one charge.
const TWO_YEARS: Duration = Duration::from_secs(2 * 365 * 86_400);

/// How many keys have been given [`TWO_YEARS`]. One may be the probe's.
fn prolonged(server: &Redis) -> usize {
    let is_prolonged =
        |key: &&String| server.run::<i64>(&format!("TTL {key}")) > TWO_YEARS.as_secs() as i64 - 600;
    server.run::<Vec<String>>("KEYS *").iter().filter(is_prolonged).count()
}

async fn with_counters(url: &str) -> Store {
    let store = Store::at(url).await;
    for number in 0..20 {
        store.charge(client(number)).await.unwrap();
    }
    store
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_scan_does_not_prolong_its_own_claim() {
    for (hash_tags, counter, seconds) in
        [(false, "tg0123456789ab", 60), (true, "tg012345678{9ab}", 3600)]
    {
        let redis = Redis::start();
        let settings = json!({ "url": redis.url(), "timeout": "10s", "hash_tags": hash_tags });
        let store = Store::with(settings).await;
        let ttl = |key: &str| redis.run::<i64>(&format!("TTL {key}"));
        redis.run::<()>(&format!("SET {counter} 1 EX 30"));
        store.prolong(Duration::from_secs(seconds));
        eventually("a longer life", async || ttl(counter) > 30).await;
        for claim in redis.run::<Vec<String>>("KEYS tg1:prolong:*") {
            assert!(ttl(&claim) <= 5, "{claim}");
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_shard_that_refuses_writes_is_scanned_again_and_holds_up_no_other() {
    let cluster = Cluster::start(2);
    let (struck, spared) = (&cluster.members[0], &cluster.members[1]);
    let store = with_counters(&cluster.url()).await;

    struck.run::<()>("CONFIG SET min-replicas-to-write 1");
    store.prolong(TWO_YEARS);
    eventually("the healthy shard", async || prolonged(spared) > 1).await;
    let was_tried = async || struck.run::<String>("INFO commandstats").contains("cmdstat_expire:");
    eventually("a refused attempt", was_tried).await;

    struck.run::<()>("CONFIG SET min-replicas-to-write 0");
    eventually("both shards", async || prolonged(struck) + prolonged(spared) >= 20).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_window_that_grows_while_the_store_is_unreachable_is_prolonged_after() {
    let redis = Redis::start();
    let proxy = FaultProxy::start(redis.address());
    let store = with_counters(&format!("redis://{}", proxy.address())).await;

    // The claim is made, and its reply lost.
    proxy.drop_replies();
    store.prolong(TWO_YEARS);
    store.until_down().await;
    proxy.heal();
    eventually("longer lives", async || prolonged(&redis) >= 20).await;
}
