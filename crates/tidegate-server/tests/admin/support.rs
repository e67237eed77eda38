use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tidegate_testkit::{Client, Reply, Tidegate, eventually};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_tidegate");

/// Windows so long that nothing refills while a test runs.
pub(crate) const RULES: &str = "
rules:
  - { name: address, key: ip, limit: 1000/365d }
  - { name: api, key: header.x-api-key, limit: 3/30d, tiers: { pro: 50/30d, partner: unlimited } }
  - { name: yearly, key: header.x-api-key, quota: 500/year }
";

pub(crate) fn start(yaml: &str) -> Tidegate {
    Tidegate::start(BINARY, yaml)
}

/// A node on a store whose timeout a busy machine cannot reach.
pub(crate) async fn join(url: &str, yaml: &str) -> Tidegate {
    let node = start(&format!("store: {{ url: '{url}', timeout: 5s }}\n{yaml}"));
    node.connected().await;
    node
}

/// A rule set to publish, in which `api` has this limit.
pub(crate) fn api_limit(limit: u64) -> String {
    format!("rules:\n  - {{ name: api, key: header.x-api-key, limit: {limit}/30d }}\n")
}

/// How long it takes until `condition` holds.
pub(crate) async fn time_until(what: &str, condition: impl AsyncFnMut() -> bool) -> Duration {
    let began = Instant::now();
    eventually(what, condition).await;
    began.elapsed()
}

/// The median, so that one stall of a busy machine does not fail a test.
#[track_caller]
pub(crate) fn assert_within_a_second(mut waits: Vec<Duration>) {
    waits.sort();
    println!("changes arrived after {waits:?}");
    assert!(waits[waits.len() / 2] < Duration::from_secs(1), "{waits:?}");
}

pub(crate) trait Node {
    fn node(&self) -> &Tidegate;

    async fn call(&self, method: &str, path: &str, body: impl ToString) -> Reply {
        let call = Client::new().request(method, self.node().admin_url(path));
        call.body(body.to_string()).send().await
    }

    /// The answer to a call that must succeed.
    async fn ok(&self, method: &str, path: &str, body: impl ToString) -> Value {
        let reply = self.call(method, path, body).await;
        assert!(reply.status < 300, "{method} {path}: {reply:?}");
        if reply.body.is_empty() { Value::Null } else { reply.json() }
    }

    async fn get(&self, path: &str) -> Value {
        self.ok("GET", path, "").await
    }

    /// Asserts that a call fails with `status`, and says `reason`.
    async fn refuses(&self, (method, path): (&str, &str), body: &str, status: u16, reason: &str) {
        let reply = self.call(method, path, body).await;
        let message = reply.json()["message"].as_str().unwrap_or_default().to_owned();
        assert!(reply.status == status && message.contains(reason), "{path} {body}: {reply:?}");
    }

    async fn set_record(&self, key: &str, record: Value) -> Value {
        self.ok("PUT", &format!("/v1/clients/header.x-api-key/{key}"), record).await
    }

    async fn delete_record(&self, key: &str) {
        self.ok("DELETE", &format!("/v1/clients/header.x-api-key/{key}"), "").await;
    }

    async fn publish(&self, base: u64, rules: &str) -> Reply {
        self.call("PUT", &format!("/v1/rules?base_version={base}"), rules).await
    }

    async fn check(&self, body: Value) -> Reply {
        Client::new().post(self.node().check_url("/v1/check")).json(body).send().await
    }

    /// The status that a request with this API key gets.
    async fn request(&self, key: &str) -> u16 {
        let attributes = json!({"ip": "192.0.2.1", "header.x-api-key": key});
        self.check(json!({ "attributes": attributes })).await.status
    }

    /// The limit that decisions apply. Unlike the admin API, they never wait for news.
    async fn limit_of(&self, key: &str) -> Value {
        self.check(json!({"rule": "api", "client": key, "cost": 0})).await.json()["limit"].clone()
    }

    /// The value of one series, such as `tidegate_store_up{store="default"}`.
    async fn metric(&self, series: &str) -> Option<f64> {
        let reply = self.call("GET", "/metrics", "").await;
        reply
            .text()
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    /// Waits until the node's own store takes changes.
    async fn connected(&self) {
        let delete = async || self.call("DELETE", "/v1/clients/user/nobody", "").await.status;
        eventually("a connection to the store", async || delete().await == 404).await;
    }

    /// Runs `tidegate` with these words against the node, in its directory.
    fn command(&self, words: &str) -> Output {
        let mut command = Command::new(BINARY);
        command.args(words.split(' ')).env("TIDEGATE_ADMIN", self.node().admin_url(""));
        command.current_dir(self.node().directory()).output().unwrap()
    }

    /// What a command that must succeed prints.
    #[track_caller]
    fn run(&self, words: &str) -> String {
        let output = self.command(words);
        assert!(output.status.success(), "{words}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Node for Tidegate {
    fn node(&self) -> &Tidegate {
        self
    }
}

/// The values of one field in a list of objects.
pub(crate) fn column(list: &Value, field: &str) -> Value {
    list.as_array().expect("a list").iter().map(|item| item[field].clone()).collect()
}
