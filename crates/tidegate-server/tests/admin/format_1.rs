//! State as the first release stored it. Every later release must read these files: never remake them.

use std::fs;

use serde_json::json;
use tidegate::config::Config;
use tidegate::control::Switch;
use tidegate::{Clock, Limiter, Timestamp};
use tidegate_testkit::redis::Redis;

use crate::support::{Node, join};

const FILE: &str = "secret: fixture-secret-of-format-1\nrules_from: store\nrules: []\n";

/// Just after the folder was written.
const THEN: Timestamp = Timestamp::from_secs(1_799_069_220);

#[tokio::test]
async fn a_data_folder_of_format_1_opens() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("state.redb"), include_bytes!("fixtures/format-1/state.redb"))
        .unwrap();
    let mut settings = Config::parse(FILE, "tidegate.yaml").unwrap().settings;
    settings.data_dir = Some(folder.path().into());
    let limiter = Limiter::builder(settings).clock(Clock::manual(THEN)).build().unwrap();
    let remaining = |user: &str| {
        ["bucket", "fixed", "sliding", "log", "monthly"].map(|rule| {
            let decision = limiter.check_rule(rule, user, 0).unwrap().now().unwrap();
            decision.verdicts[0].reading.unwrap().remaining
        })
    };
    assert_eq!(remaining("bob"), [60, 60, 60, 60, 960], "usage under each algorithm");
    assert_eq!(remaining("ann"), [500, 9, 100, 7, 1000], "a lasting and a temporary record");
    assert_eq!(remaining("gone"), [100, 100, 100, 100, 1000], "a deleted record");

    let control = limiter.control();
    assert_eq!(control.labelled("Ann")[0].record.anchor_day, Some(15));
    assert_eq!(control.bans(1).1[0].ban.address, Some([203, 0, 113, 7].into()));
    assert_eq!(control.switch("closed", THEN), Some(Switch::Disabled));
    assert_eq!(control.history()[0].comment.as_deref(), Some("first"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_log_of_format_1_in_redis_is_read() {
    let redis = Redis::start();
    for line in include_str!("fixtures/format-1/redis.tsv").lines() {
        redis.query::<()>(redis::Cmd::new().arg(Vec::from_iter(line.split('\t')))).unwrap();
    }
    let node = join(&redis.url(), FILE).await;
    let limit = async |user: &str| {
        node.get(&format!("/v1/usage?rule=bucket&client={user}")).await["limit"].clone()
    };
    assert_eq!([limit("ann").await, limit("gone").await], [500, 100]);
    assert_eq!(node.get("/v1/rules/published").await["comment"], json!("first"));
}
