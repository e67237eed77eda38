//! Faults with Redis that other limiters have shipped.

use serde_json::json;
use tidegate_testkit::redis::{Cluster, Redis};
use tidegate_testkit::{Tidegate, eventually};

use crate::{BINARY, check, file, node, statuses};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_request_refused_on_one_shard_costs_nothing_on_another() {
    let cluster = Cluster::start(3);
    let node = node(
        &cluster.url(),
        "{ name: per-key, key: api_key, limit: 5/day }, { name: per-user, key: user, limit: 3/day }",
    );
    // Enough pairs that some share a shard and some do not.
    for pair in 0..12 {
        let (key, user) = (format!("key-{pair}"), format!("user-{pair}"));
        let request = json!({ "attributes": { "api_key": key, "user": user } });
        assert_eq!(statuses(&node, &request).await, [200, 200, 200, 429]);
        let look = json!({ "rule": "per-key", "client": key, "cost": 0 });
        assert_eq!(check(&node, &look).await.json()["remaining"], 2);
    }
    for member in &cluster.members {
        assert!(!member.run::<String>("INFO errorstats").contains("CROSSSLOT"));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn each_mode_decides_an_outage_and_none_invents_figures() {
    let redis = Redis::start();
    let rules = ["local", "share", "allow", "deny"]
        .map(|mode| format!("{{ name: {mode}, key: user, limit: 4/day, on_store_error: {mode} }}"));
    let node = Tidegate::start(BINARY, &file(&redis.url(), "300ms", &rules.join(",")));
    let ask = |rule: &str, cost: u64| json!({ "rule": rule, "client": "ann", "cost": cost });
    eventually("the store", async || check(&node, &ask("deny", 0)).await.status == 200).await;
    assert_eq!(statuses(&node, &ask("local", 1)).await, [200; 2]);

    redis.freeze();
    for (rule, status) in [("deny", 503), ("allow", 200)] {
        let reply = check(&node, &ask(rule, 1)).await;
        assert_eq!((reply.status, reply.header("x-ratelimit-remaining")), (status, None));
        assert!(reply.json()["remaining"].is_null(), "{reply:?}");
    }
    assert_eq!(statuses(&node, &ask("allow", 1)).await, [200; 5]);
    assert_eq!(statuses(&node, &ask("local", 1)).await, [200, 200, 429], "from what it last knew");
    assert_eq!(statuses(&node, &ask("share", 1)).await, [200, 200, 200, 200, 429]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_refusal_is_no_store_error() {
    let redis = Redis::start();
    let node = node(&redis.url(), "{ name: api, key: user, limit: 2/day, on_store_error: allow }");
    let question = json!({ "rule": "api", "client": "ann" });
    assert_eq!(statuses(&node, &question).await, [200, 200, 429, 429]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_key_takes_its_lifetime_from_the_rule_in_force_and_hides_its_client() {
    let redis = Redis::start();
    let rule = |rate: &str| format!("{{ name: api, key: user, limit: {rate} }}");
    let node = node(&redis.url(), &rule("1/day"));
    let question = json!({ "rule": "api", "client": "{ann}" });
    let longest_ttl = || {
        let keys: Vec<String> = redis.run("KEYS *");
        assert!(keys.iter().all(|key| !key.contains("ann}")), "{keys:?}");
        let counters = keys.iter().filter(|key| !key.starts_with("tg1:"));
        counters.map(|key| redis.run::<i64>(&format!("TTL {key}"))).max().unwrap()
    };
    assert_eq!(statuses(&node, &question).await, [200, 429]);
    assert!((86_000..=86_400).contains(&longest_ttl()));

    node.rewrite(&file(&redis.url(), "10s", &rule("1/second")));
    eventually("the new window", async || check(&node, &question).await.status == 200).await;
    assert!(longest_ttl() <= 10, "only the probe's key lasts over a second");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn idle_counters_outlast_their_old_window_once_it_has_grown() {
    let (single, cluster) = (Redis::start(), Cluster::start(2));
    single.run::<()>("SET tg:another-application:session 1 EX 100");
    for (url, servers) in
        [(single.url(), std::slice::from_ref(&single)), (cluster.url(), &cluster.members)]
    {
        let rule = |rate: &str| format!("{{ name: api, key: user, limit: {rate} }}");
        let node = node(&url, &rule("3/5m"));
        let spend = |client| json!({ "rule": "api", "client": format!("{client}"), "cost": 3 });
        for client in 0..20 {
            assert_eq!(check(&node, &spend(client)).await.status, 200);
        }
        node.rewrite(&file(&url, "10s", &rule("3/hour")));
        let prolonged = |server: &Redis| {
            let keys: Vec<String> = server.run("KEYS *");
            keys.iter().filter(|key| server.run::<i64>(&format!("TTL {key}")) > 3000).count()
        };
        eventually("longer lives", async || servers.iter().map(prolonged).sum::<usize>() >= 20)
            .await;
    }
    assert!(single.run::<i64>("TTL tg:another-application:session") <= 100);
}
