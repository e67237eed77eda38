//! Replay, from the bytes of a log to its report.

mod algorithms;
mod bad_input;
mod formats;
mod order;
mod report;
mod rules;
mod suggest;

use std::io::Cursor;
use std::path::Path;

use tidegate::Settings;
use tidegate::config::Config;
use tidegate_replay::report::Report;
use tidegate_replay::{Error, Log, Options, replay};

/// 2024-05-12 10:00:00 UTC.
const START: u64 = 1_715_508_000;
const TWO_A_MINUTE: &str =
    "rules: [{ name: per-address, key: ip, limit: 2/minute, algorithm: fixed_window }]";

/// Seconds from the start, and the client. Under [`TWO_A_MINUTE`], those at 20 and 59 are refused.
const TRAFFIC: [(u64, &str); 7] = [
    (0, "192.0.2.1"),
    (10, "192.0.2.1"),
    (15, "2001:db8::7"),
    (20, "192.0.2.1"),
    (59, "192.0.2.1"),
    (60, "192.0.2.1"),
    (61, "2001:db8::7"),
];

fn settings(yaml: &str) -> Settings {
    Config::parse(yaml, Path::new("tidegate.yaml"))
        .unwrap_or_else(|error| panic!("{error}"))
        .settings
}

fn try_replay(yaml: &str, logs: &[impl AsRef<[u8]>], options: &Options) -> Result<Report, Error> {
    let log = |(bytes, number): (&[u8], u32)| {
        Log::new(format!("log{number}"), Cursor::new(bytes.to_vec()))
    };
    replay(&settings(yaml), logs.iter().map(AsRef::as_ref).zip(1..).map(log).collect(), options)
}

fn run(yaml: &str, log: impl AsRef<[u8]>) -> Report {
    run_with(yaml, log, &Options::default())
}

fn run_with(yaml: &str, log: impl AsRef<[u8]>, options: &Options) -> Report {
    try_replay(yaml, &[log], options).unwrap_or_else(|error| panic!("{error}"))
}

fn with_fields(fields: &[&str]) -> Options {
    Options {
        fields: fields.iter().map(|field| field.parse().unwrap()).collect(),
        ..Options::default()
    }
}

/// The time `second`s after the start, in UTC.
fn time(second: u64, format: &str) -> String {
    jiff::Timestamp::from_second((START + second) as i64).unwrap().strftime(format).to_string()
}

fn iso(second: u64) -> String {
    time(second, "%FT%TZ")
}

fn combined(second: u64, client: &str) -> String {
    let time = time(second, "%d/%b/%Y:%T +0000");
    format!(r#"{client} - - [{time}] "GET /v1/items?page=2 HTTP/1.1" 200 512 "-" "curl/8.5.0""#)
}

/// [`TRAFFIC`], a line for each request.
fn traffic(line: impl Fn(u64, &str) -> String) -> String {
    TRAFFIC.iter().map(|&(second, client)| line(second, client) + "\n").collect()
}

#[track_caller]
fn assert_is_the_traffic(report: &Report, skipped: u64) {
    assert_eq!(
        (report.requests, report.allowed, report.denied, report.skipped),
        (7, 5, 2, skipped),
        "{report}"
    );
    assert_eq!((&report.from, &report.to), (&iso(0), &iso(61)), "{report}");
    assert_eq!(
        (report.rules[0].clients, most_refused(report)),
        (2, vec![("192.0.2.1", 2)]),
        "{report}"
    );
}

fn most_refused(report: &Report) -> Vec<(&str, u64)> {
    report.rules[0].top.iter().map(|client| (client.client.as_str(), client.denied)).collect()
}
