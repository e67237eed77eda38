//! Many calls in one round trip, with the answers that they would have had alone.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tidegate::Algorithm;
use tidegate::store::Remote;
use tidegate_core::Meter;
use tidegate_core::meter::Semaphore;
use tidegate_core::op::{Action, Op, Take};
use tidegate_testkit::redis::Redis;

use crate::store::{Store, client};

const HOUR: u64 = 3_600_000_000;

pub(crate) fn one_of_each_meter() -> Vec<Op> {
    let others =
        [Meter::Semaphore(Semaphore { limit: 5, lifetime: HOUR }), Meter::Once { lifetime: HOUR }];
    let meters = Algorithm::ALL.map(|algorithm| algorithm.meter(5, HOUR, None));
    let take = |(meter, number)| Op::new(client(number), meter, Action::Take(Take::of(1)));
    meters.into_iter().chain(others).zip(0..).map(take).collect()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn calls_that_wait_together_share_a_round_trip_and_keep_their_order() {
    let redis = Redis::start();
    let store = Store::at(&redis.url()).await;
    let answers = try_join_all((0..200).map(|call| store.charge(client(call % 2)))).await;
    assert_eq!(answers.unwrap(), (0..200).map(|call| call / 2 + 1).collect::<Vec<_>>());
    assert_eq!((store.health().round_trips, store.health().operations), (1, 200));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn threads_with_and_without_a_runtime_lose_no_charge() {
    let redis = Redis::start();
    let store = Arc::new(Store::at(&redis.url()).await);
    let workers = [(); 3].map(|()| {
        let store = Arc::clone(&store);
        std::thread::spawn(move || {
            let before_any_runtime = store.charge(client(1));
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                before_any_runtime.await.unwrap();
                for _ in 0..100 {
                    try_join_all((0..10).map(|_| store.charge(client(1)))).await.unwrap();
                }
            });
        })
    });
    workers.into_iter().for_each(|worker| worker.join().unwrap());
    assert_eq!(store.used(client(1)).await, 3003);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn every_key_expires() {
    let redis = Redis::start();
    let store = Store::at(&redis.url()).await;
    let ops = one_of_each_meter();
    store.call(&ops).await.unwrap();
    let keys: Vec<String> = redis.run("KEYS *");
    assert!(keys.len() > ops.len(), "{keys:?}");
    for key in keys {
        let millis: i64 = redis.run(&format!("PTTL {key}"));
        let lifetime = Duration::from_millis(millis.try_into().expect("an expiry"));
        assert!(lifetime <= Duration::from_micros(2 * HOUR), "{key}: {lifetime:?}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_flushed_script_is_sent_again_and_charges_once() {
    let redis = Redis::start();
    let store = Store::at(&redis.url()).await;
    for used in 1..=5 {
        redis.run::<()>("SCRIPT FLUSH");
        assert_eq!(store.charge(client(1)).await, Ok(used));
    }
}
