//! Reads what a response says about the caller's allowance, in any common dialect.

use std::time::Duration;

use http::{HeaderMap, HeaderName, header};
use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};

use crate::http::names;

/// A reset from here on is a Unix time, not a wait: as a wait it would be over 31 years.
const FIRST_UNIX_TIME: f64 = 1e9;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Advice {
    pub(super) remaining: Option<u64>,
    /// How long to send nothing.
    pub(super) pause: Option<Duration>,
}

impl Advice {
    pub(super) fn read(headers: &HeaderMap, local_time: Timestamp) -> Self {
        let text = |name: &HeaderName| Some(headers.get(name)?.to_str().ok()?.trim());
        let now = || server_time(text(&header::DATE).and_then(http_date), local_time);
        let wait = |value: &str| match value.parse::<f64>() {
            Ok(time) if time >= FIRST_UNIX_TIME => {
                let seconds = if time >= FIRST_UNIX_TIME * 1e3 { time / 1e3 } else { time };
                seconds_of(seconds - now().as_duration().as_secs_f64())
            }
            Ok(seconds) => seconds_of(seconds),
            Err(_) => seconds_of(http_date(value)?.duration_since(now()).as_secs_f64()),
        };
        let pair = |remaining, reset| Some((text(remaining)?.parse().ok()?, text(reset)));

        let lines = headers.get_all(&names::RATELIMIT).into_iter();
        let policies = lines.filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(','));
        let (remaining, reset) = policies
            .filter_map(policy)
            .chain(pair(&names::IETF_REMAINING, &names::IETF_RESET))
            .chain(pair(&names::REMAINING, &names::RESET))
            .map(|(remaining, reset)| (remaining, reset.filter(|_| remaining == 0).and_then(wait)))
            .min_by_key(|&(remaining, reset)| (remaining, std::cmp::Reverse(reset)))
            .unzip();
        Self { remaining, pause: text(&header::RETRY_AFTER).and_then(wait).or(reset.flatten()) }
    }
}

/// The remaining units and the reset in one member of a `RateLimit` list.
fn policy(member: &str) -> Option<(u64, Option<&str>)> {
    let parameter = |keys: [&str; 2]| {
        let mut pairs = member.split(';').filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(key, _)| keys.contains(key)).map(|(_, value)| value)
    };
    Some((parameter(["a", "r"])?.parse().ok()?, parameter(["w", "t"])))
}

/// `Date` is cut to whole seconds, so the local clock is the better one while the two agree.
fn server_time(date: Option<Timestamp>, local: Timestamp) -> Timestamp {
    let agreement = SignedDuration::ZERO..SignedDuration::from_secs(2);
    date.filter(|date| !agreement.contains(&local.duration_since(*date))).unwrap_or(local)
}

fn http_date(text: &str) -> Option<Timestamp> {
    DateTimeParser::new().parse_timestamp(text).ok()
}

fn seconds_of(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds.clamp(0.0, FIRST_UNIX_TIME)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads `headers` at Fri, 15 Jan 2027 08:00:00.5 GMT, as (remaining, pause in seconds).
    fn read(headers: &[(&'static str, &str)]) -> (Option<u64>, Option<f64>) {
        let map = headers.iter().map(|(k, v)| (HeaderName::from_static(k), v.parse().unwrap()));
        let now = Timestamp::from_millisecond(1_800_000_000_500).unwrap();
        let advice = Advice::read(&map.collect(), now);
        (advice.remaining, advice.pause.map(|pause| pause.as_secs_f64()))
    }

    #[test]
    fn a_reset_is_a_unix_time_or_a_wait() {
        for (reset, wait) in [("1800000030", 29.5), ("1800000030000", 29.5), ("30", 30.0)] {
            let headers = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", reset)];
            assert_eq!(read(&headers), (Some(0), Some(wait)));
        }
    }

    #[test]
    fn the_servers_date_corrects_a_wrong_local_clock() {
        let at = |date| {
            read(&[
                ("x-ratelimit-remaining", "0"),
                ("x-ratelimit-reset", "1800000030"),
                ("date", date),
            ])
        };
        assert_eq!(at("Fri, 15 Jan 2027 08:00:00 GMT").1, Some(29.5));
        assert_eq!(at("Fri, 15 Jan 2027 08:00:20 GMT").1, Some(10.0));
        assert_eq!(at("Fri, 15 Jan 2027 07:59:00 GMT").1, Some(90.0));
    }

    #[test]
    fn the_tightest_ietf_policy_counts() {
        assert_eq!(read(&[("ratelimit", r#""a";a=9;w=5, "b";a=4;w=60"#)]), (Some(4), None));
        assert_eq!(read(&[("ratelimit", r#""a";r=0;t=5,"b";r=0;t=60"#)]), (Some(0), Some(60.0)));
        let draft_6 = [("ratelimit-remaining", "0"), ("ratelimit-reset", "7")];
        assert_eq!(read(&draft_6), (Some(0), Some(7.0)));
    }

    #[test]
    fn retry_after_wins_over_a_reset() {
        assert_eq!(read(&[("ratelimit", "a;a=0;w=60"), ("retry-after", "2")]).1, Some(2.0));
        assert_eq!(read(&[("retry-after", "Fri, 15 Jan 2027 08:00:10 GMT")]), (None, Some(9.5)));
    }

    #[test]
    fn nonsense_is_no_advice() {
        let headers =
            [("ratelimit", ";;="), ("x-ratelimit-remaining", "-1"), ("retry-after", "NaN")];
        assert_eq!(read(&headers), (None, None));
    }
}
