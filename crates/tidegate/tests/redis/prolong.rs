//! The scan that keeps counters for longer once a window has grown.

use std::time::Duration;

use serde_json::json;
use tidegate::store::Remote;
use tidegate_testkit::eventually;
use tidegate_testkit::redis::Redis;

use crate::store::Store;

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
