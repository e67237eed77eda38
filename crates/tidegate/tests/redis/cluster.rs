//! Slots, redirects, resharding and failover.

use futures_util::future::{join_all, try_join_all};
use serde_json::json;
use tidegate::CounterId;
use tidegate::store::{Remote, StoreError};
use tidegate_core::RuleId;
use tidegate_testkit::eventually;
use tidegate_testkit::redis::{Cluster, Redis};

use crate::store::{Store, client, together};

const SLOTS: u32 = 16384;

fn slot(id: CounterId) -> u16 {
    (id.tag() % SLOTS) as u16
}

fn clients_in(slots: std::ops::Range<u16>) -> impl Iterator<Item = CounterId> {
    (0..).map(client).filter(move |&id| slots.contains(&slot(id)))
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn clients_spread_over_the_shards_in_few_calls_and_no_redirects() {
    let cluster = Cluster::start(3);
    let store = Store::at(&cluster.url()).await;
    for used in 1..=2 {
        let answers = try_join_all((0..600).map(|number| store.charge(client(number)))).await;
        assert_eq!(answers.unwrap(), [used; 600]);
    }
    assert_eq!(store.health().round_trips, 6);
    for member in &cluster.members {
        assert!((150..250).contains(&member.run::<u32>("DBSIZE")));
        assert!(!member.run::<String>("INFO errorstats").contains("MOVED"));
    }

    let tagged = json!({ "url": cluster.url(), "timeout": "10s", "hash_tags": true });
    let tagged = Store::with(tagged).await;
    let pairs = (0..50).map(|number| [client(number), client(number).sibling(RuleId::of(b"b"))]);
    for store in [&store, &tagged] {
        assert!(pairs.clone().all(|[a, b]| store.shard_of(a) == store.shard_of(b)));
        try_join_all(pairs.clone().map(|pair| store.call(&together(pair)))).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_single_endpoint_may_turn_out_to_be_sharded() {
    for shards in [1, 2] {
        let cluster = Cluster::start(shards);
        let store = Store::at(&cluster.members[0].url()).await;
        let pair = [client(1), client(2)];
        assert_eq!(store.call(&together(pair)).await, Err(StoreError::Regroup));
        assert_ne!(store.shard_of(pair[0]), store.shard_of(pair[1]));
        let answers = try_join_all((0..100).map(|number| store.charge(client(number)))).await;
        assert_eq!(answers.unwrap(), [1; 100]);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_slot_in_migration_serves_old_and_new_keys() {
    let cluster = Cluster::start(2);
    let store = Store::at(&cluster.url()).await;
    let [old, bystander] = [0..4000, 4000..8000].map(|slots| clients_in(slots).next().unwrap());
    let new = old.sibling(RuleId::of(b"b"));
    assert_eq!(store.charge(old).await, Ok(1));

    cluster.begin_move(slot(old), 0, 1);
    let charge_all = || try_join_all([bystander, old, new].map(|id| store.charge(id)));
    assert_eq!(charge_all().await, Ok(vec![1, 2, 1]));
    assert_eq!(store.call(&together([old, new])).await, Err(StoreError::Regroup));
    assert_ne!(store.shard_of(old), store.shard_of(new));

    cluster.finish_move(slot(old), 0, 1);
    assert_eq!(charge_all().await, Ok(vec![2, 3, 2]));
    eventually("one group again", async || store.shard_of(old) == store.shard_of(new)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn a_shard_is_added_and_removed_under_load_and_no_charge_is_lost_or_doubled() {
    let mut cluster = Cluster::start(2);
    let store = Store::at(&cluster.url()).await;
    let ids: Vec<_> = clients_in(0..20).take(30).chain((0..30).map(client)).collect();
    let resharding = std::thread::spawn(move || {
        let added = cluster.add_shard();
        cluster.move_slots(0..20, 0, added);
        cluster.move_slots(0..20, added, 1);
        cluster.members[added].kill();
        cluster
    });
    let mut rounds = 0;
    while !resharding.is_finished() {
        rounds += 1;
        let answers = join_all(ids.iter().map(|&id| store.charge(id))).await;
        assert_eq!(answers, [Ok(rounds); 60]);
    }
    let _cluster = resharding.join().unwrap();
    for id in ids {
        assert_eq!(store.used(id).await, rounds);
    }
    eventually("two shards", async || store.health().shards.len() == 2).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn healthy_shards_carry_on_while_another_fails_over() {
    let cluster = Cluster::with_replicas(3);
    let store = Store::with(json!({ "url": cluster.url(), "timeout": "500ms" })).await;
    let [struck, spared] = [0..5000, 6000..10_000].map(|slots| clients_in(slots).next().unwrap());
    let serves = |member: &Redis| {
        let mut shards = store.health().shards.into_iter();
        shards.any(|shard| shard.is_up && shard.address == member.address().to_string())
    };

    cluster.members[0].freeze();
    assert!(store.charge(struck).await.is_err());
    eventually("the replica", async || {
        assert!(store.is_available(spared));
        serves(&cluster.members[3])
    })
    .await;
    assert_eq!([store.used(struck).await, store.used(spared).await], [0, 0]);

    cluster.members[4].run::<()>("CLUSTER FAILOVER TAKEOVER");
    eventually("a planned failover", async || serves(&cluster.members[4])).await;
    assert!(!serves(&cluster.members[1]));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn primaries_that_announce_no_host_are_named_as_the_cause() {
    let cluster = Cluster::start(1);
    cluster.members[0].run::<()>("CONFIG SET cluster-preferred-endpoint-type hostname");
    let reason = Store::connecting(json!(cluster.url())).until_down().await;
    assert!(reason.contains("cluster-announce-hostname"), "{reason}");
}
