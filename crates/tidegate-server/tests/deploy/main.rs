//! The files in `deploy/`, as far as they can be tried with no container engine or init system.

mod manifests;
mod rules_files;

use std::fs;

use serde_json::Value;
use tidegate_testkit::repository;

const BINARY: &str = env!("CARGO_BIN_EXE_tidegate");

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

fn read_yaml(path: &str) -> Value {
    serde_saphyr::from_str(&read(path)).unwrap()
}
