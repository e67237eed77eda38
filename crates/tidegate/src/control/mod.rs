//! What operators change while the limiter runs: client records, bans, rule switches and
//! published rules.
//!
//! All of it is one log of entries, in which the later write to a key wins and a deletion leaves a
//! tombstone. Each node holds the whole log in memory, so no decision waits for it. The node merges
//! its copy with each store's, in both directions, and saves it in the data folder. A store that
//! lost entries, and a region that was cut off, catch up in that same way.
//!
//! Clients appear in the log only as digests.

mod bans;
mod edit;
mod entry;
mod error;
#[cfg_attr(not(feature = "data-dir"), path = "no_folder.rs")]
mod folder;
mod link;
#[cfg_attr(not(feature = "redis"), allow(dead_code, reason = "only Redis holds a log"))]
mod log;
mod outbox;
mod publish;
mod records;
#[cfg(feature = "redis")]
mod redis;
mod replica;
mod saver;
mod spelling;
mod status;
mod table;
mod time;
mod value;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tidegate_core::rules::{Attribute, Source};
use tokio::task::AbortHandle;
use tokio::time::{MissedTickBehavior, timeout};

pub use self::bans::ActiveBan;
pub use self::error::{ControlError, DataDirProblem};
use self::link::Link;
pub(crate) use self::log::LogStore;
pub use self::records::{NewRecord, StoredRecord};
use self::replica::{Loading, Replica};
use self::saver::Saver;
pub use self::status::{Health, LinkHealth, NodeStatus};
pub use self::value::{Ban, ClientRecord, Publication, Switch};
use crate::{Clock, Settings, WeakLimiter};

/// How often counters are saved: twice within the second that a crash may cost.
const TICK: Duration = Duration::from_millis(500);

/// The longest that reading, or shutting down, waits for a store.
const STORE_WAIT: Duration = Duration::from_millis(500);

/// A limiter's run-time state. Its reading calls cost one load while that state is empty.
pub struct Control {
    replica: Arc<Replica>,
    tasks: Mutex<Vec<AbortHandle>>,
}

impl Control {
    /// Reads the data folder, if there is one.
    pub(crate) fn new(settings: &Settings, clock: Clock) -> Result<Self, ControlError> {
        let secret = settings.secret.as_ref().map_or("", |secret| secret.expose());
        let saver =
            settings.data_dir.as_deref().map(|path| Saver::new(path, secret)).transpose()?;
        let replica = Replica::new(clock, saver);
        if let Some(saver) = &replica.saver {
            match saver.load(&replica) {
                // Nodes that share a store and a folder hold the same log, and one can save it.
                Err(error @ ControlError::DataDir { problem: DataDirProblem::Locked, .. })
                    if settings.main_store().is_some() =>
                {
                    saver.note_failure(error);
                }
                loaded => loaded?,
            }
        }
        Ok(Self { replica, tasks: Mutex::default() })
    }

    /// Gives the limiter its saved counters and rules, then keeps the data folder and `stores` in
    /// step. This region's store comes first. A store has the same name on every node.
    pub(crate) fn start(&self, limiter: WeakLimiter, stores: Vec<(String, Arc<dyn LogStore>)>) {
        let replica = &self.replica;
        let links = stores.into_iter().map(|(name, store)| Link::new(name, store)).collect();
        replica.started.get_or_init(|| (limiter, links));
        if let (Some(saver), Some(limiter)) = (&replica.saver, replica.limiter()) {
            limiter.restore_counters(saver.take_loaded());
        }
        replica.follow_published();

        let mut tasks = self.tasks.lock();
        for index in 0..replica.links().len() {
            let replica = Arc::clone(replica);
            let task = tokio::spawn(async move { replica.links()[index].run(&replica).await });
            tasks.push(task.abort_handle());
        }
        if replica.home().is_none() {
            replica.note_loading(Loading::Done);
        }
        if replica.home().is_some() || replica.saver.is_some() {
            tasks.push(tokio::spawn(keep_up(Arc::clone(replica))).abort_handle());
        }
    }

    /// Whether there is no record, ban or switch that could bear on a decision.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        !self.has_records()
            && !self.has_bans()
            && self.replica.table.values(entry::Kind::Switch) == 0
    }

    /// Whether decisions should be sent here yet. They should not while the store's records are
    /// being read for the first time. A store that is down does not hold the node back.
    pub async fn is_ready(&self) -> bool {
        let mut loading = self.replica.loading.subscribe();
        // Just after the start, a store that has not answered may be about to.
        let is_new = self.replica.home().is_some_and(|home| home.health().lag < STORE_WAIT);
        if is_new {
            let _ = timeout(STORE_WAIT, loading.wait_for(|state| *state == Loading::Done)).await;
        }
        *loading.borrow() != Loading::Reading
    }

    /// Catches up with the store, if it answers, so that what is read next includes every change
    /// that a node of this region has acknowledged.
    pub async fn refresh(&self) {
        if let Some(home) = self.replica.home() {
            let _ = timeout(STORE_WAIT, home.pull(&self.replica)).await;
        }
    }

    /// Brings the data folder up to date now, if there is one.
    pub async fn save(&self) {
        self.replica.save().await;
    }

    /// Sends and saves what is waiting, and releases the data folder.
    pub(crate) async fn shutdown(&self) {
        self.tasks.lock().drain(..).for_each(|task| task.abort());
        let (replica, node) = (&self.replica, &self.replica.status().node);
        let farewells = replica.links().iter().map(|link| async move {
            if link.sync(replica).await.is_ok() {
                let _ = link.store.announce(node, None).await;
            }
        });
        let _ = timeout(STORE_WAIT, join_all(farewells)).await;
        replica.save().await;
        replica.with_saver(|saver, _| saver.close()).await;
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        self.tasks.get_mut().iter().for_each(AbortHandle::abort);
        if let Some(saver) = &self.replica.saver {
            saver.close();
        }
    }
}

impl std::fmt::Debug for Control {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Control").field(&self.health()).finish()
    }
}

async fn keep_up(replica: Arc<Replica>) {
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        replica.sweep();
        replica.follow_published();
        if replica.saver.as_ref().is_some_and(|saver| !saver.is_resting()) {
            replica.save().await;
        }
    }
}

/// Names and notes are held by every node, and shown in logs and terminals.
fn check_text(field: &str, text: Option<&str>) -> Result<(), ControlError> {
    const MAX_BYTES: usize = 256;
    let problem = match text {
        Some(text) if text.trim().is_empty() => "is empty; leave it out instead".into(),
        Some(text) if text.len() > MAX_BYTES => format!("is longer than {MAX_BYTES} bytes"),
        Some(text) if text.contains(char::is_control) => "holds a control character".into(),
        _ => return Ok(()),
    };
    Err(ControlError::Invalid(format!("`{field}` {problem}")))
}

fn check_duration(lasts: Duration) -> Result<(), ControlError> {
    const TEN_YEARS: Duration = Duration::from_secs(3_653 * 86_400);
    if lasts.is_zero() || lasts > TEN_YEARS {
        return Err(ControlError::Invalid(
            "the duration must be above zero and at most ten years".into(),
        ));
    }
    Ok(())
}

/// Each attribute in use costs every request a digest and a look-up.
fn check_attribute(attribute: &Attribute, in_use: &[Attribute]) -> Result<(), ControlError> {
    const MAX_ATTRIBUTES: usize = 16;
    if attribute.source() == Source::Param {
        let reason = format!("`{attribute}` belongs to one rule's path, so it names no client");
        return Err(ControlError::Invalid(reason));
    }
    if in_use.len() >= MAX_ATTRIBUTES && !in_use.contains(attribute) {
        return Err(ControlError::Full {
            what: "attributes that name clients",
            limit: MAX_ATTRIBUTES,
        });
    }
    Ok(())
}
