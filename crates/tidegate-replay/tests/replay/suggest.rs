//! A suggested limit spares whom it says, and one less does not.

use super::*;

/// 300 clients in bursts, a few of them heavy, with costs, durations and statuses.
fn log(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut log, mut millis) = ("time,user,tokens,duration_ms,status\n".to_owned(), START * 1_000);
    for _ in 0..400 {
        let user = (random.f64().powi(3) * 300.0) as u32;
        for _ in 0..random.u8(1..8) {
            millis += random.u64(1..900);
            let status = if random.bool() { 200 } else { 401 };
            log +=
                &format!("{millis},{user},{},{},{status}\n", random.u8(1..5), random.u32(..3_000));
        }
    }
    log
}

#[test]
fn each_suggestion_is_the_lowest_limit_that_spares_its_share() {
    let rules = [
        "limit: N/minute",
        "limit: N/minute, cost: { from: tokens }",
        "limit: N/minute, burst: 3",
        "limit: N/minute, max_delay: 5s",
        "limit: N/minute, algorithm: leaky_bucket",
        "limit: N/minute, algorithm: leaky_bucket, max_delay: 2s, cost: { from: tokens }",
        "limit: N/minute, algorithm: fixed_window",
        "limit: N/minute, algorithm: sliding_window",
        "limit: N/minute, algorithm: sliding_log, cost: { from: tokens }",
        "limit: N/minute, algorithm: sliding_log, charge_when: { status: [401] }",
        "quota: N/day",
        "concurrent: N",
    ];
    for (rule, seed) in rules.into_iter().zip(0..) {
        let log = log(seed);
        let with_limit = |count: u64| {
            format!("rules: [{{ name: r, key: user, {} }}]", rule.replace('N', &count.to_string()))
        };
        let report =
            run_with(&with_limit(5), &log, &Options { suggest: true, ..Options::default() });
        let rule_report = &report.rules[0];
        assert_eq!(
            rule_report.suggest.iter().map(|it| it.spares_percent).collect::<Vec<_>>(),
            [99.0, 99.9, 100.0]
        );
        for suggestion in &rule_report.suggest {
            let spares = |count| {
                let refused = run(&with_limit(count), &log).rules[0].denied_clients;
                refused as f64
                    <= rule_report.clients as f64 * (1.0 - suggestion.spares_percent / 100.0)
            };
            let count = suggestion.count.unwrap();
            assert_eq!((spares(count - 1), spares(count)), (false, true), "{rule}: {suggestion:?}");
        }
    }
}

#[test]
fn no_limit_is_suggested_when_the_burst_is_too_small() {
    let log = (combined(0, "192.0.2.1") + "\n").repeat(3);
    let options = Options { suggest: true, ..Options::default() };
    let report =
        run_with("rules: [{ name: r, key: ip, limit: 9/minute, burst: 2 }]", log, &options);
    assert_eq!(report.rules[0].suggest[2].count, None);
    assert!(report.to_string().contains("unless `burst` is raised"), "{report}");
}
