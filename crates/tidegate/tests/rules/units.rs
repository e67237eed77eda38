//! Numbers and units, as people type them.

use std::time::Duration;

use proptest::prelude::*;
use tidegate::rules::{Allowance, Count, Percent, Quota, Rate, Size, Span, Statuses};

fn rate(count: u64, millis: u64) -> Rate {
    Rate::new(count, Duration::from_millis(millis)).unwrap()
}

#[test]
fn rates_read_as_people_type_them() {
    for (spellings, expected) in [
        (
            &["100/minute", "100/min", "100/m", "100 per minute", "100/MINUTE"][..],
            rate(100, 60_000),
        ),
        (&[" 100 / 1 min ", "100 requests Per Minute", "100r/m", "100rpm"], rate(100, 60_000)),
        (&["5/15m", "5 every 15 minutes", "5/0.25h", "5/14m60s"], rate(5, 900_000)),
        (&["1_000/s", "1,000/s", "1 000/sec", "1k/S", "1K/second"], rate(1_000, 1_000)),
        (&["10k/hour"], rate(10_000, 3_600_000)),
        (&["1M/30d", "1 million/30 days"], rate(1_000_000, 30 * 86_400_000)),
        (&["1,000,000,000,000/1ms", "1T/ms"], rate(Count::MAX, 1)),
        (&["0/minute"], rate(0, 60_000)),
    ] {
        for text in spellings {
            assert_eq!(text.parse(), Ok(expected), "{text}");
        }
    }
}

#[test]
fn a_doubtful_rate_is_refused_with_the_reason() {
    for (text, reason) in [
        ("5/1M", "minutes or months"),
        ("100/month", "belong to `quota`"),
        ("100/year", "belong to `quota`"),
        ("100/minuet", "did you mean `minute`"),
        ("1,5/s", "ambiguous"),
        ("1.000/s", "fraction or thousands"),
        ("0.5/s", "whole number"),
        ("-1/s", "whole number"),
        ("100", "not a rate"),
        ("100/60", "needs a unit"),
        ("minute/100", "not a count"),
        ("1/0s", "from `1ms`"),
        ("1/367d", "to `366d`"),
        ("1000000000001/s", "largest count"),
        ("99999999999999999999999999999999999999999999/s", "largest count"),
    ] {
        let message = text.parse::<Rate>().unwrap_err().to_string();
        assert!(message.contains(reason), "{text}: {message}");
    }
}

#[test]
fn quotas_are_per_calendar_period() {
    assert_eq!("1M per Month".parse::<Quota>().unwrap().to_string(), "1000000/month");
    assert!("5/hour".parse::<Quota>().unwrap_err().to_string().contains("use `limit`"));
    assert!("5/m".parse::<Quota>().unwrap_err().to_string().contains("minutes or months"));
}

#[test]
fn percentages_need_their_sign_and_round_down() {
    assert_eq!("0".parse(), Ok(Percent::ZERO));
    assert_eq!("2.5 %".parse::<Percent>().unwrap().of(79), 1);
    assert!("0.05".parse::<Percent>().unwrap_err().to_string().contains("with `%`"));
}

#[test]
fn sizes_and_statuses_have_their_usual_spellings() {
    let sizes = ["4096", "4KiB", "4 kB", "1.5M"].map(|text| text.parse::<Size>().unwrap().0);
    assert_eq!(sizes, [4096, 4096, 4000, 3 << 19]);
    let statuses: Statuses = "4XX, 500-502".parse().unwrap();
    assert_eq!(
        [399, 400, 499, 502, 503].map(|it| statuses.contains(it)),
        [false, true, true, true, false]
    );
    assert!("40".parse::<Statuses>().is_err());
}

proptest! {
    #[test]
    fn a_rate_reads_back_as_it_is_shown(count in 0..=Count::MAX, millis in 1..=366 * 86_400_000u64) {
        prop_assert_eq!(rate(count, millis).to_string().parse(), Ok(rate(count, millis)));
    }

    #[test]
    fn whatever_is_accepted_reads_back(text in "[0-9]{0,3}[ ,._kMé]{0,2}[0-9]{0,3}(/| per |)[0-9.]{0,2}(ms|s|M|d|month|İ|)") {
        if let Ok(allowance) = text.parse::<Allowance>() {
            prop_assert_eq!(allowance.to_string().parse(), Ok(allowance));
        }
        if let Ok(span) = text.parse::<Span>() {
            prop_assert_eq!(span.to_string().parse(), Ok(span));
        }
    }
}
