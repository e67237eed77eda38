//! `init`, `validate`, `explain` and `schema`.

use std::fs;
use std::process::{Command, Output};

use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::BINARY;

struct Folder(TempDir);

impl Folder {
    fn with(rules: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::write(folder.0.path().join("tidegate.yaml"), rules).unwrap();
        folder
    }

    fn run(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(&self.0).env("LIMIT", "7/minute").output().unwrap()
    }

    fn json(&self, arguments: &[&str]) -> Value {
        let output = self.run(&[arguments, &["--json"]].concat());
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }
}

#[test]
fn init_writes_a_file_without_warnings_and_replaces_none() {
    let folder = Folder::with("# mine");
    assert!(!folder.run(&["init"]).status.success());
    assert_eq!(fs::read_to_string(folder.0.path().join("tidegate.yaml")).unwrap(), "# mine");

    assert!(folder.run(&["init", "new.yaml"]).status.success());
    assert_eq!(
        folder.run(&["init", "-"]).stdout,
        fs::read(folder.0.path().join("new.yaml")).unwrap()
    );
    let report = folder.json(&["validate", "new.yaml"]);
    assert_eq!((&report["valid"], &report["warnings"]), (&json!(true), &json!([])));
}

#[test]
fn validate_warns_with_0_and_refuses_with_1() {
    let doubtful = Folder::with("rules: [{ name: a, limit: ${LIMIT}, match: { method: PSOT } }]");
    let output = doubtful.run(&["validate"]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success() && text.contains("7/minute") && text.contains("can never match")
    );

    let wrong = Folder::with("rules:\n  - name: a\n    limt: 1/s\n");
    assert_eq!(wrong.run(&["validate"]).status.code(), Some(1));
    assert_eq!(wrong.run(&["validate", "--json"]).status.code(), Some(1));
    let mistake = json!({
        "line": 3, "column": 5, "excerpt": "    limt: 1/s",
        "message": "unknown key `limt`; did you mean `limit`?",
    });
    assert_eq!(wrong.json(&["validate"])["errors"], json!([mistake]));
}

#[test]
fn explain_reads_a_request_as_the_server_would() {
    let folder = Folder::with(
        "trusted_proxies: private
block: 203.0.113.0/24
jwt: { secret: sesame }
tier_from: jwt.plan
rules:
  - { name: api, match: { host: api.example.com }, key: jwt.sub, limit: 1/s, tiers: { pro: 9/s } }
  - { name: reads, except: { path: /health }, key: query.k, limit: 2/s }
  - { name: tenants, key: tenant, on_missing_key: skip, concurrent: 3 }",
    );
    let explain = |arguments: &[&str]| folder.json(&[&["explain", "GET"], arguments].concat());
    let key = EncodingKey::from_secret(b"sesame").unwrap();
    let token =
        jsonwebtoken::encode(&Header::default(), &json!({ "sub": "sam", "plan": "pro" }), &key);
    let bearer = format!("Authorization: Bearer {}", token.unwrap());

    let rules = &explain(&["https://API.example.com:8443/health", "-H", &bearer])["rules"];
    assert_eq!(
        [&rules[0]["client"], &rules[0]["tier"], &rules[0]["limit"]],
        ["sam", "pro", "9/second"]
    );
    assert_eq!(rules[1]["reason"], "excepted: path is /health");
    assert_eq!(rules[2]["reason"], "skipped: the request has no tenant");

    let rules = &explain(&["/?k=a&k=b", "-a", "tenant=acme"])["rules"];
    assert_eq!(rules[0]["reason"], "host is missing, not api.example.com");
    assert_eq!((&rules[1]["status"], &rules[2]["client"]), (&json!(400), &json!("acme")));

    let forwarded = |peer| explain(&["/", "--ip", peer, "-H", "X-Forwarded-For: 203.0.113.9"]);
    assert_eq!(forwarded("10.0.0.1")["blocked"], true);
    assert_eq!(forwarded("198.51.100.1")["rules"][1]["client"], "198.51.100.1");
}

#[test]
fn reading_a_file_leaves_nothing_beside_it() {
    let folder = Folder::with("rules: [{ name: a, quota: 1/day }]");
    for command in [&["validate"][..], &["explain", "GET", "/"], &["schema"]] {
        assert!(folder.run(command).status.success());
    }
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 1);
}
