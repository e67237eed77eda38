use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::json;
use tidegate_testkit::{Process, Tidegate, eventually};

use crate::support::{BINARY, Node, RULES, api_limit, column, start};

fn state_file(node: &Tidegate) -> PathBuf {
    node.directory().join("tidegate-data/state.redb")
}

/// What a node prints as it refuses to start on `folder`.
fn refusal(folder: &Path) -> String {
    let file = format!("data_dir: {}{RULES}", folder.display());
    let mut node = Tidegate::builder(BINARY).spawn(&file);
    assert!(!node.process.wait().success());
    assert!(node.logs().contains(&folder.display().to_string()), "{}", node.logs());
    node.logs()
}

#[tokio::test]
async fn the_folder_is_made_only_when_there_is_something_to_keep() {
    let mut node = start("rules: [{ name: api, key: header.x-api-key, limit: 5/minute }]");
    node.request("k1").await;
    assert!(node.stop().success());
    assert!(!node.directory().join("tidegate-data").exists());
}

#[tokio::test]
async fn what_was_acknowledged_survives_a_crash() {
    let mut node = start(&format!("rules_from: store{RULES}"));
    node.set_record("kept-secret", json!({"limits": {"api": "70/30d"}})).await;
    node.set_record("gone", json!({"limits": {"api": "80/30d"}})).await;
    node.delete_record("gone").await;
    node.ok("POST", "/v1/bans", json!({"rule": "api", "client": "banned", "for": "1h"})).await;
    node.publish(0, &api_limit(10)).await;
    node.restart();
    assert_eq!([node.limit_of("kept-secret").await, node.limit_of("gone").await], [70, 10]);
    assert_eq!(node.request("banned").await, 429);
    let stored = fs::read(state_file(&node)).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains("kept-secret"));
}

#[tokio::test]
async fn a_quota_survives_kill_9() {
    let mut node = start(RULES);
    let remaining = async |node: &Tidegate| {
        column(&node.get("/v1/usage?client=k1").await["rules"], "remaining")
    };
    node.check(json!({"rule": "yearly", "client": "k1", "cost": 120})).await;
    node.request("k1").await;
    saved(&node).await;
    node.restart();
    assert_eq!(remaining(&node).await, json!([2, 379]));

    // A reset, like a clean stop, needs no wait.
    node.ok("DELETE", "/v1/usage?rule=yearly&client=k1", "").await;
    node.restart();
    node.request("k1").await;
    assert!(node.stop().success());
    node.restart();
    assert_eq!(remaining(&node).await, json!([1, 499]));
}

/// Waits out the second of usage that a crash may cost, and then for a slow disk.
async fn saved(node: &Tidegate) {
    tokio::time::sleep(Duration::from_secs(1)).await;
    let age = async || node.metric("tidegate_data_dir_lag_seconds").await.unwrap();
    eventually("a save", async || age().await < 1.0).await;
}

#[tokio::test]
async fn a_folder_that_was_written_under_another_secret_is_warned_of() {
    let mut node = start(RULES);
    node.set_record("k1", json!({"tier": "pro"})).await;
    node.restart();
    assert!(!node.logs().contains("another `secret`"));
    node.kill();
    node.rewrite(&format!("secret: a-new-and-long-enough-secret{RULES}"));
    node.restart();
    assert!(node.logs().contains("another `secret`"), "{}", node.logs());
}

#[tokio::test]
async fn a_folder_of_a_later_format_is_refused() {
    let mut node = start(RULES);
    node.set_record("k1", json!({"tier": "pro"})).await;
    assert!(node.stop().success());
    let database = redb::Database::open(state_file(&node)).unwrap();
    let (writing, meta) =
        (database.begin_write().unwrap(), redb::TableDefinition::<&str, u64>::new("meta"));
    writing.open_table(meta).unwrap().insert("format", 2).unwrap();
    writing.commit().unwrap();
    drop(database);
    assert!(refusal(state_file(&node).parent().unwrap()).contains("has format 2"));
}

#[tokio::test]
async fn a_locked_folder_is_named() {
    let first = start(RULES);
    first.set_record("k1", json!({"tier": "pro"})).await;
    assert!(refusal(state_file(&first).parent().unwrap()).contains("locked by another process"));
    first.set_record("k2", json!({"tier": "pro"})).await;
}

#[tokio::test]
async fn a_damaged_folder_is_named_and_left_as_it_is() {
    let mut node = start(RULES);
    node.set_record("k1", json!({"label": "a-label-to-damage"})).await;
    assert!(node.stop().success());
    let (path, whole) = (state_file(&node), fs::read(state_file(&node)).unwrap());
    let mut flipped = whole.clone();
    for at in (0..whole.len()).filter(|at| whole[*at..].starts_with(b"a-label-to-damage")) {
        flipped[at] ^= 1;
    }
    for damaged in
        [flipped, whole[..whole.len() / 2].to_vec(), b"not a database".repeat(99), vec![]]
    {
        fs::write(&path, &damaged).unwrap();
        let said = refusal(path.parent().unwrap());
        assert!(said.contains("is damaged"), "{} bytes: {said}", damaged.len());
        assert!(fs::read(&path).unwrap() == damaged, "{} bytes were changed", damaged.len());
    }
}

#[tokio::test]
async fn a_full_folder_refuses_changes_and_loses_none() {
    let mut node = start(RULES);
    node.set_record("k1", json!({"tier": "pro"})).await;
    assert!(node.stop().success());
    // A limit on the size of files stands in for a full disk, which would need a mount.
    let blocks = fs::metadata(state_file(&node)).unwrap().len() / 512 + 4_096;
    let script =
        format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" serve --config tidegate.yaml");
    let mut shell = Command::new("sh");
    node.process =
        Process::spawn(shell.args(["-c", &script, BINARY]).current_dir(node.directory()));
    node.process.wait_for_port(node.admin);
    node.process.wait_for_port(node.check);

    let rows: String = (0..20_000).map(|key| format!("key{key},pro,{key:0200}\n")).collect();
    let import = ("POST", "/v1/clients?attribute=header.x-api-key");
    node.refuses(import, &format!("value,tier,label\n{rows}"), 507, "tidegate-data is full").await;
    assert_eq!([node.limit_of("k1").await, node.limit_of("key7").await], [50, 3]);
    assert!(node.logs().contains("is full"));

    node.set_record("k2", json!({"tier": "pro"})).await;
    assert_eq!(node.metric("tidegate_data_dir_failing").await, Some(0.0));
    node.restart();
    assert_eq!([node.limit_of("k2").await, node.limit_of("key7").await], [50, 3]);
}
