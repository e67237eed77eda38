//! The data folder: one redb file, made when it is first written to.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use tidegate_core::{CounterId, Timestamp};
use tracing::warn;

use super::entry::{self, Encoded};
use super::{ControlError, DataDirProblem};
use crate::store::SavedCounter;

const FILE: &str = "state.redb";
const FORMAT: u64 = 1;

/// Everything is in memory already, so the cache need only hold the pages being rewritten.
const CACHE_BYTES: usize = 16 << 20;

const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const ENTRIES: TableDefinition<&str, &str> = TableDefinition::new("entries");
/// When each counter expires, and its state.
const COUNTERS: TableDefinition<[u8; 12], (u64, &[u8])> = TableDefinition::new("counters");

type Outcome<T = ()> = Result<T, DataDirProblem>;

pub(super) struct Folder {
    path: PathBuf,
    /// Tells one `secret` from another.
    secret_mark: u64,
    /// Dropped after any failure: redb recovers only by being opened again.
    database: Option<Database>,
}

impl Folder {
    pub(super) fn new(path: &Path, secret_mark: u64) -> Result<Self, ControlError> {
        Ok(Self { path: path.into(), secret_mark, database: None })
    }

    /// A path that cannot be looked at counts as existing, so that opening it says why.
    pub(super) fn exists(&self) -> bool {
        !matches!(self.path.join(FILE).try_exists(), Ok(false))
    }

    pub(super) fn is_open(&self) -> bool {
        self.database.is_some()
    }

    /// Opens or makes the file, unless it is open, and gives `load` each entry in it.
    pub(super) fn open(&mut self, load: &mut dyn FnMut(&str, &str) -> Outcome) -> Outcome {
        if self.is_open() {
            return Ok(());
        }
        if !self.exists() {
            self.create()?;
        }
        let mut builder = Database::builder();
        builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
        let database = builder.open(self.path.join(FILE)).map_err(problem)?;

        let reading = database.begin_read().map_err(problem)?;
        let meta = reading.open_table(META).map_err(problem)?;
        let noted = |name| meta.get(name).map(|row| row.map(|it| it.value())).map_err(problem);
        let format = noted("format")?;
        if format != Some(FORMAT) {
            return Err(DataDirProblem::Format(format.unwrap_or(0)));
        }
        if noted("secret")?.is_some_and(|mark| mark != self.secret_mark) {
            warn!(
                folder = %self.path.display(),
                "the data folder was written under another `secret`, so its records, bans and usage match no client"
            );
        }
        for row in reading.open_table(ENTRIES).map_err(problem)?.iter().map_err(problem)? {
            let (key, text) = row.map_err(problem)?;
            load(key.value(), text.value())?;
        }
        self.database = Some(database);
        Ok(())
    }

    /// Builds the file under another name, so that a crash leaves none that looks damaged.
    fn create(&self) -> Outcome {
        let mut folder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.path).map_err(problem)?;

        let draft = self.path.join(format!("{FILE}.new"));
        let built = Database::create(&draft).map_err(redb::Error::from).and_then(|database| {
            let writing = database.begin_write()?;
            writing.open_table(META)?.insert("format", FORMAT)?;
            writing.open_table(ENTRIES)?;
            writing.open_table(COUNTERS)?;
            writing.commit()?;
            // While the draft is locked, no other process can be making the file.
            if self.exists() {
                fs::remove_file(&draft)?;
            } else {
                fs::rename(&draft, self.path.join(FILE))?;
            }
            #[cfg(unix)]
            fs::File::open(&self.path)?.sync_all()?;
            Ok(())
        });
        built.map_err(problem).inspect_err(|problem| {
            if *problem != DataDirProblem::Locked {
                let _ = fs::remove_file(&draft);
            }
        })
    }

    /// The counters that have not expired.
    pub(super) fn counters(&self, now: Timestamp) -> Outcome<Vec<SavedCounter>> {
        let read = |database: &Database| -> Result<_, redb::Error> {
            let mut counters = Vec::new();
            for row in database.begin_read()?.open_table(COUNTERS)?.iter()? {
                let (id, saved) = row?;
                let (expires, state) = saved.value();
                let (id, expires) =
                    (CounterId::from_bytes(id.value()), Timestamp::from_micros(expires));
                if now < expires {
                    counters.push(SavedCounter { id, expires, state: state.to_vec() });
                }
            }
            Ok(counters)
        };
        self.database.as_ref().map_or(Ok(Vec::new()), read).map_err(problem)
    }

    pub(super) fn write(&mut self, entries: &[Encoded], counters: &[SavedCounter]) -> Outcome {
        let secret_mark = self.secret_mark;
        self.transact(|writing| {
            writing.open_table(META)?.insert("secret", secret_mark)?;
            let mut table = writing.open_table(ENTRIES)?;
            for (key, text) in entries {
                table.insert(key.as_str(), text.as_str())?;
            }
            let mut table = writing.open_table(COUNTERS)?;
            for SavedCounter { id, expires, state } in counters {
                if state.is_empty() {
                    table.remove(id.to_bytes())?;
                } else {
                    table.insert(id.to_bytes(), (expires.as_micros(), state.as_slice()))?;
                }
            }
            Ok(())
        })
    }

    /// Removes what has expired.
    pub(super) fn purge(&mut self, now: Timestamp) -> Outcome {
        self.transact(|writing| {
            writing.open_table(ENTRIES)?.retain(|_, text| entry::is_kept(text, now))?;
            writing.open_table(COUNTERS)?.retain(|_, (expires, _)| expires > now.as_micros())?;
            Ok(())
        })
    }

    /// Returns once the work is on the disk.
    fn transact(
        &mut self,
        work: impl FnOnce(&WriteTransaction) -> Result<(), redb::Error>,
    ) -> Outcome {
        let database = self.database.take().ok_or_else(|| problem(redb::Error::DatabaseClosed))?;
        let writing = database.begin_write().map_err(problem)?;
        work(&writing).map_err(problem)?;
        writing.commit().map_err(problem)?;
        self.database = Some(database);
        Ok(())
    }
}

fn problem(error: impl Into<redb::Error>) -> DataDirProblem {
    match error.into() {
        redb::Error::DatabaseAlreadyOpen => DataDirProblem::Locked,
        redb::Error::Io(error) => match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                DataDirProblem::Full
            }
            ErrorKind::InvalidData | ErrorKind::UnexpectedEof => {
                DataDirProblem::Damaged(format!("{FILE}: {error}"))
            }
            _ => DataDirProblem::Io(error.to_string()),
        },
        error @ (redb::Error::Corrupted(_)
        | redb::Error::TableDoesNotExist(_)
        | redb::Error::TableTypeMismatch(_)) => DataDirProblem::Damaged(format!("{FILE}: {error}")),
        error => DataDirProblem::Io(error.to_string()),
    }
}
