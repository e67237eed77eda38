//! Where a quota's periods begin and end.

use proptest::prelude::*;
use tidegate::Timestamp;
use tidegate::rules::Period::{Day, Month, Week, Year};
use tidegate::rules::TimeZone;

fn at(utc: &str) -> Timestamp {
    Timestamp::from_secs(format!("{utc}Z").parse::<jiff::Timestamp>().unwrap().as_second() as u64)
}

#[test]
fn periods_follow_the_local_calendar() {
    #[rustfmt::skip]
    let cases = [
        (Month, "UTC", None, "2027-03-31T12:00", "2027-03-01T00:00", "2027-04-01T00:00"),
        (Month, "UTC", None, "2028-02-29T23:59", "2028-02-01T00:00", "2028-03-01T00:00"),
        (Year, "UTC", None, "2028-12-31T12:00", "2028-01-01T00:00", "2029-01-01T00:00"),
        (Week, "UTC", None, "2027-01-03T23:59", "2026-12-28T00:00", "2027-01-04T00:00"),
        (Day, "Asia/Tokyo", None, "2027-05-01T14:59:59", "2027-04-30T15:00", "2027-05-01T15:00"),
        // Days of 23 and 25 hours, and one whose midnight is skipped.
        (Day, "Europe/Berlin", None, "2026-03-29T12:00", "2026-03-28T23:00", "2026-03-29T22:00"),
        (Day, "Europe/Berlin", None, "2026-10-25T12:00", "2026-10-24T22:00", "2026-10-25T23:00"),
        (Day, "America/Sao_Paulo", None, "2018-11-04T12:00", "2018-11-04T03:00", "2018-11-05T02:00"),
        (Month, "UTC", Some(15), "2027-01-14T12:00", "2026-12-15T00:00", "2027-01-15T00:00"),
        (Month, "UTC", Some(31), "2027-03-01T00:00", "2027-02-28T00:00", "2027-03-31T00:00"),
        (Month, "UTC", Some(31), "2028-02-28T12:00", "2028-01-31T00:00", "2028-02-29T00:00"),
    ];
    for (period, zone, anchor, now, start, end) in cases {
        let bounds = period.bounds(at(now), &TimeZone::get(zone).unwrap(), anchor);
        assert_eq!(bounds, (at(start), at(end)), "{period} in {zone} at {now}");
    }
}

proptest! {
    #[test]
    fn periods_leave_no_gap_and_never_overlap(
        seconds in 100_000_000..4_000_000_000u64,
        period in prop::sample::select(vec![Day, Week, Month, Year]),
        zone in prop::sample::select(vec!["America/Havana", "Pacific/Apia", "Australia/Lord_Howe"]),
        anchor in 1..=31u8,
    ) {
        let bounds = |now| period.bounds(now, &TimeZone::get(zone).unwrap(), Some(anchor));
        let now = Timestamp::from_secs(seconds);
        let (start, end) = bounds(now);
        prop_assert!(start <= now && now < end);
        prop_assert_eq!(bounds(end.minus_micros(1)), (start, end));
        prop_assert_eq!(bounds(end).0, end);
    }
}
