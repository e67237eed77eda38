//! Real nodes on real Redis. `scripts/test` runs these on Redis 7, Redis 8 and Valkey.

mod cases;
mod faults;
mod format;
mod racing;

use serde_json::Value;
use tidegate_testkit::{Client, Reply, Tidegate};

const BINARY: &str = env!("CARGO_BIN_EXE_tidegate");

/// A node whose store timeout a busy machine does not run into.
fn node(url: &str, rules: &str) -> Tidegate {
    Tidegate::start(BINARY, &file(url, "10s", rules))
}

fn file(url: &str, timeout: &str, rules: &str) -> String {
    format!("store: {{ url: '{url}', timeout: {timeout} }}\nrules: [{rules}]\n")
}

async fn check(node: &Tidegate, question: &Value) -> Reply {
    Client::new().post(node.check_url("/v1/check")).json(question).send().await
}

async fn statuses<const N: usize>(node: &Tidegate, question: &Value) -> [u16; N] {
    let mut statuses = [0; N];
    for status in &mut statuses {
        *status = check(node, question).await.status;
    }
    statuses
}
