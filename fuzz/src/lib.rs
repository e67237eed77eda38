//! What the targets share.

use tidegate::config::Config;
use tidegate::{Clock, Limiter, Settings, Timestamp};

pub fn settings(yaml: &str) -> Settings {
    Settings { data_dir: None, ..Config::parse(yaml, "fuzz.yaml").unwrap().settings }
}

/// On a clock that stands still, so that an input does the same each time.
pub fn limiter(settings: &Settings) -> Limiter {
    let clock = Clock::manual(Timestamp::from_secs(1_715_508_000));
    Limiter::builder(settings.clone()).clock(clock).seed(1).build().unwrap()
}
