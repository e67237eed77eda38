use std::time::Duration;

use serde_json::json;
use tidegate::config::Config;
use tidegate_testkit::redis::Redis;
use tidegate_testkit::{Client, Tidegate, Upstream};

use crate::{BINARY, read, read_yaml};

const COMPOSE: &str = "deploy/compose/config/tidegate.yaml";
const KUBERNETES: &str = "deploy/kubernetes/tidegate.yaml";
const SYSTEMD: &str = "deploy/systemd/tidegate.yaml";

const SECRETS: [&str; 3] = ["SECRET", "CHECK_TOKEN", "ADMIN_TOKEN"];
const SECRET: &str = "0123456789abcdef0123456789abcdef";

/// Runs a rules file with only its addresses and folder changed, to the test's own.
fn start(path: &str, upstream: &Upstream, redis: Option<&Redis>) -> Tidegate {
    let mut file = read_yaml(path);
    for listener in ["proxy", "check", "admin"] {
        file["listen"][listener]["address"] = json!(format!("{{{listener}}}"));
    }
    file["upstream"] = json!(upstream.url());
    file["data_dir"] = json!("data");
    assert_eq!(file.get("store").is_some(), redis.is_some());
    if let Some(redis) = redis {
        file["store"] = json!({"url": redis.url(), "timeout": "5s"});
    }
    let lines = file.as_object().unwrap().iter().map(|(key, value)| format!("{key}: {value}\n"));
    let node = SECRETS.iter().fold(Tidegate::builder(BINARY), |node, name| node.env(name, SECRET));
    node.start(&lines.collect::<String>())
}

async fn status(url: String) -> u16 {
    Client::new().get(url).send().await.status
}

#[test]
fn each_loads_cleanly_and_drains_before_it_is_killed() {
    let pod = &read_yaml("deploy/kubernetes/statefulset.yaml")["spec"]["template"]["spec"];
    let compose = &read_yaml("deploy/compose/compose.yaml")["x-node"];
    let unit = read("deploy/systemd/tidegate.service");
    let graces = [
        (KUBERNETES, &*pod["terminationGracePeriodSeconds"].to_string()),
        (COMPOSE, compose["stop_grace_period"].as_str().unwrap().trim_end_matches('s')),
        (SYSTEMD, unit.lines().find_map(|line| line.strip_prefix("TimeoutStopSec=")).unwrap()),
    ];
    for (path, grace) in graces {
        let config = Config::parse_with(&read(path), path, |name| match name {
            "STORE_URL" => Some("redis://redis:6379".to_owned()),
            _ => SECRETS.contains(&name).then(|| SECRET.to_owned()),
        });
        let Config { serving, settings, warnings, .. } = config.unwrap();
        assert_eq!(warnings, [""; 0], "{path}");
        assert!(settings.data_dir.unwrap().starts_with("/var/lib/tidegate"), "{path}");
        let draining = serving.timeouts.drain_delay + serving.timeouts.drain;
        assert!(draining < Duration::from_secs(grace.parse().unwrap()), "{path}");
    }
}

#[tokio::test]
async fn the_systemd_file_serves() {
    let upstream = Upstream::ok();
    let node = start(SYSTEMD, &upstream, None);
    let reply = Client::new().get(node.proxy_url("/")).send().await;
    assert_eq!((reply.status, reply.number("x-ratelimit-remaining")), (200, 599));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_two_compose_nodes_share_their_limit() {
    let (upstream, redis) = (Upstream::ok(), Redis::start());
    let nodes = [(); 2].map(|()| start(COMPOSE, &upstream, Some(&redis)));
    let mut statuses = Vec::new();
    for node in nodes.iter().cycle().take(14) {
        statuses.push(status(node.proxy_url("/")).await);
    }
    assert_eq!(statuses[..10], [200; 10]);
    assert!(statuses[10..].contains(&429), "{statuses:?}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_pod_answers_its_probes_and_nothing_else_without_a_token() {
    let (upstream, redis) = (Upstream::ok(), Redis::start());
    let node = start(KUBERNETES, &upstream, Some(&redis));
    let pod = &read_yaml("deploy/kubernetes/statefulset.yaml")["spec"]["template"]["spec"];
    for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
        let get = &pod["containers"][0][probe]["httpGet"];
        assert_eq!(get["port"], "admin");
        assert_eq!(status(node.admin_url(get["path"].as_str().unwrap())).await, 200, "{probe}");
    }
    assert_eq!(status(node.proxy_url("/")).await, 200);
    assert_eq!(status(node.admin_url("/v1/rules")).await, 401);
    assert_eq!(status(node.check_url("/v1/check")).await, 401);
}
