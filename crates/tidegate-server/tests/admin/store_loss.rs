use serde_json::json;
use tidegate_testkit::redis::Redis;
use tidegate_testkit::{FaultProxy, eventually};

use crate::fleet::file;
use crate::support::{Node, RULES, api_limit, join};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_store_that_went_back_in_time_is_noticed_even_after_newer_writes() {
    let redis = Redis::start();
    let link = FaultProxy::start(redis.address());
    let witness = join(&format!("redis://{}", link.address()), RULES).await;
    let copy = |from: &str, to: &str| {
        for part in ["entries", "order", "marks"] {
            redis.run::<()>(&format!(
                "COPY {from}:{{control}}:{part} {to}:{{control}}:{part} REPLACE"
            ));
        }
    };
    witness.set_record("gone", json!({"tier": "pro"})).await;
    copy("tg1", "replica");
    witness.delete_record("gone").await;

    // As after a failover to a replica that had missed the deletion.
    link.cut();
    copy("replica", "tg1");
    let other = join(&redis.url(), RULES).await;
    for key in ["k1", "k2"] {
        other.set_record(key, json!({"tier": "pro"})).await;
    }
    assert_eq!(other.limit_of("gone").await, 50);
    link.heal();
    eventually("the deletion", async || other.limit_of("gone").await == 3).await;
    eventually("the newer records", async || witness.limit_of("k1").await == 50).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_redis_that_restarts_empty_is_refilled_and_deleted_records_stay_deleted() {
    let mut redis = Redis::start();
    let (mut stale, mut fresh) =
        (join(&redis.url(), &file()).await, join(&redis.url(), &file()).await);
    stale.set_record("kept", json!({"limits": {"api": "70/30d"}})).await;
    stale.set_record("gone", json!({"limits": {"api": "80/30d"}})).await;
    stale.kill();
    fresh.delete_record("gone").await;
    assert_eq!(fresh.publish(0, &api_limit(10)).await.status, 200);
    fresh.kill();

    // Everything restarts, and the node that missed the deletion comes back last.
    redis.restart();
    fresh.restart();
    stale.restart();
    let newcomer = join(&redis.url(), &file()).await;
    for node in [&stale, &fresh, &newcomer] {
        let limits = async || [node.limit_of("kept").await, node.limit_of("gone").await];
        eventually("the state before the crash", async || limits().await == [70, 10]).await;
    }

    // Running nodes refill it from memory.
    redis.restart();
    let entries = || redis.run::<u32>("HLEN tg1:{control}:entries");
    eventually("a refilled store", async || entries() == 4).await;
    let newcomer = join(&redis.url(), &file()).await;
    assert_eq!([newcomer.limit_of("kept").await, newcomer.limit_of("gone").await], [70, 10]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_store_that_loses_part_of_the_log_is_mended() {
    let redis = Redis::start();
    let node = join(&redis.url(), RULES).await;
    let rows: String = (0..600).map(|number| format!("secret{number},pro\n")).collect();
    node.ok("POST", "/v1/clients?attribute=header.x-api-key", format!("value,tier\n{rows}")).await;
    let log = || redis.run::<Vec<String>>("HGETALL tg1:{control}:entries");
    assert!(!log().concat().contains("secret"));
    for part in ["entries", "order", "marks"] {
        redis.run::<()>(&format!("DEL tg1:{{control}}:{part}"));
        let whole = || redis.run::<u32>("EXISTS tg1:{control}:order tg1:{control}:marks") == 2;
        eventually("a whole log", async || whole() && log().len() == 1_200).await;
    }
    assert_eq!(
        join(&redis.url(), RULES).await.metric("tidegate_client_records").await,
        Some(600.0)
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn without_its_store_a_node_is_ready_keeps_its_records_and_refuses_changes() {
    let redis = Redis::start();
    let link = FaultProxy::start(redis.address());
    let mut node = join(&format!("redis://{}", link.address()), RULES).await;
    node.set_record("k1", json!({"limits": {"api": "1/30d"}})).await;
    link.cut();
    node.restart();
    assert_eq!(node.call("GET", "/readyz", "").await.status, 200);
    assert_eq!([node.request("k1").await, node.request("k1").await], [200, 429]);
    node.refuses(("PUT", "/v1/clients/user/sam"), "{}", 503, "store").await;
    node.refuses(("GET", "/v1/usage?rule=api&client=k1"), "", 503, "store").await;
    node.refuses(("DELETE", "/v1/usage?client=k1"), "", 503, "store").await;
    link.heal();
    node.connected().await;
    node.refuses(("GET", "/v1/clients/user/sam"), "", 404, "no such record").await;
}
