//! Following the primary that sentinels name.

use serde_json::json;
use tidegate::store::Remote;
use tidegate_testkit::redis::{Redis, Sentinel};
use tidegate_testkit::{eventually, repository};

use crate::store::{Store, client};

async fn until_served_by(store: &Store, server: &Redis) {
    eventually("the new primary", async || {
        let health = store.health();
        health.is_up() && health.shards[0].address == server.address().to_string()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn counting_follows_a_planned_failover_although_a_sentinel_is_dead() {
    let mut group = Sentinel::start();
    let store = Store::at(&group.url()).await;
    assert_eq!(store.charge(client(1)).await, Ok(1));
    let primary = &group.servers[0];
    let offset: u64 = primary.info("master_repl_offset");
    eventually("replication", async || {
        group.servers[1].info::<u64>("master_repl_offset") >= offset
    })
    .await;

    group.sentinels[1].kill();
    group.fail_over();
    until_served_by(&store, &group.servers[1]).await;
    assert_eq!(store.used(client(1)).await, 1);
    assert_eq!(store.charge(client(1)).await, Ok(2));

    let misnamed = Store::connecting(json!(group.url().replace("/main", "/other")));
    eventually("the reason", async || {
        misnamed.until_down().await.contains("no primary of that name")
    })
    .await;

    group.sentinels.iter_mut().for_each(Redis::kill);
    assert_eq!(store.charge(client(1)).await, Ok(3), "a known primary needs no sentinel");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_frozen_primary_is_left_for_its_replica() {
    let group = Sentinel::start();
    let store = Store::with(json!({ "url": group.url(), "timeout": "300ms" })).await;
    group.servers[0].freeze();
    until_served_by(&store, &group.servers[1]).await;
    assert_eq!(store.used(client(1)).await, 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_documented_user_may_ask_the_sentinels() {
    let manual = std::fs::read_to_string(repository().join("docs/redis.md")).unwrap();
    let acl = manual.lines().rfind(|line| line.starts_with("ACL SETUSER")).unwrap();
    let group = Sentinel::start();
    group.sentinels.iter().for_each(|sentinel| sentinel.run::<()>(acl));
    let store = Store::with(json!({
        "url": group.url(), "timeout": "10s",
        "sentinel_username": "tidegate", "sentinel_password": "PASSWORD",
    }))
    .await;
    assert_eq!(store.charge(client(1)).await, Ok(1));
}
