//! Why a change was not made, or the state could not be read.

use std::path::PathBuf;

/// Why the control plane refused a call. Unless it says otherwise, nothing was changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// The change makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// Somebody else published first.
    #[error("the published rules are at version {current}: read them, then publish again")]
    Conflict {
        /// The version in force, or 0 if there is none.
        current: u64,
    },
    /// A table has reached its limit.
    #[error("there are already {limit} {what}")]
    Full {
        /// What the table holds.
        what: &'static str,
        /// How many it can hold.
        limit: usize,
    },
    /// The shared store gave no answer. It may have made the change all the same.
    #[error("the store gave no answer: {0}")]
    Store(String),
    /// The data folder cannot be used. It is left as it was found.
    #[error("the data folder {} {problem}", path.display())]
    DataDir {
        /// The folder.
        path: PathBuf,
        /// What is wrong with it.
        problem: DataDirProblem,
    },
}

/// What is wrong with a data folder.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DataDirProblem {
    /// Another process has it open.
    #[error("is locked by another process: give each node a `data_dir` of its own")]
    Locked,
    /// Its contents are not what was written.
    #[error("is damaged ({0}): restore it from a backup, or move it away to start empty")]
    Damaged(String),
    /// Another release wrote it.
    #[error("has format {0}, which this release cannot read")]
    Format(u64),
    /// It has no room left.
    #[error("is full: free some space, and saving resumes")]
    Full,
    /// The system refused access.
    #[error("cannot be used: {0}")]
    Io(String),
}
