//! Plain commands, scripts and subscriptions, for what a fleet shares besides its counters.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use redis::{Cmd, FromRedisValue, RedisError, RedisResult, ToRedisArgs, from_redis_value};
use tokio::sync::watch;
use tokio::time::sleep;

use super::dial::{PATIENCE, within};
use super::fault::Fault;
use super::router::Router;
use super::script::Request;
use super::shard::{Link, Shard};
use super::{RedisStore, Script, key};

/// No request waits for these calls, and some of them carry a great deal.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The pause before a call or a subscription is tried again.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// How often a subscription is checked for a connection that has silently gone.
const PING_INTERVAL: Duration = Duration::from_secs(5);

impl RedisStore {
    /// What every key of this store starts with.
    pub fn prefix(&self) -> &str {
        self.router.config.prefix.as_str()
    }

    /// Runs a command on the primary that has `routing_key`.
    ///
    /// It follows redirects, waits at most five seconds, and fails at once while the shard is down.
    /// A command that may have run is never sent again.
    pub async fn query<T: FromRedisValue>(
        &self,
        routing_key: &str,
        command: &Cmd,
    ) -> RedisResult<T> {
        query(&self.router, routing_key, &Request { command: command.clone(), script: None }).await
    }

    /// Runs a script as [`query`](Self::query) runs a command. Its keys must share a hash tag.
    pub async fn eval<T: FromRedisValue>(
        &self,
        script: &'static Script,
        keys: &[&str],
        arguments: impl ToRedisArgs,
    ) -> RedisResult<T> {
        let mut request = script.call(keys.len(), keys.len(), 0);
        request.command.arg(keys).arg(arguments);
        query(&self.router, keys.first().unwrap_or(&""), &request).await
    }

    /// A receiver that changes on each message to `channel`, and whenever some may have been missed.
    pub fn subscribe(&self, channel: &str) -> watch::Receiver<()> {
        let (nudge, receiver) = watch::channel(());
        let (router, channel) = (Arc::clone(&self.router), channel.to_owned());
        self.spawn(async move {
            tokio::select! {
                () = nudge.closed() => {}
                () = stay_subscribed(&router, &channel, &nudge) => {}
            }
        });
        receiver
    }
}

pub(super) async fn query<T: FromRedisValue>(
    router: &Arc<Router>,
    routing_key: &str,
    request: &Request,
) -> RedisResult<T> {
    let slot = key::slot(routing_key.as_bytes());
    let attempts = async {
        let mut asked: Option<Arc<Shard>> = None;
        let mut redirects = 0;
        loop {
            let asking = asked.is_some();
            let shard = asked.take().unwrap_or_else(|| router.owner(slot));
            let link = if shard.is_available() { shard.settled_link().await } else { Link::Down };
            match (link, shard.address()) {
                (Link::Up(mut connection), Some(address)) => {
                    let error = match request.send(&mut connection, asking).await {
                        Ok(reply) => return Ok(from_redis_value(reply)?),
                        Err(error) => error,
                    };
                    match Fault::of(&error, address) {
                        Fault::Moved(slot, to) => router.moved(slot, &to),
                        Fault::Ask(to) => asked = router.shard_at(&to),
                        Fault::Scattered => {}
                        _ => return Err(error),
                    }
                }
                (Link::Retired, _) => {}
                _ => return Err(unavailable(&shard)),
            }
            redirects += 1;
            if redirects > 2 {
                sleep(RETRY_PAUSE).await;
            }
        }
    };
    within(TIMEOUT, attempts).await
}

pub(super) fn unavailable(shard: &Shard) -> RedisError {
    let cause = shard.health().error.unwrap_or_else(|| "not connected".into());
    io::Error::new(io::ErrorKind::NotConnected, format!("{} is down: {cause}", shard.name())).into()
}

async fn stay_subscribed(router: &Router, channel: &str, nudge: &watch::Sender<()>) {
    loop {
        // A cluster passes every message to every member, so any shard will do.
        if let Some(shard) = router.shards().iter().find(|shard| shard.health().is_up) {
            let mut link = shard.link.subscribe();
            tokio::select! {
                _ = link.changed() => {}
                _ = listen(router, shard, channel, nudge) => sleep(PATIENCE / 2).await,
            }
        }
        sleep(RETRY_PAUSE).await;
    }
}

/// Passes messages on until the connection fails.
async fn listen(
    router: &Router,
    shard: &Shard,
    channel: &str,
    nudge: &watch::Sender<()>,
) -> Option<()> {
    let (mut sink, mut messages) =
        router.dialer.listen(shard.address()?, channel).await.ok()?.split();
    nudge.send_replace(());
    loop {
        match tokio::time::timeout(PING_INTERVAL, messages.next()).await {
            Ok(message) => nudge.send_replace(message.map(drop)?),
            Err(_) => within(PATIENCE, sink.ping::<()>()).await.ok()?,
        }
    }
}
