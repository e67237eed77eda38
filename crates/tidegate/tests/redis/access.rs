//! Getting in: passwords, users, TLS, sockets, databases and prefixes.

use std::fs;
use std::time::Duration;

use serde_json::json;
use tidegate::redis::{RedisStore, Script};
use tidegate::store::{Remote, StoreError};
use tidegate_testkit::redis::Redis;
use tidegate_testkit::{Certificates, PATIENCE, eventually, free_port, repository};
use tokio::time::timeout;

use crate::store::{Store, client, config};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_password_gets_in_and_a_wrong_one_is_named_but_not_shown() {
    let redis = Redis::start_with(&[("requirepass", "p@ss/word")]);
    let url = |login: &str| format!("redis://{login}{}", redis.address());
    assert_eq!(Store::at(&url(":p@ss/word@")).await.charge(client(1)).await, Ok(1));

    for (login, cause) in [(":hunter2@", "WRONGPASS"), ("", "NOAUTH")] {
        let store = Store::connecting(json!(url(login)));
        let reason = store.until_down().await;
        assert!(reason.contains(cause) && !reason.contains("hunter2"), "{reason}");
        assert_eq!(store.charge(client(1)).await, Err(StoreError::NotRun));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_documented_user_may_do_all_that_counting_takes() {
    let manual = fs::read_to_string(repository().join("docs/redis.md")).unwrap();
    let acl = manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    let redis = Redis::start();
    redis.run::<()>(acl);
    let store = Store::with(json!({
        "url": format!("{}/1", redis.url()), "timeout": "10s",
        "username": "tidegate", "password": "PASSWORD",
    }))
    .await;
    for _ in 0..2 {
        store.call(&crate::batching::one_of_each_meter()).await.unwrap();
    }
    let mut messages = store.subscribe("tg1:news");
    timeout(PATIENCE, messages.changed()).await.unwrap().unwrap();
    assert_eq!(redis.run::<Vec<redis::Value>>("ACL LOG"), []);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn tls_checks_the_server_and_presents_a_client_certificate() {
    let (ours, foreign, port) = (Certificates::generate(), Certificates::generate(), free_port());
    let [ca, cert, key] = [&ours.ca, &ours.cert, &ours.key].map(|path| path.to_str().unwrap());
    let _redis = Redis::start_with(&[
        ("tls-port", &port.to_string()),
        ("tls-ca-cert-file", ca),
        ("tls-cert-file", cert),
        ("tls-key-file", key),
    ]);
    let url = format!("rediss://127.0.0.1:{port}");
    let settings = |tls| json!({ "url": url, "timeout": "10s", "tls": tls });

    let store = Store::with(settings(json!({ "ca": ca, "cert": cert, "key": key }))).await;
    assert_eq!(store.charge(client(1)).await, Ok(1));

    let stranger =
        Store::connecting(settings(json!({ "ca": foreign.ca, "cert": cert, "key": key })));
    let reason = stranger.until_down().await;
    assert!(reason.contains("certificate"), "{reason}");
    let anonymous = Store::connecting(settings(json!({ "ca": ca })));
    anonymous.until_down().await;
    assert!(anonymous.charge(client(1)).await.is_err());
}

#[tokio::test]
async fn unusable_tls_files_are_refused_at_the_start() {
    let (files, directory) = (Certificates::generate(), tempfile::tempdir().unwrap());
    let saved = |name: &str, text: String| {
        let path = directory.path().join(name);
        fs::write(&path, text).unwrap();
        path
    };
    let url = format!("rediss://127.0.0.1:{}", free_port());
    let connect = |tls| RedisStore::connect(&config(json!({ "url": url, "tls": tls })), 1);

    let pem = fs::read_to_string(&files.ca).unwrap();
    let from_notepad = saved("notepad.pem", format!("\u{feff}{}", pem.replace('\n', "\r\n")));
    assert!(connect(json!({ "ca": from_notepad })).is_ok());
    for (tls, cause) in [
        (json!({ "ca": directory.path().join("absent.pem") }), "absent.pem"),
        (json!({ "ca": saved("empty.pem", String::new()) }), "empty.pem is not a PEM file"),
        (json!({ "cert": files.cert, "key": files.ca }), "key"),
    ] {
        let message = connect(tls).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn sockets_databases_and_prefixes_lead_where_they_say() {
    let directory = tempfile::tempdir().unwrap();
    let socket = directory.path().join("redis.sock").display().to_string();
    let redis = Redis::start_with(&[("unixsocket", &socket)]);
    for (url, prefix, used) in [
        (redis.url(), "tg", 1),
        (format!("redis+unix://{socket}"), "tg", 2),
        (format!("redis+unix://{socket}?db=3"), "tg", 1),
        (format!("{}/3", redis.url()), "tg", 2),
        (redis.url(), "other:", 1),
    ] {
        let store = Store::with(json!({ "url": url, "prefix": prefix, "timeout": "10s" })).await;
        assert_eq!(store.charge(client(1)).await, Ok(used), "{url} {prefix}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_store_that_can_evict_is_reported() {
    for (maxmemory, policy, can_evict) in
        [("64mb", "volatile-lru", true), ("64mb", "noeviction", false), ("0", "allkeys-lru", false)]
    {
        let redis = Redis::start_with(&[("maxmemory", maxmemory), ("maxmemory-policy", policy)]);
        assert_eq!(Store::at(&redis.url()).await.health().can_evict, can_evict, "{policy}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn nodes_are_counted_as_they_come_and_go() {
    let mut redis = Redis::start();
    let first = Store::at(&redis.url()).await;
    let others = [Store::at(&redis.url()).await, Store::at(&redis.url()).await];
    eventually("three nodes", async || first.nodes() == 3).await;

    redis.kill();
    first.until_down().await;
    assert_eq!(first.nodes(), 3, "the last known number stands");

    drop(others);
    redis.restart();
    eventually("one node", async || first.nodes() == 1).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn dropping_a_store_closes_its_connections() {
    let redis = Redis::start();
    let store = Store::at(&redis.url()).await;
    store.subscribe("news").changed().await.unwrap();
    store.charge(client(1)).await.unwrap();
    drop(store);
    eventually("only the asker", async || redis.info::<u32>("connected_clients") == 1).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn scripts_and_subscriptions_outlast_a_restart() {
    static PUBLISH: std::sync::LazyLock<Script> =
        std::sync::LazyLock::new(|| Script::new("return redis.call('PUBLISH', ARGV[1], '')"));
    let mut redis = Redis::start();
    let store = Store::at(&redis.url()).await;
    let mut news = store.subscribe("news");
    for _ in 0..2 {
        timeout(PATIENCE, news.changed()).await.expect("a nudge on subscribing").unwrap();
        eventually("a listener", async || store.eval(&PUBLISH, &["key"], "news").await == Ok(1))
            .await;
        timeout(Duration::from_secs(10), news.changed()).await.expect("the message").unwrap();
        redis.restart();
    }
}
