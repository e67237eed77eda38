//! A node, and the calls that tests make to its `check` listener.

use serde_json::{Value, json};
use tidegate_testkit::{Client, Reply, Tidegate};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_tidegate");

pub(crate) struct Service {
    pub node: Tidegate,
    pub client: Client,
}

impl From<Tidegate> for Service {
    fn from(node: Tidegate) -> Self {
        Self { node, client: Client::new() }
    }
}

impl Service {
    pub(crate) fn start(yaml: &str) -> Self {
        Tidegate::start(BINARY, yaml).into()
    }

    pub(crate) async fn post(&self, path: &str, body: impl ToString) -> Reply {
        self.client.post(self.node.check_url(path)).json(body).send().await
    }

    pub(crate) async fn check(&self, body: Value) -> Reply {
        self.post("/v1/check", body).await
    }

    /// What `client` has left under `rule`, without spending any.
    pub(crate) async fn remaining(&self, rule: &str, client: &str) -> u64 {
        let look = self.check(json!({ "rule": rule, "client": client, "cost": 0 })).await;
        look.json()["remaining"].as_u64().unwrap_or_else(|| panic!("no figure in {look:?}"))
    }

    /// Asks the Envoy service, in its JSON form, about descriptors in the domain `edge`.
    pub(crate) async fn ask(&self, descriptors: impl IntoIterator<Item = Value>) -> Reply {
        let descriptors: Value = descriptors.into_iter().collect();
        self.post("/json", json!({ "domain": "edge", "descriptors": descriptors })).await
    }
}

/// The descriptor `key=value,key=value`.
pub(crate) fn descriptor(entries: &str) -> Value {
    let entries = entries.split(',').map(|entry| entry.split_once('=').expect("key=value"));
    let entries: Value =
        entries.map(|(key, value)| json!({ "key": key, "value": value })).collect();
    json!({ "entries": entries })
}

/// `descriptor` with one more field.
pub(crate) fn with(mut descriptor: Value, field: &str, value: impl Into<Value>) -> Value {
    descriptor[field] = value.into();
    descriptor
}

/// Each status of an Envoy answer as `CODE remaining/limit`, or as its code if it names no limit.
pub(crate) fn statuses(answer: &Value) -> Vec<String> {
    let statuses = answer["statuses"].as_array().unwrap_or_else(|| panic!("no statuses: {answer}"));
    let summary = |status: &Value| {
        let code = status["code"].as_str().expect("a code");
        let number = |value: &Value| value.as_u64().unwrap_or(0);
        match status.get("currentLimit") {
            Some(limit) => {
                let remaining = number(&status["limitRemaining"]);
                format!("{code} {remaining}/{}", number(&limit["requestsPerUnit"]))
            }
            None => code.to_owned(),
        }
    };
    statuses.iter().map(summary).collect()
}

/// The value of one of the headers that an Envoy answer lists under `field`.
pub(crate) fn listed_header(answer: &Value, field: &str, name: &str) -> Option<String> {
    let header = answer[field].as_array()?.iter().find(|header| header["key"] == name)?;
    header["value"].as_str().map(str::to_owned)
}
