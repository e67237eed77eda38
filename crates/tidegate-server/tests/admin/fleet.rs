use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tidegate_testkit::redis::{Cluster, Redis, Sentinel};
use tidegate_testkit::{Tidegate, eventually};

use crate::support::{Node, RULES, api_limit, assert_within_a_second, column, join, time_until};

pub(crate) fn file() -> String {
    format!("rules_from: store{RULES}")
}

/// Makes each kind of change on `from`, and times it until decisions on `to` follow it.
pub(crate) async fn spread_each_change(from: &Tidegate, to: &Tidegate) -> Vec<Duration> {
    let mut waits = Vec::new();
    from.set_record("k1", json!({"tier": "pro"})).await;
    waits.push(time_until("a record", async || to.limit_of("k1").await == 50).await);
    from.delete_record("k1").await;
    waits.push(time_until("a deletion", async || to.limit_of("k1").await == 3).await);

    let look = json!({"attributes": {"user": "sam", "ip": "192.0.2.9"}});
    let sam = async || to.check(look.clone()).await.status;
    from.ok("PUT", "/v1/rules/api/switch", json!({"state": "disabled", "for": "1h"})).await;
    let is_off = async || to.metric(r#"tidegate_rule_enforced{rule="api"}"#).await == Some(0.0);
    waits.push(time_until("a switch", is_off).await);
    from.ok("PUT", "/v1/rules/yearly/switch", json!({"state": "disabled", "for": "1h"})).await;
    from.ok("POST", "/v1/bans", json!({"attribute": "user", "value": "sam", "for": "1h"})).await;
    waits.push(time_until("a ban", async || sam().await == 429).await);
    from.ok("DELETE", "/v1/bans?client=sam", "").await;
    waits.push(time_until("a lifted ban", async || sam().await == 200).await);

    from.ok("DELETE", "/v1/rules/api/switch", "").await;
    assert_eq!(from.publish(0, &api_limit(10)).await.status, 200);
    waits.push(time_until("published rules", async || to.limit_of("k1").await == 10).await);
    waits
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn changes_are_pushed_to_every_node() {
    let redis = Redis::start();
    let (a, b) = (join(&redis.url(), &file()).await, join(&redis.url(), &file()).await);
    let listeners = || redis.run::<(String, u32)>("PUBSUB NUMSUB tg1:{control}:news").1;
    eventually("both nodes to listen", async || listeners() == 2).await;
    assert_within_a_second(spread_each_change(&a, &b).await);
    assert!(redis.info::<String>("cmdstat_publish").contains("rejected_calls=0"));
    let versions = async || column(&a.get("/v1/rules").await["nodes"], "version");
    eventually("each node's version", async || versions().await == json!([1, 1])).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn changes_are_polled_when_no_push_arrives() {
    let redis = Redis::start();
    redis.run::<()>("ACL SETUSER default resetchannels");
    let (a, b) = (join(&redis.url(), &file()).await, join(&redis.url(), &file()).await);
    assert_within_a_second(spread_each_change(&a, &b).await);
    assert_eq!(redis.run::<Vec<String>>("PUBSUB CHANNELS"), [""; 0]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn changes_spread_through_a_cluster() {
    let cluster = Cluster::start(3);
    let (a, b) = (join(&cluster.url(), &file()).await, join(&cluster.url(), &file()).await);
    assert_within_a_second(spread_each_change(&a, &b).await);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn changes_spread_after_a_sentinel_failover() {
    let sentinel = Sentinel::start();
    let (a, b) = (join(&sentinel.url(), &file()).await, join(&sentinel.url(), &file()).await);
    a.set_record("kept", json!({"limits": {"api": "70/30d"}})).await;
    let primaries = || sentinel.servers.each_ref().map(|it| it.info::<String>("role") == "master");
    let [first, second] = primaries();
    sentinel.fail_over();
    eventually("the old primary to step down", async || primaries() == [second, first]).await;
    let put = async || a.call("PUT", "/v1/clients/user/sam", "{}").await.status;
    eventually("a write to the new one", async || put().await == 200).await;
    b.connected().await;
    assert_within_a_second(spread_each_change(&a, &b).await);
    assert_eq!(join(&sentinel.url(), &file()).await.limit_of("kept").await, 70);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_client_banned_by_one_node_is_unblocked_through_another() {
    let redis = Redis::start();
    let rules = "rules: [{ name: api, key: header.x-api-key, limit: 1/30d, ban: { after: 2/30d, for: 1h } }]";
    let (a, b) = (join(&redis.url(), rules).await, join(&redis.url(), rules).await);
    eventually("the ban to reach the other node", async || {
        a.request("k1").await;
        b.metric("tidegate_bans").await == Some(1.0)
    })
    .await;
    assert_eq!(b.ok("DELETE", "/v1/usage?client=k1", "").await["bans_lifted"], 1);
    eventually("the ban to lift", async || a.metric("tidegate_bans").await == Some(0.0)).await;
    assert_eq!(a.request("k1").await, 200);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn of_two_publishers_one_wins_and_the_other_is_told() {
    let redis = Redis::start();
    let nodes = [join(&redis.url(), &file()).await, join(&redis.url(), &file()).await];
    for base in 0..10 {
        let publish = async |at: usize| nodes[at].publish(base, &api_limit(10 + at as u64)).await;
        let replies = join_all([0, 1].map(publish)).await;
        let winner = replies.iter().position(|reply| reply.status == 200).expect("a winner");
        assert_eq!(replies[1 - winner].status, 409, "{replies:?}");
        assert_eq!(nodes[1 - winner].limit_of("k1").await, 10 + winner);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn bans_that_have_ended_leave_the_store() {
    let redis = Redis::start();
    let node = join(&redis.url(), RULES).await;
    node.ok("POST", "/v1/bans", json!({"attribute": "user", "value": "sam", "for": "100ms"})).await;
    eventually("an empty log", async || !redis.run::<bool>("EXISTS tg1:{control}:entries")).await;
}
