//! Keeps the data folder up to date.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tidegate_core::Digester;
use tracing::{error, info};

use super::entry::{Decoder, Encoded};
use super::folder::Folder;
use super::outbox::Outbox;
use super::replica::Replica;
use super::{ControlError, DataDirProblem};
use crate::store::SavedCounter;

/// Entries in one transaction, which bounds the memory that saving takes.
const BATCH: usize = 20_000;

/// Opening reads the whole file, so a folder that fails is not tried at every tick.
const RETRY: Duration = Duration::from_secs(2);

/// Clearing out what has expired reads every counter, so it is done seldom.
const PURGE: Duration = Duration::from_secs(600);

pub(super) struct Saver {
    path: PathBuf,
    pub(super) outbox: Outbox,
    /// Held across disk writes, so only by blocking threads.
    state: Mutex<State>,
    failure: Mutex<Option<(Instant, ControlError)>>,
    /// When the last save that completed began.
    saved_at: Mutex<Instant>,
}

struct State {
    /// `None` once the limiter has shut down.
    folder: Option<Folder>,
    /// Counters that were read and wait for the limiter, or were taken and wait for the disk.
    counters: Vec<SavedCounter>,
    purged_at: Instant,
}

impl Saver {
    pub(super) fn new(path: &Path, secret: &str) -> Result<Self, ControlError> {
        let secret_mark = Digester::stable(secret.as_bytes()).digest(0, b"").low_bits();
        let folder = Some(Folder::new(path, secret_mark)?);
        let state = Mutex::new(State { folder, counters: Vec::new(), purged_at: Instant::now() });
        let ((outbox, failure), saved_at) = (Default::default(), Mutex::new(Instant::now()));
        Ok(Self { path: path.into(), outbox, state, failure, saved_at })
    }

    /// Reads the folder, if it exists.
    pub(super) fn load(&self, replica: &Replica) -> Result<(), ControlError> {
        let State { folder, counters, .. } = &mut *self.state.lock();
        let Some(folder) = folder.as_mut().filter(|folder| folder.exists()) else { return Ok(()) };
        let read = open(folder, replica).and_then(|()| folder.counters(replica.now()));
        *counters = read.map_err(|problem| self.error(problem))?;
        Ok(())
    }

    /// The counters that [`load`](Self::load) read.
    pub(super) fn take_loaded(&self) -> Vec<SavedCounter> {
        std::mem::take(&mut self.state.lock().counters)
    }

    /// Why the last attempt to save failed, if it did.
    pub(super) fn failure(&self) -> Option<ControlError> {
        self.failure.lock().as_ref().map(|(_, error)| error.clone())
    }

    pub(super) fn lag(&self) -> Duration {
        self.saved_at.lock().elapsed()
    }

    pub(super) fn is_resting(&self) -> bool {
        self.failure.lock().as_ref().is_some_and(|(at, _)| at.elapsed() < RETRY)
    }

    /// Releases the folder for good.
    pub(super) fn close(&self) {
        self.state.lock().folder = None;
    }

    /// Saves the counters and entries that have changed.
    fn flush(&self, replica: &Replica) {
        // Declared first, so that if this is the last handle it is dropped after the lock.
        let limiter = replica.limiter();
        let State { folder: Some(folder), counters, purged_at } = &mut *self.state.lock() else {
            return;
        };
        // After a failure, what is left of the last take goes first.
        let (mut fresh, began) = (limiter.as_ref(), Instant::now());
        loop {
            if let Some(limiter) = fresh.take_if(|_| counters.is_empty()) {
                *counters = limiter.take_changed_counters();
            }
            if counters.is_empty() && self.outbox.len() == 0 {
                break;
            }
            let written = open(folder, replica).and_then(|()| {
                let batch = self.outbox.take(BATCH, &replica.table, replica.now());
                folder.write(&batch.entries, counters).inspect_err(|_| self.outbox.add(batch.keys))
            });
            if self.note(written).is_err() {
                return;
            }
            *counters = Vec::new();
        }
        *self.saved_at.lock() = began;
        if folder.is_open() && purged_at.elapsed() > PURGE {
            *purged_at = Instant::now();
            let _ = self.note(folder.purge(replica.now()));
        }
    }

    /// Saves new entries and, only if that works, puts them in force.
    fn commit(&self, replica: &Replica, entries: &[Encoded]) -> Result<(), ControlError> {
        let Some(folder) = &mut self.state.lock().folder else {
            return Err(self.error(DataDirProblem::Io("the limiter has shut down".into())));
        };
        self.note(open(folder, replica).and_then(|()| folder.write(entries, &[])))?;
        replica.load(&mut Decoder::default(), entries);
        Ok(())
    }

    fn error(&self, problem: DataDirProblem) -> ControlError {
        ControlError::DataDir { path: self.path.clone(), problem }
    }

    /// Logs a change between saving and failing to.
    fn note(&self, outcome: Result<(), DataDirProblem>) -> Result<(), ControlError> {
        let outcome = outcome.map_err(|problem| self.error(problem));
        match &outcome {
            Err(error) => self.note_failure(error.clone()),
            Ok(()) if self.failure.lock().take().is_some() => {
                info!(folder = %self.path.display(), "the data folder works again");
            }
            Ok(()) => {}
        }
        outcome
    }

    pub(super) fn note_failure(&self, error: ControlError) {
        let last = self.failure.lock().replace((Instant::now(), error.clone()));
        if last.is_none_or(|(_, last)| last != error) {
            error!("{error}");
        }
    }
}

/// Opens or makes the folder. What it holds is merged first, so that nothing newer is overwritten.
fn open(folder: &mut Folder, replica: &Replica) -> Result<(), DataDirProblem> {
    let (mut decoder, now) = (Decoder::default(), replica.now());
    folder.open(&mut |key, text| {
        let (key, entry) = decoder
            .decode(key, text)
            .map_err(|error| DataDirProblem::Damaged(error.to_string()))?;
        if now < entry.body.kept_until && replica.table.merge(key, entry).is_gt() {
            replica.share(key, None);
        }
        Ok(())
    })
}

impl Replica {
    /// Brings the data folder up to date, if there is one.
    pub(super) async fn save(self: &Arc<Self>) {
        self.with_saver(|saver, replica| saver.flush(replica)).await;
    }

    pub(super) async fn save_and_merge(
        self: &Arc<Self>,
        entries: Vec<Encoded>,
    ) -> Result<(), ControlError> {
        let saved = self.with_saver(move |saver, replica| saver.commit(replica, &entries)).await;
        saved.unwrap_or_else(|| Err(ControlError::Invalid("the limiter has shut down".into())))
    }

    pub(super) async fn with_saver<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Saver, &Self) -> T + Send + 'static,
    ) -> Option<T> {
        self.saver.as_ref()?;
        let replica = Arc::clone(self);
        let work = move || replica.saver.as_ref().map(|saver| work(saver, &replica));
        tokio::task::spawn_blocking(work).await.ok()?
    }
}
