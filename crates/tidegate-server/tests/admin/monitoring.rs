use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tidegate_testkit::redis::Redis;
use tidegate_testkit::{Upstream, eventually, program, repository};

use crate::support::{Node, RULES, join, start};

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

fn metrics_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    words.filter(|word| word.starts_with("tidegate_")).collect()
}

#[track_caller]
fn promtool(arguments: &[&str], input: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let mut command = Command::new(program("promtool"));
    command.args(arguments).current_dir(repository()).stdin(file.reopen().unwrap());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[tokio::test]
async fn metrics_count_by_rule_and_outcome_and_name_no_client() {
    let node = start(RULES);
    for _ in 0..5 {
        node.request("secret-key").await;
    }
    node.get("/v1/usage?client=secret-key").await;
    for (series, count) in [
        (r#"tidegate_decisions_total{outcome="allowed"}"#, 3.0),
        (r#"tidegate_decisions_total{outcome="limited"}"#, 2.0),
        (r#"tidegate_rule_decisions_total{rule="api",outcome="refused"}"#, 2.0),
        (r#"tidegate_rule_decisions_total{rule="yearly",outcome="allowed"}"#, 3.0),
    ] {
        assert_eq!(node.metric(series).await, Some(count), "{series}");
    }
    let scrape = node.call("GET", "/metrics", "").await;
    assert!(!scrape.text().contains("secret-key") && !scrape.text().contains("192.0.2.1"));
    assert_eq!(node.call("GET", "/healthz", "").await.status, 200);
    assert_eq!(node.call("GET", "/readyz", "").await.status, 200);
}

#[tokio::test]
async fn the_manual_lists_every_metric_and_the_monitoring_files_use_no_other() {
    let scrape = start(RULES).call("GET", "/metrics", "").await;
    let served = metrics_in(scrape.text());
    assert_eq!(metrics_in(&read("docs/metrics.md")), served);
    for file in ["alerts.yaml", "grafana.json"] {
        let text = read(&format!("deploy/monitoring/{file}"));
        assert_eq!(Vec::from_iter(metrics_in(&text).difference(&served)), [&""; 0], "{file}");
    }
}

#[tokio::test]
#[ignore = "needs promtool and redis-server"]
async fn promtool_accepts_the_metrics_the_alerts_and_the_dashboard_s_queries() {
    let (mut redis, upstream) = (Redis::start(), Upstream::ok());
    let node = join(&redis.url(), &format!("upstream: {}{RULES}", upstream.url())).await;
    node.request("k1").await;
    promtool(&["check", "metrics"], node.call("GET", "/metrics", "").await.text());
    promtool(
        &["test", "rules", "crates/tidegate-server/tests/admin/fixtures/alerts-test.yaml"],
        "",
    );

    let dashboard: Value = read("deploy/monitoring/grafana.json").parse().unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let queries = panels.flat_map(|panel| panel["targets"].as_array().unwrap()).enumerate();
    let rules =
        queries.map(|(at, query)| json!({"record": format!("q{at}"), "expr": query["expr"]}));
    let rules =
        json!({"groups": [{"name": "grafana", "rules": Vec::from_iter(rules)}]}).to_string();
    promtool(&["check", "rules", "/dev/stdin"], &rules.replace("$__rate_interval", "1m"));

    // The series that the alert for a failing store rests on.
    let up = async || node.metric(r#"tidegate_store_up{store="default"}"#).await;
    assert_eq!(up().await, Some(1.0));
    redis.kill();
    eventually("the store to be down", async || up().await == Some(0.0)).await;
}

#[tokio::test]
async fn the_openapi_document_the_router_and_the_manual_have_the_same_routes() {
    let (node, manual) = (start(RULES), read("docs/admin.md"));
    let document = node.get("/v1/openapi.json").await;
    let paths = document["paths"].as_object().unwrap();
    assert_eq!(paths.len(), manual.matches("\n| `/").count());
    for (path, operations) in paths {
        let row = manual.lines().find(|line| line.starts_with(&format!("| `{path}` |"))).unwrap();
        for method in ["GET", "PUT", "POST", "DELETE"] {
            let reply = node.call(method, &path.replace(['{', '}'], ""), "").await;
            let is_described = operations.get(method.to_lowercase()).is_some();
            assert!(!reply.text().contains("no such route"), "{method} {path}");
            assert_eq!(is_described, reply.status != 405, "{method} {path}");
            assert_eq!(is_described, row.contains(method), "{method} {path}");
        }
    }
    let operations = paths.values().flat_map(|path| path.as_object().unwrap().values());
    for response in operations.flat_map(|it| it["responses"].as_object().unwrap().values()) {
        assert!(response["description"].is_string(), "{response}");
    }
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}
