//! Requests are replayed in order of time, however they were written down.

use super::*;

const SLIDING: &str =
    "rules: [{ name: per-address, key: ip, limit: 5/minute, algorithm: sliding_log }]";

/// A request a second, from seven clients at random.
fn lines(count: u64) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count)
        .map(|second| combined(second, &format!("192.0.2.{}", random.u8(..7))) + "\n")
        .collect()
}

fn replayed(logs: &[String]) -> Report {
    try_replay(SLIDING, logs, &Options { reorder: 20, ..Options::default() }).unwrap()
}

#[track_caller]
fn assert_same(report: &Report, expected: &Report) {
    assert!(expected.denied > 0);
    assert_eq!(
        (report.requests, most_refused(report)),
        (expected.requests, most_refused(expected))
    );
    assert_eq!(
        (&report.timeline.denied, &report.notes),
        (&expected.timeline.denied, &expected.notes)
    );
}

#[test]
fn lines_slightly_out_of_order_are_sorted() {
    let mut lines = lines(3_000);
    let expected = replayed(&[lines.concat()]);
    lines.chunks_mut(20).for_each(<[_]>::reverse);
    assert_same(&replayed(&[lines.concat()]), &expected);
}

#[test]
fn rotated_files_may_come_in_any_order() {
    let lines = lines(3_000);
    let [a, b, c] = [0, 1, 2].map(|part| lines[part * 1_000..][..1_000].concat());
    assert_same(&replayed(&[c, a, b]), &replayed(&[lines.concat()]));
}

#[test]
fn the_logs_of_several_servers_are_interleaved() {
    let lines = lines(3_000);
    let of_server = |server| lines.iter().skip(server).step_by(3).cloned().collect();
    assert_same(&replayed(&[2, 0, 1].map(of_server)), &replayed(&[lines.concat()]));
}

#[test]
fn one_line_from_the_future_does_not_move_the_clock() {
    let mut lines = lines(3_000);
    let expected = replayed(&[lines.concat()]);
    lines.insert(100, combined(86_400 * 365, "198.51.100.1") + "\n");
    assert_eq!(most_refused(&replayed(&[lines.concat()])), most_refused(&expected));
}

#[test]
fn what_cannot_be_put_in_order_is_skipped_and_said() {
    let lines = lines(3_000);
    let report = replayed(&[lines[1_000..].concat() + &lines[..1_000].concat()]);
    assert_eq!((report.requests, report.skipped), (2_000, 1_000));
    assert!(report.notes[0].contains("1,000 requests skipped: too far out of order"), "{report}");
}
