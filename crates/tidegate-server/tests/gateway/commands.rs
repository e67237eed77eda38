//! `tidegate demo`, and `tidegate serve` without a file.

use std::net::SocketAddr;
use std::process::Command;

use serde_json::json;
use tidegate_testkit::{Client, Process, Signal, Upstream, eventually, free_address, wait_until};

use crate::support::BINARY;

fn refusal(arguments: &[&str]) -> String {
    let output = Command::new(BINARY).args(arguments).output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

fn demo(folder: &tempfile::TempDir) -> Process {
    let listen = free_address().to_string();
    let demo = Process::spawn(
        Command::new(BINARY).args(["demo", "--listen", &listen]).current_dir(folder),
    );
    wait_until("the greeting", || demo.logs().contains("Ctrl-C"));
    demo
}

fn printed(demo: &Process, start: &str) -> String {
    demo.logs().lines().map(str::trim).find(|line| line.starts_with(start)).unwrap().to_owned()
}

#[test]
#[ignore = "needs curl"]
fn the_demos_curl_line_earns_a_429() {
    let folder = tempfile::tempdir().unwrap();
    let demo = demo(&folder);
    let output =
        Command::new("sh").args(["-c", &printed(&demo, "curl")]).env("no_proxy", "*").output();
    let answers = String::from_utf8(output.unwrap().stdout).unwrap();
    let statuses: Vec<_> = answers.split("HTTP/1.1 ").skip(1).map(|answer| &answer[..3]).collect();
    assert_eq!(statuses, ["200", "200", "200", "200", "200", "429"]);
}

#[tokio::test]
async fn the_demo_has_a_dashboard_and_labelled_traffic_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let mut demo = demo(&folder);
    let admin = printed(&demo, "Dashboard").split_whitespace().last().unwrap().to_owned();
    let get = async |path| Client::new().get(format!("{admin}{path}")).send().await;
    assert!(get("").await.text().contains("<html"));
    assert_eq!(
        get("v1/clients/header.x-api-key/sample-scraper")
            .await
            .text()
            .matches("sample: scraper")
            .count(),
        1
    );
    eventually("sample traffic", async || {
        let usage = get("v1/usage?rule=api&client=sample-scraper").await.json();
        usage["remaining"].as_u64() < usage["limit"].as_u64()
    })
    .await;
    demo.signal(Signal::INT);
    assert!(demo.wait().success());
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    assert!(!demo.logs().contains("WARN"), "{}", demo.logs());
}

#[tokio::test]
async fn flags_alone_give_a_limit_for_each_client() {
    let upstream = Upstream::ok();
    for (flags, header) in [
        (["--trusted-proxies", "10.0.0.0/8,loopback"], "x-forwarded-for"),
        (["--key", "header.x-api-key"], "x-api-key"),
    ] {
        let listen = free_address();
        let mut command = Command::new(BINARY);
        command.args(["serve", "--upstream", &upstream.url(), "--limit", "1 per minute"]);
        let mut node = Process::spawn(command.args(["--listen", &listen.to_string()]).args(flags));
        node.wait_for_port(listen);
        for (client, expected) in [("192.0.2.1", 200), ("192.0.2.1", 429), ("192.0.2.2", 200)] {
            let reply =
                Client::new().get(format!("http://{listen}/")).header(header, client).send();
            assert_eq!(reply.await.status, expected);
        }
    }
}

/// A server that allows one request a day, and the URL of its bans.
fn daily(folder: &tempfile::TempDir, upstream: &Upstream, listen: SocketAddr) -> (Process, String) {
    let mut command = Command::new(BINARY);
    command.args(["serve", "--upstream", &upstream.url(), "--limit", "1/day"]);
    let node = Process::spawn(command.args(["--listen", &listen.to_string()]).current_dir(folder));
    node.wait_for_log("listener=admin");
    let logs = node.logs();
    let line = logs.lines().find(|line| line.contains("listener=admin")).unwrap();
    let admin = line.split(' ').find(|word| word.starts_with("http://")).unwrap();
    (node, format!("{}/v1/bans", admin.trim_end_matches('/')))
}

async fn ban(bans: &str) -> u16 {
    let ban = json!({ "attribute": "ip", "value": "192.0.2.1", "for": "1h" });
    Client::new().post(bans).json(ban).send().await.status
}

#[tokio::test]
async fn servers_without_a_file_each_keep_their_own_state() {
    let (folder, upstream) = (tempfile::tempdir().unwrap(), Upstream::ok());
    let addresses = [free_address(), free_address()];
    for (status, banned) in [(200, 0), (429, 1)] {
        let mut nodes = addresses.map(|listen| daily(&folder, &upstream, listen));
        for ((node, bans), listen) in nodes.iter_mut().zip(addresses) {
            assert_eq!(Client::new().get(format!("http://{listen}/")).send().await.status, status);
            assert_eq!(Client::new().get(bans.as_str()).send().await.json()["total"], banned);
            assert_eq!(ban(bans).await, 200);
            node.signal(Signal::TERM);
            assert!(node.wait().success());
        }
    }
}

#[tokio::test]
async fn a_server_without_a_file_needs_no_place_to_write() {
    let (folder, upstream) = (tempfile::tempdir().unwrap(), Upstream::ok());
    // Unlike permissions, this stops root too.
    std::fs::write(folder.path().join("tidegate-data"), "").unwrap();
    let (node, bans) = daily(&folder, &upstream, free_address());
    assert_eq!(ban(&bans).await, 200);
    assert!(node.logs().contains("a restart will lose bans"), "{}", node.logs());
}

#[test]
fn mistakes_in_the_flags_are_named() {
    let upstream = Upstream::ok();
    let (url, taken) = (upstream.url(), upstream.address().to_string());
    let serve = |more: &[&str]| refusal(&[&["serve", "--upstream", &url], more].concat());
    assert!(serve(&[]).contains("--limit"));
    assert!(serve(&["--limit", "1/fortnite"]).contains("fortnite"));
    assert!(serve(&["--limit", "1/s", "--config", "a.yaml"]).contains("cannot be used with"));
    assert!(serve(&["--limit", "1/s", "--listen", &taken]).contains("already in use"));
    for key in ["x-api-key", "ip,x-api-key"] {
        let refusal = serve(&["--limit", "1/s", "--listen", &taken, "--key", key]);
        assert!(refusal.contains("did you mean `header.x-api-key`?"), "{refusal}");
    }
    let store = serve(&["--limit", "1/s", "--store", "reddis://:hunter2@127.0.0.1"]);
    assert!(store.contains("--store") && !store.contains("hunter2"), "{store}");
    assert!(
        refusal(&["serve", "--upstream", "api:3000", "--limit", "1/s"]).contains("http://api:3000")
    );
    assert!(refusal(&["serve", "--config", "absent.yaml"]).contains("absent.yaml"));
}
