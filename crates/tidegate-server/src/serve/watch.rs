//! Notices that the rules file, or a file that it names, has changed.
//!
//! It compares what `stat` says through the path, which sees a rewrite, a rename and a swapped
//! symlink alike, on any file system.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tidegate::config::{Config, ConfigError};

/// A file that is still being written may be valid and incomplete.
const QUIET_PERIOD: Duration = Duration::from_millis(200);

pub(super) struct Watch {
    pub(super) path: PathBuf,
    stamps: BTreeMap<PathBuf, Stamp>,
    /// When a change was last seen that has not been read yet.
    changed_at: Option<Instant>,
}

/// The version of a file, or of a folder and of each file in it. Empty if it is missing.
type Stamp = Vec<(u64, u64, u64, i64, i64)>;

impl Watch {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { stamps: [(path.clone(), stamp(&path))].into(), path, changed_at: None }
    }

    /// Reads the file, and from now on watches those that it names.
    pub(super) fn load(&mut self) -> Result<Config, ConfigError> {
        self.has_changed(Instant::now());
        self.changed_at = None;
        let config = Config::load(&self.path)?;
        let mut known = std::mem::take(&mut self.stamps);
        for path in config.files.iter().cloned() {
            let stamp = known.get(&path).cloned().unwrap_or_else(|| stamp(&path));
            self.stamps.insert(path, stamp);
        }
        self.stamps.extend(known.remove_entry(&self.path));
        Ok(config)
    }

    /// Whether anything differs from the last look.
    pub(super) fn has_changed(&mut self, now: Instant) -> bool {
        let mut has_changed = false;
        for (path, known) in &mut self.stamps {
            let current = stamp(path);
            has_changed |= *known != current;
            *known = current;
        }
        if has_changed {
            self.changed_at = Some(now);
        }
        has_changed
    }

    /// Whether there was a change, and none since for the quiet period.
    pub(super) fn has_settled(&mut self, now: Instant) -> bool {
        !self.has_changed(now) && self.changed_at.is_some_and(|at| now - at >= QUIET_PERIOD)
    }
}

fn stamp(path: &Path) -> Stamp {
    let entries = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = entries.chain([path.to_owned()]).filter_map(|path| fs::metadata(path).ok());
    // Unlike the time of modification, the time of change cannot be set back by a copy.
    let versions = files.map(|it| (it.dev(), it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
    let mut stamp: Stamp = versions.collect();
    stamp.sort_unstable();
    stamp
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_settles_only_after_its_last_write() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tidegate.yaml");
        let (mut watch, start) = (Watch::new(path.clone()), Instant::now());
        let mut settled_at = |millis| watch.has_settled(start + Duration::from_millis(millis));
        assert!(!settled_at(1000));
        fs::write(&path, "rules:").unwrap();
        assert!(!settled_at(2000) && !settled_at(2199));
        fs::write(&path, "rules: []").unwrap();
        assert!(!settled_at(2200) && !settled_at(2399));
        assert!(settled_at(2400));
    }
}
