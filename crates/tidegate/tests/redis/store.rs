//! A store, asked directly.

use std::ops::Deref;
use std::sync::Arc;

use serde_json::{Value, json};
use tidegate::redis::RedisStore;
use tidegate::settings::store::StoreConfig;
use tidegate::store::{Answer, Call, Remote, StoreError};
use tidegate::{Algorithm, CounterId, Digester};
use tidegate_core::RuleId;
use tidegate_core::op::{Action, Op, Take};
use tidegate_testkit::eventually;
use tokio::sync::oneshot;

/// So long that nothing comes back during a test.
const YEAR: u64 = 365 * 86_400 * 1_000_000;

pub(crate) struct Store(Arc<RedisStore>);

impl Store {
    /// Connects with a timeout that a busy machine does not run into, and waits for an answer.
    pub(crate) async fn at(url: &str) -> Self {
        Self::with(json!({ "url": url, "timeout": "10s" })).await
    }

    pub(crate) async fn with(settings: Value) -> Self {
        let store = Self::connecting(settings);
        store.until_up().await;
        store
    }

    pub(crate) fn connecting(settings: Value) -> Self {
        Self(RedisStore::connect(&config(settings), fastrand::u64(..)).unwrap())
    }

    pub(crate) async fn until_up(&self) {
        eventually("the store to be up", async || self.health().is_up()).await;
    }

    /// Waits until a shard's breaker has opened, and returns the reason.
    pub(crate) async fn until_down(&self) -> String {
        let reason = || self.health().shards.into_iter().find_map(|shard| shard.error);
        let mut found = None;
        eventually("a shard to be down", async || {
            found = reason();
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    /// Submits at once, whenever the answer is awaited.
    pub(crate) fn call(
        &self,
        ops: &[Op],
    ) -> impl Future<Output = Result<Answer, StoreError>> + use<> {
        let (sender, answer) = oneshot::channel();
        let done = Box::new(|result| drop(sender.send(result)));
        self.submit(Call { ops: ops.into(), within: None, done });
        async { answer.await.expect("every call is answered") }
    }

    /// Charges one unit, and returns how many are in use.
    pub(crate) fn charge(
        &self,
        id: CounterId,
    ) -> impl Future<Output = Result<u64, StoreError>> + use<> {
        let answer = self.call(&[take(id, 1)]);
        async { Ok(answer.await?.replies[0].counter.used) }
    }

    /// How many units are in use, as soon as the store will say.
    pub(crate) async fn used(&self, id: CounterId) -> u64 {
        let mut answer = Err(StoreError::NotRun);
        eventually("an answer", async || {
            answer = self.call(&[take(id, 0)]).await;
            answer.is_ok()
        })
        .await;
        answer.unwrap().replies[0].counter.used
    }
}

impl Deref for Store {
    type Target = RedisStore;

    fn deref(&self) -> &RedisStore {
        &self.0
    }
}

pub(crate) fn config(settings: Value) -> StoreConfig {
    serde_json::from_value(settings).unwrap()
}

/// The counter of a numbered client.
pub(crate) fn client(number: u32) -> CounterId {
    CounterId::new(RuleId::of(b"api"), Digester::stable(b"").digest(0, &number.to_le_bytes()))
}

/// A take from a bucket of 10,000.
pub(crate) fn take(id: CounterId, cost: u64) -> Op {
    let meter = Algorithm::TokenBucket.meter(1, YEAR, Some(10_000));
    Op::new(id, meter, Action::Take(Take::of(cost)))
}

/// One group of takes.
pub(crate) fn together(ids: [CounterId; 2]) -> [Op; 2] {
    [take(ids[0], 1), Op { joined: true, ..take(ids[1], 1) }]
}
