//! Following the file as it changes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use tidegate_testkit::{Client, Signal, Tidegate, Upstream, eventually};

use crate::support::{BINARY, Load, file, gateway, logged, status};

fn limited_to(upstream: &Upstream, limit: u64) -> String {
    let rules = format!(
        "rules:
  - {{ name: spent, match: {{ path: /spent }}, quota: 1/year }}
  - {{ name: shown, limit: {limit}/second }}"
    );
    file(upstream, &rules)
}

async fn limit_shown(node: &Tidegate) -> u64 {
    Client::new().get(node.proxy_url("/")).send().await.number("x-ratelimit-limit")
}

/// Replaces the file 20 times, by `replace(folder, round)` from the file `new` in that folder.
async fn every_change_applies_and_usage_stays(replace: impl Fn(&Path, u64)) {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "");
    for round in 0..=20 {
        let limit = 1000 + round;
        fs::write(node.directory().join("new"), node.render(&limited_to(&upstream, limit)))
            .unwrap();
        replace(node.directory(), round);
        logged(&node, "reloaded", round as usize + 1).await;
        assert_eq!(limit_shown(&node).await, limit);
        assert_eq!(status(&node, "/spent").await, if round == 0 { 200 } else { 429 });
    }
}

fn shell(folder: &Path, script: &str) {
    assert!(
        Command::new("sh").args(["-c", script]).current_dir(folder).status().unwrap().success()
    );
}

/// The four wait side by side.
#[tokio::test]
async fn a_file_may_be_replaced_by_rename_copy_redirection_or_symlink_swap() {
    // As Kubernetes does it: the file is a link through `..data`, and that link is swapped.
    let swap = |folder: &Path, round| {
        let version = format!("..{round}");
        shell(folder, &format!("mkdir {version} && mv new {version}/tidegate.yaml"));
        symlink(version, folder.join("..next")).unwrap();
        fs::rename(folder.join("..next"), folder.join("..data")).unwrap();
        if round == 0 {
            shell(folder, "ln -sf ..data/tidegate.yaml tidegate.yaml");
        }
    };
    let by = |script| every_change_applies_and_usage_stays(move |folder, _| shell(folder, script));
    tokio::join!(
        by("mv new tidegate.yaml"),
        by("cp -p new tidegate.yaml"),
        by("{ sleep 0.03; cat new; } > tidegate.yaml"),
        every_change_applies_and_usage_stays(swap),
    );
}

#[tokio::test]
async fn a_file_that_cannot_apply_changes_nothing_and_says_why() {
    let upstream = Upstream::ok();
    let node = Tidegate::start(BINARY, &limited_to(&upstream, 1000));
    assert_eq!(status(&node, "/spent").await, 200);
    let other = node.render(&limited_to(&upstream, 2000));
    let bad = [
        (Some(String::new()), "empty"),
        (Some(other.replace("limit:", "limt:")), "limt"),
        (None, "tidegate.yaml"),
        (Some(other.replace(&node.check.to_string(), "off")), "`listen.check` takes a restart"),
        (Some(format!("{other}workers: 7")), "`workers` takes a restart"),
        (Some(format!("{other}access_log: absent/access.log")), "cannot open the access log"),
    ];
    for (round, (text, reason)) in bad.into_iter().enumerate() {
        match text {
            Some(text) => fs::write(node.config_path(), text).unwrap(),
            None => fs::remove_file(node.config_path()).unwrap(),
        }
        logged(&node, "reload refused", round + 1).await;
        assert!(node.logs().contains(reason), "{reason} in {}", node.logs());
        assert_eq!(limit_shown(&node).await, 1000);
    }
    fs::write(node.config_path(), other).unwrap();
    eventually("the repaired file", async || limit_shown(&node).await == 2000).await;
    assert_eq!(status(&node, "/spent").await, 429);
}

#[tokio::test(flavor = "multi_thread")]
async fn reloads_under_load_drop_no_request() {
    let upstreams = [Upstream::ok(), Upstream::ok()];
    let node = Tidegate::start(BINARY, &limited_to(&upstreams[0], 1_000_000));
    let clients = [Client::new(), Client::new(), Client::new(), Client::new().http2()];
    let load = Load::start(&node.proxy_url("/"), &clients, false);
    for round in 1..=10 {
        let upstream = &upstreams[round % 2];
        let hits = upstream.hits();
        node.rewrite(&limited_to(upstream, 1_000_000));
        node.signal(Signal::HUP);
        eventually("traffic to move", async || upstream.hits() > hits + 20).await;
    }
    assert_eq!(load.finish().await, upstreams[0].hits() + upstreams[1].hits());
}

#[tokio::test]
async fn the_log_can_be_json_and_its_level_follows_the_file() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "log: { format: json, level: error }");
    assert_eq!(node.logs(), "");
    node.rewrite(&file(&upstream, "log: { format: json }"));
    logged(&node, "reloaded", 1).await;
    node.signal(Signal::HUP);
    logged(&node, "reloaded", 2).await;
    let line: serde_json::Value =
        serde_json::from_str(node.logs().lines().last().unwrap()).unwrap();
    assert_eq!((&line["level"], &line["message"]), (&"INFO".into(), &"reloaded".into()));
}
