//! The control log in Redis.

use std::sync::LazyLock;

use tidegate_core::Timestamp;
use tokio::sync::watch;

use super::log::{Cursor, Exchange, Exchanged, LogResult, LogStore};
use crate::redis::{RedisStore, Script};

static EXCHANGE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("exchange.lua")));
static ROLL: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("roll.lua")));

/// The format version, then a hash tag that keeps the whole log on one shard.
fn key(store: &RedisStore, part: &str) -> String {
    format!("{}1:{{control}}:{part}", store.prefix())
}

/// The store's clock, its mark, the position reached, whether it refused, and the entries.
type Page = (u64, String, u64, bool, Vec<(String, String)>);

impl LogStore for RedisStore {
    fn exchange<'a>(&'a self, request: &'a Exchange<'a>) -> LogResult<'a, Exchanged> {
        Box::pin(async move {
            let Exchange { cursor, page, writes, unless_after } = *request;
            let keys = ["entries", "order", "expiry", "marks"].map(|part| key(self, part));
            let guard = unless_after.map_or(String::new(), |stamp| stamp.as_micros().to_string());
            let arguments = (key(self, "news"), &cursor.mark, cursor.position, page, guard, writes);
            let reply = self.eval(&EXCHANGE, &keys.each_ref().map(String::as_str), arguments).await;
            let page: Option<Page> = reply.map_err(|error| error.to_string())?;
            Ok(page.map_or(Exchanged::Lost, |(now, mark, position, refused, entries)| {
                let (now, cursor) = (Timestamp::from_micros(now), Cursor { mark, position });
                Exchanged::Read { now, entries, cursor, refused }
            }))
        })
    }

    fn nudges(&self) -> watch::Receiver<()> {
        self.subscribe(&key(self, "news"))
    }

    fn announce<'a>(&'a self, node: &'a str, status: Option<&'a str>) -> LogResult<'a, ()> {
        Box::pin(async move {
            let reply = self.eval(&ROLL, &[&key(self, "nodes")], (node, status)).await;
            reply.map_err(|error| error.to_string())
        })
    }

    fn statuses(&self) -> LogResult<'_, Vec<String>> {
        Box::pin(async move {
            let reply = self.eval(&ROLL, &[&key(self, "nodes")], None::<&str>).await;
            reply.map_err(|error| error.to_string())
        })
    }
}
