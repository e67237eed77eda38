//! Stands in for the data folder in builds without the `data-dir` feature, where none can exist.

use std::path::Path;

use tidegate_core::Timestamp;

use super::entry::Encoded;
use super::{ControlError, DataDirProblem};
use crate::store::SavedCounter;

type Outcome<T = ()> = Result<T, DataDirProblem>;

pub(super) enum Folder {}

impl Folder {
    pub(super) fn new(_: &Path, _: u64) -> Result<Self, ControlError> {
        Err(ControlError::Invalid("`data_dir` needs the crate's `data-dir` feature".into()))
    }

    pub(super) fn exists(&self) -> bool {
        match *self {}
    }

    pub(super) fn is_open(&self) -> bool {
        match *self {}
    }

    pub(super) fn open(&mut self, _: &mut dyn FnMut(&str, &str) -> Outcome) -> Outcome {
        match *self {}
    }

    pub(super) fn counters(&self, _: Timestamp) -> Outcome<Vec<SavedCounter>> {
        match *self {}
    }

    pub(super) fn write(&mut self, _: &[Encoded], _: &[SavedCounter]) -> Outcome {
        match *self {}
    }

    pub(super) fn purge(&mut self, _: Timestamp) -> Outcome {
        match *self {}
    }
}
