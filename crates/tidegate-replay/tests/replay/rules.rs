//! What rules make of a log, and which of them it cannot judge.

use super::*;

/// A table whose rows start with seconds from the start.
fn table(header: &str, rows: &[(u64, &str)]) -> String {
    let rows: String =
        rows.iter().map(|(second, rest)| format!("{},{rest}\n", iso(*second))).collect();
    format!("time,{header}\n{rows}")
}

#[test]
fn a_rule_that_the_log_cannot_judge_is_named_and_changes_nothing() {
    for (rule, lack) in [
        ("key: header.x-api-key, limit: 1/minute", "`header.x-api-key`"),
        ("key: ip, concurrent: 1", "durations"),
        ("key: [ip, body.username], limit: 1/minute", "`body.username`"),
        ("match: { host: api.example }, limit: 1/minute", "`host`"),
        ("limit: 1/minute, cost: { from: tokens }", "`tokens`"),
        ("limit: 1/minute, settle: { json: [usage.total_tokens] }", "figure to settle by"),
        ("limit: 1/minute, charge_when: { header: x-failed }", "response header `x-failed`"),
    ] {
        let report = run(
            &TWO_A_MINUTE.replace(']', &format!(", {{ name: other, {rule} }}]")),
            traffic(combined),
        );
        assert_is_the_traffic(&report, 0);
        let other = &report.rules[1];
        assert!(!other.judged && other.reason.as_ref().unwrap().contains(lack), "{report}");
    }
}

#[test]
fn a_logged_header_is_a_key_and_a_missing_one_falls_back_to_the_address() {
    let rows = [(0, "192.0.2.1,k1"), (1, "192.0.2.2,k1"), (2, "192.0.2.3,"), (3, "192.0.2.3,-")];
    let report = run(
        "rules: [{ name: api, key: header.x-api-key, limit: 1/minute }]",
        table("ip,http_x_api_key", &rows),
    );
    assert_eq!(most_refused(&report), [("192.0.2.3", 1), ("k1", 1)]);
}

#[test]
fn a_slot_is_held_for_the_logged_duration() {
    let log = table("duration_ms", &[(0, "2500"), (1, "10"), (2, "10"), (3, "10"), (4, "10")]);
    assert_eq!(
        run("rules: [{ name: slots, concurrent: 1 }]", log).timeline.denied,
        [0, 1, 1, 0, 0]
    );
}

#[test]
fn nginx_logs_a_request_when_it_ends() {
    let log = format!("msec,request_time\n{}.0,0.5\n{}.0,3.0\n", START + 2, START + 3);
    assert_eq!(run("rules: [{ name: slots, concurrent: 1 }]", log).timeline.denied, [0, 1]);
}

#[test]
fn only_the_statuses_named_are_charged() {
    let rules = "rules: [{ name: login, limit: 2/hour, charge_when: { status: [401] } }]";
    let log = table("status", &[(0, "200"), (1, "401"), (2, "200"), (3, "401"), (4, "200")]);
    assert_eq!(run(rules, log).timeline.denied, [0, 0, 0, 0, 1]);
}

#[test]
fn token_counts_are_summed_as_the_cost() {
    let rules = "rules: [{ name: llm, limit: 1000/minute, algorithm: fixed_window, cost: { from: tokens } }]";
    let log = table("Prompt,Completion", &[(0, "500,100"), (1, "300,101"), (2, "300,100")]);
    assert_eq!(
        run_with(rules, log, &with_fields(&["tokens=Prompt+Completion"])).timeline.denied,
        [0, 1, 0]
    );
}

#[test]
fn a_reservation_is_settled_by_the_logged_figure() {
    let rules = "rules: [{ name: llm, limit: 1000/hour, cost: 100, settle: { header: x-tokens } }]";
    let log = table("upstream_http_x_tokens", &[(0, "5"), (1, "950"), (2, "5")]);
    assert_eq!(run(rules, log).timeline.denied, [0, 0, 1]);
}

#[test]
fn a_shadow_rule_reports_and_denies_nothing() {
    let report = run(&TWO_A_MINUTE.replace("key: ip", "key: ip, shadow: true"), traffic(combined));
    assert_eq!((report.denied, report.rules[0].denied, report.rules[0].would_deny), (0, 0, 2));
}

#[test]
fn a_ban_runs_on_the_logs_clock() {
    let rules =
        "rules: [{ name: strict, key: ip, limit: 1/10s, ban: { after: 2/minute, for: 10m } }]";
    let log: String =
        [0, 1, 2, 3, 100, 200, 700].map(|second| combined(second, "192.0.2.1") + "\n").concat();
    let report = run(rules, log);
    assert!(report.allowed == 2 && report.banned >= 2, "{report}");
}

#[test]
fn a_quota_follows_the_logs_calendar() {
    let rules = "rules: [{ name: daily, quota: 1/day, timezone: Europe/Berlin }]";
    let midnight = 12 * 3_600;
    let report = run(rules, table("ip", &[(0, "a"), (midnight - 1, "a"), (midnight, "a")]));
    assert_eq!((report.allowed, report.denied), (2, 1));
}

#[test]
fn the_files_store_and_data_folder_are_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().display();
    let rules = format!(
        "store: redis+unix://{path}/redis.sock\ndata_dir: {path}/data\nrules: [{{ name: daily, quota: 5/day }}]"
    );
    assert_eq!(run(&rules, traffic(combined)).denied, 2);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn against_lists_whom_a_change_hurts_and_helps() {
    let stricter = TWO_A_MINUTE.replace("2/minute", "1/hour");
    let compare = |first: &str, second: &str| {
        let options = Options { against: Some(settings(second)), ..Options::default() };
        run_with(first, traffic(combined), &options).against.unwrap()
    };
    let against = compare(TWO_A_MINUTE, &stricter);
    let hurt: Vec<_> = against
        .hurt
        .iter()
        .map(|it| (it.client.as_str(), it.denied_before, it.denied_after))
        .collect();
    assert_eq!(hurt, [("192.0.2.1", 2, 4), ("2001:db8::/64", 0, 1)]);
    assert_eq!((against.denied, against.newly_denied, against.helped.len()), (5, 3, 0));

    let against = compare(&stricter, TWO_A_MINUTE);
    assert_eq!((against.hurt.len(), against.helped.len(), against.newly_allowed), (0, 2, 3));
}
