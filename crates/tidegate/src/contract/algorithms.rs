//! The arithmetic of each algorithm, and of the calendar.

use std::time::Duration;

use super::fleet::{Backend, START, instant, reading};
use crate::{Algorithm, Ruling};

const DAY: f64 = 86_400.0;

on_every_store!(
    fn a_pause_refills_the_burst_and_no_more(store: Backend) {
        let fleet = store.rule("limit: 4/s");
        assert_eq!([fleet.allowed_of(5), fleet.at(10.0).allowed_of(5)], [4, 4]);
    }

    fn a_long_pause_overflows_nothing(store: Backend) {
        let fleet = store.rule("limit: 1000000/s");
        assert!(fleet.allows());
        assert_eq!(reading(&fleet.at(30.0 * DAY).spend(1)).remaining, 999_999);
    }

    fn the_rate_refills_and_the_burst_caps(store: Backend) {
        let fleet = store.rule("limit: 200/s, burst: 400, tolerance: 0");
        assert_eq!([fleet.allowed_of(450), fleet.at(1.0).allowed_of(300)], [400, 200]);
    }

    fn a_cost_above_the_size_is_refused_for_good_and_charges_nothing(store: Backend) {
        for algorithm in Algorithm::ALL {
            let fleet = store.rule(&format!("limit: 8/min, algorithm: {algorithm}"));
            assert!(fleet.spend(3).is_allowed(), "{algorithm}");
            let impossible = fleet.spend(50);
            assert_eq!(impossible.verdicts[0].ruling, Ruling::Over { retry_after: None });
            assert_eq!(impossible.retry_after_secs(), None);
            let rest = fleet.spend(5);
            assert_eq!((rest.is_allowed(), reading(&rest).remaining), (true, 0), "{algorithm}");
        }
    }

    fn a_limit_of_zero_refuses_all(store: Backend) {
        for algorithm in Algorithm::ALL {
            let fleet = store.rule(&format!("limit: 0/min, algorithm: {algorithm}"));
            assert_eq!(fleet.allowed_of(2) + fleet.at(DAY).allowed_of(2), 0, "{algorithm}");
        }
    }

    fn a_part_of_a_unit_is_never_rounded_up(store: Backend) {
        let fleet = store.rule("limit: 1/20s");
        let allowed = [0.0, 11.0, 19.999, 20.0].map(|time| fleet.at(time).allows());
        assert_eq!(allowed, [true, false, false, true]);
    }

    fn the_largest_limit_and_longest_window_are_exact(store: Backend) {
        let fleet = store.rule("limit: 1000000000000/365d, tolerance: 0");
        assert!(fleet.spend(1_000_000_000_000).is_allowed());
        assert_eq!(fleet.at(73.0 * DAY).remaining(), 200_000_000_000);
    }

    fn a_log_counts_simultaneous_requests_one_by_one(store: Backend) {
        let fleet = store.rule("limit: 3/min, algorithm: sliding_log");
        assert_eq!(
            [fleet.allowed_of(10), fleet.at(59.9).allowed_of(1), fleet.at(60.0).allowed_of(9)],
            [3, 0, 3]
        );
    }

    fn a_sliding_window_weighs_the_previous_one(store: Backend) {
        let fleet = store.rule("limit: 7/min, algorithm: sliding_window");
        assert_eq!([fleet.allowed_of(5), fleet.at(90.0).allowed_of(3)], [5, 3]);
        assert_eq!(fleet.allowed_of(3), 1, "5 / 2 + 3 leaves room for one");
    }

    fn fixed_windows_start_with_the_epoch(store: Backend) {
        let fleet = store.rule("limit: 2/min, algorithm: fixed_window");
        assert_eq!([fleet.at(59.0).allowed_of(3), fleet.at(60.0).allowed_of(3)], [2, 2]);
    }

    fn a_leaky_bucket_releases_evenly(store: Backend) {
        let fleet = store.rule("limit: 10/s, algorithm: leaky_bucket, max_delay: 300ms");
        let delays: Vec<_> = (0..5)
            .map(|_| fleet.spend(1))
            .map(|it| it.is_allowed().then_some(it.delay.as_millis()))
            .collect();
        assert_eq!(delays, [Some(0), Some(100), Some(200), Some(300), None]);
    }

    fn steady_traffic_within_the_limit_always_passes(store: Backend) {
        for algorithm in Algorithm::ALL {
            let fleet = store.rule(&format!("limit: 1000/min, algorithm: {algorithm}"));
            assert!(
                (0..30).all(|step| fleet.at(f64::from(step) * 20.0).spend(100).is_allowed()),
                "{algorithm}"
            );
        }
    }

    fn a_window_of_months_holds(store: Backend) {
        let fleet = store.rule("limit: 2/90d, algorithm: sliding_log");
        let allowed = [0.0, 1.0, 2.0, 30.0, 60.0].map(|day| fleet.at(day * DAY).allows());
        assert_eq!(allowed, [true, true, false, false, false]);
    }

    fn a_late_timestamp_credits_no_interval_twice(store: Backend) {
        let fleet = store.rule("limit: 3/s");
        assert_eq!(fleet.at(100.0).allowed_of(3), 3);
        assert_eq!(fleet.at(99.0).allowed_of(1) + fleet.at(100.0).allowed_of(3), 0);
    }

    fn a_clock_that_is_set_back_locks_nobody_out(store: Backend) {
        for algorithm in Algorithm::ALL {
            let fleet = store.rule(&format!("limit: 2/s, algorithm: {algorithm}"));
            while fleet.allows() {}
            fleet.clock.step(-3_600_000_000);
            let waits = if algorithm == Algorithm::SlidingWindow { 2 } else { 1 };
            assert!((0..waits).any(|_| fleet.pass(Duration::from_secs(1)).allows()), "{algorithm}");
        }
    }

    fn a_month_is_as_long_as_the_calendar_says(store: Backend) {
        let fleet = store.rule("quota: 10/month");
        assert_eq!(fleet.allowed_of(11), 10);
        let refusal = fleet.on(instant("2027-03-31T12:00Z")).spend(1);
        assert_eq!(refusal.retry_after_secs(), Some(43_200));
        assert_eq!(reading(&refusal).window, Some(Duration::from_secs(31 * 86_400)));
        assert_eq!(fleet.on(instant("2027-04-01T00:00Z")).allowed_of(11), 10);
    }

    fn a_leap_day_belongs_to_february(store: Backend) {
        let fleet = store.rule("quota: 1/month");
        assert!(fleet.on(instant("2028-02-01T00:00Z")).allows());
        assert_eq!(
            fleet.on(instant("2028-02-29T00:00Z")).spend(1).retry_after_secs(),
            Some(86_400)
        );
    }

    fn a_day_ends_at_local_midnight(store: Backend) {
        let fleet = store.rule("quota: 1/day, timezone: Asia/Tokyo");
        assert!(fleet.allows());
        assert_eq!(fleet.on(instant("2027-03-01T14:59:59Z")).spend(1).retry_after_secs(), Some(1));
        assert!(fleet.on(instant("2027-03-01T15:00Z")).allows());
    }

    fn days_follow_daylight_saving(store: Backend) {
        let fleet = store.rule("quota: 1/day, timezone: Europe/Berlin");
        for (midnight, hours) in [("2027-03-28T00:00+01:00", 23), ("2027-10-31T00:00+02:00", 25)] {
            assert!(fleet.on(instant(midnight)).allows());
            assert_eq!(fleet.spend(1).retry_after_secs(), Some(hours * 3_600));
            assert!(!fleet.pass(Duration::from_secs(hours * 3_600 - 1)).allows());
            assert!(fleet.pass(Duration::from_secs(1)).allows());
        }
    }

    fn a_week_starts_on_monday(store: Backend) {
        let fleet = store.rule("quota: 1/week");
        assert_eq!(
            reading(&fleet.at(2.0 * DAY).spend(1)).reset_at,
            START + Duration::from_secs(7 * 86_400)
        );
    }
);
