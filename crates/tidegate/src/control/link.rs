//! Keeps this node and one shared store in step.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidegate_core::Timestamp;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::ControlError;
use super::entry::{Decoder, Encoded};
use super::log::{Cursor, Exchange, Exchanged, LogStore};
use super::outbox::Outbox;
use super::replica::{Loading, Replica};
use super::status::{LinkHealth, NodeStatus};

/// Entries in one exchange. The script then holds up the store's other callers for a millisecond
/// or two.
pub(super) const PAGE: usize = 250;

/// A lost nudge still leaves time for a change to cross to another region within the second.
const POLL: Duration = Duration::from_millis(300);

/// The pause after a round, in which a storm of bans gathers into one write.
const REST: Duration = Duration::from_millis(25);

/// Connecting, or reconnecting, is not worth a warning.
const PATIENCE: Duration = Duration::from_secs(2);

const ANNOUNCE: Duration = Duration::from_secs(2);

pub(super) struct Link {
    pub(super) name: String,
    pub(super) store: Arc<dyn LogStore>,
    pub(super) outbox: Outbox,
    /// Tells the task that there is something to send.
    pub(super) wake: Notify,
    /// The other nodes that the store showed when it was last asked.
    pub(super) peers: Mutex<Vec<NodeStatus>>,
    /// Held for a whole exchange, so that they happen one at a time.
    reader: tokio::sync::Mutex<Reader>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Reader {
    cursor: Cursor,
    decoder: Decoder,
    /// False until the outbox has been given every key, to learn what the store lacks.
    is_compared: bool,
}

struct Progress {
    in_step_at: Instant,
    error: Option<String>,
}

/// What one exchange came to.
enum Step {
    /// The store had lost entries, and wrote nothing.
    Restarted,
    Read {
        is_caught_up: bool,
        refused: bool,
    },
}

impl Link {
    pub(super) fn new(name: String, store: Arc<dyn LogStore>) -> Self {
        let progress = Mutex::new(Progress { in_step_at: Instant::now(), error: None });
        let (outbox, wake, peers, reader) = Default::default();
        Self { name, store, outbox, wake, peers, reader, progress }
    }

    pub(super) fn health(&self) -> LinkHealth {
        let progress = self.progress.lock();
        LinkHealth {
            store: self.name.clone(),
            lag: progress.in_step_at.elapsed(),
            backlog: self.outbox.len(),
            error: progress.error.clone(),
        }
    }

    /// Syncs whenever either side has news, until the task is aborted.
    pub(super) async fn run(&self, replica: &Replica) {
        let mut nudges = self.store.nudges();
        let mut announced: Option<(Instant, NodeStatus)> = None;
        loop {
            self.note(self.sync(replica).await);
            let status = replica.status();
            if !announced
                .as_ref()
                .is_some_and(|(at, was)| at.elapsed() < ANNOUNCE && *was == status)
            {
                let text = serde_json::to_string(&status).ok();
                let shown = self.store.announce(&status.node, text.as_deref()).await;
                self.call_roll(&status).await;
                announced = shown.ok().map(|()| (Instant::now(), status));
            }
            sleep(REST).await;
            let nudged = std::pin::pin!(async {
                if nudges.changed().await.is_err() {
                    std::future::pending().await
                }
            });
            let woken = std::pin::pin!(self.wake.notified());
            let _ = timeout(POLL - REST, futures_util::future::select(nudged, woken)).await;
        }
    }

    /// Learns which other nodes there are, and warns once of each that lists other regions.
    pub(super) async fn call_roll(&self, own: &NodeStatus) {
        let texts = self.store.statuses().await.unwrap_or_default();
        let shown = texts.iter().flat_map(|text| serde_json::from_str::<NodeStatus>(text));
        let shown: Vec<_> = shown.filter(|status| status.node != own.node).collect();
        let mut known = self.peers.lock();
        for NodeStatus { node, regions, .. } in &shown {
            if *regions != own.regions && !known.iter().any(|known| known.node == *node) {
                warn!(node, store = self.name, theirs = ?regions, ours = ?own.regions, "a node lists other regions");
            }
        }
        *known = shown;
    }

    fn note(&self, outcome: Result<(), ControlError>) {
        let (store, mut progress) = (&self.name, self.progress.lock());
        match outcome {
            Ok(()) => {
                progress.in_step_at = Instant::now();
                if progress.error.take().is_some() {
                    info!(store, "client records, bans and published rules are in step again");
                }
            }
            Err(_) if progress.in_step_at.elapsed() < PATIENCE => {}
            Err(error) => {
                if progress.error.replace(error.to_string()).is_none() {
                    warn!(store, %error, "client records, bans and published rules are not in step");
                }
            }
        }
    }

    /// Reads all that is new, then sends all that waits. Reading first empties the outbox of
    /// whatever other nodes have sent already.
    pub(super) async fn sync(&self, replica: &Replica) -> Result<(), ControlError> {
        self.pull(replica).await?;
        while self.outbox.len() > 0 {
            let batch = self.outbox.take(PAGE, &replica.table, replica.now());
            match self.exchange(replica, &batch.entries, None).await {
                Ok(Step::Read { is_caught_up: true, .. }) => {}
                Ok(_) => self.pull(replica).await?,
                Err(error) => {
                    self.outbox.add(batch.keys);
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// Reads to the end of the log.
    pub(super) async fn pull(&self, replica: &Replica) -> Result<(), ControlError> {
        let report = |state| {
            if replica.is_home(self) {
                replica.note_loading(state);
            }
        };
        loop {
            let step = self.exchange(replica, &[], None).await;
            match step.inspect_err(|_| report(Loading::Waiting))? {
                Step::Read { is_caught_up: true, .. } => break,
                _ => report(Loading::Reading),
            }
        }
        replica.follow_published();
        report(Loading::Done);
        Ok(())
    }

    /// Stores entries, then merges them here. False if `unless_after` stopped them.
    pub(super) async fn write(
        &self,
        replica: &Replica,
        writes: &[Encoded],
        unless_after: Option<Timestamp>,
    ) -> Result<bool, ControlError> {
        loop {
            if let Step::Read { refused, .. } = self.exchange(replica, writes, unless_after).await?
            {
                return Ok(!refused);
            }
        }
    }

    async fn exchange(
        &self,
        replica: &Replica,
        writes: &[Encoded],
        unless_after: Option<Timestamp>,
    ) -> Result<Step, ControlError> {
        let reader = &mut *self.reader.lock().await;
        if !reader.is_compared {
            self.outbox.add_all(&replica.table).await;
            reader.is_compared = true;
        }
        let request = Exchange { cursor: &reader.cursor, page: PAGE, writes, unless_after };
        let sent = Instant::now();
        match self.store.exchange(&request).await.map_err(ControlError::Store)? {
            Exchanged::Lost => {
                *reader = Reader::default();
                info!(
                    store = self.name,
                    "the store's control log is not the one last read; merging"
                );
                Ok(Step::Restarted)
            }
            Exchanged::Read { now, entries, cursor, refused } => {
                if replica.is_home(self) {
                    replica.time.observe(now, sent.elapsed());
                }
                self.absorb(replica, &mut reader.decoder, &entries);
                if !refused {
                    self.absorb(replica, &mut reader.decoder, writes);
                }
                reader.cursor = cursor;
                Ok(Step::Read { is_caught_up: entries.len() < PAGE, refused })
            }
        }
    }

    /// Merges entries that the store holds.
    fn absorb(&self, replica: &Replica, decoder: &mut Decoder, entries: &[Encoded]) {
        for (key, text) in entries {
            match decoder.decode(key, text) {
                Ok((key, entry)) => replica.merge(key, entry, Some(self)),
                Err(error) => warn!(store = self.name, key, %error, "ignoring it"),
            }
        }
    }
}
