//! Access logs in every format: a report adds up and can be shown.
#![no_main]

use std::io::Cursor;
use std::sync::LazyLock;

use tidegate::Settings;
use tidegate_fuzz::settings;
use tidegate_replay::{Log, Options, replay};

const RULES: &str = "
rules:
  - { name: address, key: ip, limit: 2/minute }
  - { name: monthly, match: { path: /v1/** }, key: query.key, quota: 3/month }
  - { name: agent, key: header.user-agent, limit: 2/s, algorithm: sliding_log, charge_when: { status: [4xx] } }
  - { name: in-flight, concurrent: 2 }
";

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| settings(RULES));

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let logs = vec![Log::new("log", Cursor::new(log.to_vec()))];
    let options = Options { suggest: true, reorder: 2, ..Options::default() };
    if let Ok(report) = replay(&SETTINGS, logs, &options) {
        assert_eq!(report.requests, report.allowed + report.denied);
        assert!(!report.to_string().contains('\x1b'));
        assert!(!report.html().to_string().contains("<script"));
    }
});
