//! A lane's own connection, which spares a busy thread from waking the one that has the shared one.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use crate::redis::dial::{PATIENCE, within};
use crate::redis::router::Router;
use crate::redis::shard::{Link, Shard};

/// Batches in a row that make a lane busy.
const BUSY: u32 = 16;

/// Nothing probes a lane's own connection, so one that has been idle this long is not trusted: a
/// server or a firewall may have closed it, and a charge that meets a closed one cannot be resent.
const IDLE: Duration = Duration::from_secs(1);

pub(super) struct Socket {
    /// Whether the shared connection is driven by this lane's runtime anyway.
    is_home: bool,
    link: watch::Receiver<Link>,
    own: Option<MultiplexedConnection>,
    opening: Option<oneshot::Receiver<MultiplexedConnection>>,
    batches: u32,
    last_used: Instant,
}

impl Socket {
    pub(super) fn new(shard: &Shard, is_home: bool) -> Self {
        let link = shard.link.subscribe();
        Self { is_home, link, own: None, opening: None, batches: 0, last_used: Instant::now() }
    }

    /// The connection for the next batch, or None for the shared one. A new one is taken up only
    /// when the lane `is_quiet`, so that no batch overtakes another.
    pub(super) fn own(
        &mut self,
        router: &Arc<Router>,
        shard: &Shard,
        is_quiet: bool,
        now: Instant,
    ) -> Option<MultiplexedConnection> {
        let address = shard.address().filter(|_| !self.is_home)?;
        if self.link.has_changed().unwrap_or(true) || now - self.last_used > IDLE {
            self.link.mark_unchanged();
            self.discard();
        }
        self.last_used = now;
        self.batches = self.batches.saturating_add(1);
        // One attempt for each busy spell, so a server that is out of connections is not pestered.
        if self.batches == BUSY {
            let (opened, opening) = oneshot::channel();
            let (router, address) = (Arc::clone(router), address.clone());
            tokio::spawn(async move {
                let mut connection = router.dialer.connect(&address).await.ok()?;
                // Such a server accepts the connection, and says so only when it is used.
                let ping = redis::cmd("PING");
                within(PATIENCE, ping.exec_async(&mut connection)).await.ok()?;
                opened.send(connection).ok()
            });
            self.opening = Some(opening);
        }
        if is_quiet && let Some(Ok(connection)) = self.opening.as_mut().map(|it| it.try_recv()) {
            (self.own, self.opening) = (Some(connection), None);
        }
        self.own.clone()
    }

    pub(super) fn discard(&mut self) {
        (self.own, self.opening, self.batches) = (None, None, 0);
    }
}
