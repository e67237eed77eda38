use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tidegate_testkit::{Certificates, Tidegate, free_address, repository};

use crate::support::{BINARY, Node, RULES, start};

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[tokio::test]
#[ignore = "needs curl"]
async fn the_manual_s_commands_run_in_order() {
    let page = fs::read_to_string(repository().join("docs/admin.md")).unwrap();
    let node = start(blocks(&page, "yaml").next().unwrap());
    let programs = Path::new(BINARY).parent().unwrap().display();
    let output = Command::new("bash")
        .args(["-exo", "pipefail", "-c", &blocks(&page, "sh manual").collect::<String>()])
        .env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()))
        .env("TIDEGATE_ADMIN", node.admin_url(""))
        .current_dir(node.directory())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    println!("{}", String::from_utf8_lossy(&output.stdout));
    assert_eq!(node.get("/v1/rules").await["version"], 3);
    let limits =
        [node.limit_of("k123").await, node.limit_of("k456").await, node.limit_of("k2").await];
    assert_eq!(limits, [200, 500, 250]);
}

#[tokio::test]
async fn support_sees_why_a_client_is_blocked_and_unblocks_it() {
    let (node, key) = (start(RULES), "a+b/c&d=%");
    node.run(&format!("client set header.x-api-key {key} --label Acme --limit api=2/30d"));
    for _ in 0..3 {
        node.request(key).await;
    }
    node.run(&format!("ban add header.x-api-key {key} --for 1h"));
    let why = node.run("usage Acme");
    assert!(why.starts_with("Blocked by rule api, a ban."), "{why}");
    assert!(why.contains("0 of 2") && !why.contains(key), "{why}");

    assert_eq!(node.run(&format!("reset {key}")), "Reset api. Lifted 1 ban.\n");
    let usage: Value = node.run("usage --rule api --client Acme --json").parse().unwrap();
    assert_eq!(usage["remaining"], 2);
    node.run(&format!("client delete header.x-api-key {key}"));
    assert_eq!(node.limit_of(key).await, 3);
}

#[tokio::test]
async fn a_rule_that_needs_more_values_is_named_with_how_to_ask() {
    let node = start(&format!("{RULES}  - {{ name: login, key: [ip, user], limit: 1/30d }}"));
    node.check(json!({"rule": "login", "client": ["192.0.2.1", "sam"]})).await;
    assert!(node.run("usage 192.0.2.1").starts_with("Not blocked by the rules that were checked."));
    for (command, start) in [("usage", "Blocked by rule login."), ("reset", "Reset login.")] {
        let partly = node.run(&format!("{command} 192.0.2.1"));
        assert!(
            partly.contains(&format!("tidegate {command} --rule login <ip> <user>")),
            "{partly}"
        );
        let wholly = node.run(&format!("{command} 192.0.2.1 sam"));
        assert!(wholly.starts_with(start) && !wholly.contains("not checked"), "{wholly}");
    }
}

#[track_caller]
fn failure(node: &Tidegate, words: &str) -> String {
    let output = node.command(words);
    assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_command_that_fails_says_why() {
    let node = start(RULES);
    assert!(failure(&node, "rules disable apj --for 1h").contains("did you mean `api`"));
    assert!(failure(&node, "client import missing.csv").contains("cannot read missing.csv"));
    assert!(
        failure(&node, &format!("ban list --admin {}", free_address())).contains("cannot reach")
    );
}

#[test]
fn a_publication_without_its_base_says_which_to_give() {
    let node = start(&format!("rules_from: store{RULES}"));
    fs::write(node.directory().join("rules.yaml"), RULES).unwrap();
    node.run("rules publish rules.yaml");
    for command in ["rules publish rules.yaml", "rules rollback 1"] {
        assert!(failure(&node, command).contains("again with `--base 1`"), "{command}");
    }
}

#[tokio::test]
async fn a_guarded_listener_takes_its_token_over_tls() {
    let certificates = Certificates::generate();
    let (cert, key) = (&certificates.cert, &certificates.key);
    let node = start(&format!(
        "listen:\n  check: off\n  admin: {{ address: '{{admin}}', token: open-sesame-open-sesame, \
         tls: {{ cert: {}, key: {} }} }}{RULES}",
        cert.display(),
        key.display(),
    ));
    let call =
        format!("ban list --admin https://{} --ca {}", node.admin, certificates.ca.display());
    assert!(failure(&node, &call).contains("TIDEGATE_ADMIN_TOKEN"));
    assert_eq!(node.run(&format!("{call} --token open-sesame-open-sesame")), "0 bans in force.\n");
}
