//! One server that fails in each of the ways it can.

use std::time::Duration;

use futures_util::FutureExt;
use serde_json::json;
use tidegate::store::{Call, Remote, StoreError};
use tidegate_testkit::redis::Redis;
use tidegate_testkit::{FaultProxy, eventually};
use tokio::sync::oneshot;

use crate::store::{Store, client, take};

async fn impatient(url: &str) -> Store {
    Store::with(json!({ "url": url, "timeout": "300ms" })).await
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_frozen_server_is_waited_for_three_times_and_then_not_at_all() {
    let redis = Redis::start();
    let store = impatient(&redis.url()).await;
    redis.freeze();
    let mut waits = 0;
    while store.is_available(client(1)) {
        assert!(store.charge(client(1)).await.is_err());
        waits += 1;
    }
    assert!(waits <= 3, "{waits}");
    assert_eq!(store.charge(client(1)).now_or_never(), Some(Err(StoreError::NotRun)));

    redis.thaw();
    assert!(store.used(client(1)).await <= waits);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_callers_own_deadline_fails_its_call_and_not_the_store() {
    let redis = Redis::start();
    let proxy = FaultProxy::start(redis.address());
    let store = Store::at(&format!("redis://{}", proxy.address())).await;
    proxy.delay(Duration::from_millis(100));
    for _ in 0..4 {
        let (sender, hurried) = oneshot::channel();
        store.submit(Call {
            ops: [take(client(1), 1)].into(),
            within: Some(Duration::from_millis(5)),
            done: Box::new(|result| drop(sender.send(result))),
        });
        let patient = store.charge(client(2));
        assert!(hurried.await.unwrap().is_err());
        assert!(patient.await.is_ok());
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_charge_whose_reply_is_lost_is_not_sent_again() {
    let redis = Redis::start();
    let proxy = FaultProxy::start(redis.address());
    let direct = Store::at(&redis.url()).await;
    let store = Store::at(&format!("redis://{}", proxy.address())).await;

    proxy.drop_replies();
    let charge = store.charge(client(1));
    eventually("the charge to run", async || direct.used(client(1)).await == 1).await;
    proxy.heal();
    assert_eq!(charge.await, Err(StoreError::ReplyLost));
    assert_eq!(store.used(client(1)).await, 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_is_absent_at_the_start_or_restarts_is_found() {
    let mut redis = Redis::start();
    redis.kill();
    let store = Store::connecting(json!({ "url": redis.url(), "timeout": "10s" }));
    for _ in 0..2 {
        store.until_down().await;
        redis.restart();
        store.until_up().await;
        assert_eq!(store.used(client(1)).await, 0);
        assert_eq!(store.charge(client(1)).await, Ok(1));
        redis.kill();
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_connection_that_the_server_closed_is_replaced() {
    let redis = Redis::start();
    let store = Store::at(&redis.url()).await;
    assert_eq!(store.charge(client(1)).await, Ok(1));
    redis.run::<()>("CLIENT KILL TYPE normal");
    assert_eq!(store.used(client(1)).await, 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_full_server_is_down_until_it_has_room() {
    let redis = Redis::start();
    let store = Store::at(&redis.url()).await;
    assert_eq!(store.charge(client(1)).await, Ok(1));
    redis.run::<()>("CONFIG SET maxmemory 1");
    assert_eq!(store.charge(client(1)).await, Err(StoreError::NotRun));
    assert!(store.until_down().await.contains("OOM"));

    redis.run::<()>("CONFIG SET maxmemory 0");
    assert_eq!(store.used(client(1)).await, 1);
}

/// A managed service moves its name to the new primary, and leaves the old one's sockets open.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_demoted_primary_is_dialled_again() {
    let (redis, successor) = (Redis::start(), Redis::start());
    let store = Store::at(&redis.url()).await;
    let connection = async || {
        let id = store.query::<u64>("", redis::cmd("CLIENT").arg("ID")).await;
        id.ok()
    };
    let before = connection().await.unwrap();

    redis.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", successor.port()));
    assert_eq!(store.charge(client(1)).await, Err(StoreError::NotRun));
    assert!(store.until_down().await.contains("READONLY"));

    redis.run::<()>("REPLICAOF NO ONE");
    assert_eq!(store.used(client(1)).await, 0);
    assert_ne!(connection().await, Some(before));
}

/// The name may move while the old server is loading, is full or has lost its replicas.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_refuses_writes_is_dialled_again() {
    for (setting, cause) in [("maxmemory", "OOM"), ("min-replicas-to-write", "NOREPLICAS")] {
        let redis = Redis::start();
        let store = Store::at(&redis.url()).await;
        let before: u64 = store.query("", redis::cmd("CLIENT").arg("ID")).await.unwrap();

        redis.run::<()>(&format!("CONFIG SET {setting} 1"));
        assert!(store.until_down().await.contains(cause));
        let is_closed =
            async || redis.run::<String>(&format!("CLIENT LIST ID {before}")).is_empty();
        eventually("the old connection to close", is_closed).await;

        redis.run::<()>(&format!("CONFIG SET {setting} 0"));
        assert_eq!(store.used(client(1)).await, 0);
    }
}
