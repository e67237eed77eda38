//! Three processes racing on one key.

use futures_util::future::join_all;
use serde_json::json;
use tidegate_testkit::redis::{Cluster, Redis};
use tidegate_testkit::{Client, Tidegate};

use crate::node;

/// The leaky bucket releases one every 36 s, so its hundredth waits 3,564 s and the next too long.
const RULES: &str = "
  { name: token_bucket, key: user, limit: 100/365d, tolerance: 0 },
  { name: leaky_bucket, key: user, limit: 100/hour, tolerance: 0, algorithm: leaky_bucket, max_delay: 3565s },
  { name: fixed_window, key: user, limit: 100/365d, tolerance: 0, algorithm: fixed_window },
  { name: sliding_window, key: user, limit: 100/365d, tolerance: 0, algorithm: sliding_window },
  { name: sliding_log, key: user, limit: 100/365d, algorithm: sliding_log },
  { name: quota, key: user, quota: 100/year },
  { name: leased, key: user, limit: 1000/365d }";

/// How many of `attempts`, made by eight callers on each node, are admitted.
async fn race(nodes: &[Tidegate; 3], rule: &str, attempts: usize) -> usize {
    let client = Client::new();
    let callers = nodes.iter().cycle().take(24).map(async |node| {
        let mut admitted = 0;
        for _ in 0..attempts / 24 {
            let call = client.post(node.check_url("/v1/check"));
            let status = call.json(json!({ "rule": rule, "client": "ann" })).send().await.status;
            assert!(matches!(status, 200 | 429), "{status}");
            admitted += usize::from(status == 200);
        }
        admitted
    });
    join_all(callers).await.into_iter().sum()
}

async fn admit_exactly_the_limit(url: &str) {
    let nodes = [(); 3].map(|()| node(url, RULES));
    for algorithm in tidegate::Algorithm::ALL {
        assert_eq!(race(&nodes, algorithm.name(), 240).await, 100, "{algorithm}");
    }
    assert_eq!(race(&nodes, "quota", 240).await, 100);
    let leased = race(&nodes, "leased", 1440).await;
    assert!((1000..=1050).contains(&leased), "{leased} at a tolerance of 5%");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn on_one_server_they_admit_exactly_the_limit() {
    admit_exactly_the_limit(&Redis::start().url()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn on_a_cluster_they_admit_exactly_the_limit() {
    admit_exactly_the_limit(&Cluster::start(3).url()).await;
}
