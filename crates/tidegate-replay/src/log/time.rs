//! Reads times and durations as servers and spreadsheets spell them.

use std::time::Duration;

use jiff::SignedDuration;
use jiff::fmt::temporal::Pieces;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::TimeZone;
use tidegate::Timestamp;

use super::Flaw;

const COMMON_LOG_FORMAT: &str = "%d/%b/%Y:%H:%M:%S%.f %z";
/// Spellings of a date that can be read only one way.
const DATES: [&str; 9] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%b/%Y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
];
const TIMES: [&str; 7] = [
    " %H:%M:%S%.f",
    " %H:%M:%S%.f %z",
    " %H:%M:%S%.f %:z",
    ":%H:%M:%S%.f",
    " %I:%M:%S%.f %p",
    " %H:%M",
    " %I:%M %p",
];
/// The `--time-format` of a trace that counts from its own start.
const ELAPSED_SECONDS: &str = "seconds";

/// Reads one log's times. Neighbouring lines mostly share their spelling, and often their value.
pub(super) struct TimeReader {
    zone: TimeZone,
    given_format: Option<String>,
    likely_format: String,
    last: Option<(String, Timestamp)>,
    pub(super) has_fractions: bool,
}

impl TimeReader {
    pub(super) fn new(zone: TimeZone, given_format: Option<String>) -> Self {
        Self {
            zone,
            given_format,
            likely_format: COMMON_LOG_FORMAT.into(),
            last: None,
            has_fractions: false,
        }
    }

    pub(super) fn read(&mut self, text: &str) -> Result<Timestamp, Flaw> {
        if let Some((_, time)) = self.last.as_ref().filter(|(last, _)| last == text) {
            return Ok(*time);
        }
        let time = self.parse(text).and_then(|time| u64::try_from(time.as_microsecond()).ok());
        // An engine's clock has a range, and no log is from the next century.
        let time =
            time.filter(|&micros| micros < 4_102_444_800_000_000).ok_or_else(|| flaw_of(text))?;
        self.has_fractions |= time % 1_000_000 != 0;
        let last = self.last.get_or_insert((String::new(), Timestamp::from_micros(time)));
        text.clone_into(&mut last.0);
        last.1 = Timestamp::from_micros(time);
        Ok(last.1)
    }

    fn parse(&mut self, text: &str) -> Option<jiff::Timestamp> {
        let given = match self.given_format.as_deref() {
            Some(ELAPSED_SECONDS) => unix_time(text, 1_000_000),
            Some(format) => self.with_format(format, text),
            None => None,
        };
        given
            .or_else(|| self.with_format(&self.likely_format, text))
            .or_else(|| unix_time(text, micros_per_unit(text)?))
            .or_else(|| self.iso_8601(text))
            .or_else(|| rfc2822::DateTimeParser::new().parse_timestamp(text).ok())
            .or_else(|| self.with_any_format(text))
    }

    fn iso_8601(&self, text: &str) -> Option<jiff::Timestamp> {
        let in_utc = text.strip_suffix("UTC").or_else(|| text.strip_suffix("GMT"));
        let pieces = Pieces::parse(in_utc.unwrap_or(text).trim_end()).ok()?;
        let civil = pieces.date().to_datetime(pieces.time()?);
        match pieces.to_numeric_offset() {
            Some(offset) => offset.to_timestamp(civil).ok(),
            None if in_utc.is_some() => TimeZone::UTC.to_timestamp(civil).ok(),
            None => self.zone.to_timestamp(civil).ok(),
        }
    }

    fn with_format(&self, format: &str, text: &str) -> Option<jiff::Timestamp> {
        let parsed = strtime::parse(format, text).ok()?;
        if parsed.offset().is_some() || parsed.timestamp().is_some() {
            return parsed.to_timestamp().ok();
        }
        self.zone.to_timestamp(parsed.to_datetime().ok()?).ok()
    }

    fn with_any_format(&mut self, text: &str) -> Option<jiff::Timestamp> {
        // A stray line need not cost sixty attempts.
        if !text.contains(':') || text.len() > 48 {
            return None;
        }
        let mut formats =
            DATES.iter().flat_map(|date| TIMES.iter().map(move |time| format!("{date}{time}")));
        let (time, format) = formats.find_map(|format| {
            // `%Y` also takes the 05 of 05/12/24, which gives a year before 1970.
            Some((self.with_format(&format, text).filter(|time| time.as_second() >= 0)?, format))
        })?;
        self.likely_format = format;
        Some(time)
    }
}

fn flaw_of(text: &str) -> Flaw {
    let date: Vec<_> =
        text.split([' ', ',', 'T']).next().unwrap_or_default().split(['/', '-', '.']).collect();
    let is_short_number = |part: &&str| part.len() <= 2 && part.parse::<u8>().is_ok();
    match date.as_slice() {
        [first, second, _] if [*first, *second].iter().all(is_short_number) => {
            Flaw::AmbiguousDate(text.into())
        }
        _ if text.parse::<f64>().is_ok() => Flaw::SmallNumber(text.into()),
        _ => Flaw::Time(text.into()),
    }
}

/// A Unix time's unit, from seconds to nanoseconds, shows in its length.
fn micros_per_unit(text: &str) -> Option<f64> {
    let magnitude: f64 = text.replace(',', ".").parse().ok()?;
    [1e6, 1e3, 1.0, 1e-3].into_iter().find(|micros| (1e14..4.2e15).contains(&(magnitude * micros)))
}

/// A double holds today's time to a quarter of a microsecond, so rounding restores the digits.
fn unix_time(text: &str, micros_per_unit: impl Into<f64>) -> Option<jiff::Timestamp> {
    let micros = text.replace(',', ".").parse::<f64>().ok()? * micros_per_unit.into();
    micros.is_finite().then(|| jiff::Timestamp::from_microsecond(micros.round() as i64).ok())?
}

/// A number of `unit`s, or a duration that names its own unit, such as `12ms`.
pub(super) fn duration(text: &str, unit: Option<Duration>) -> Option<Duration> {
    match text.replace(',', ".").parse::<f64>() {
        Ok(number) => Duration::try_from_secs_f64(number * unit?.as_secs_f64()).ok(),
        Err(_) => text.parse::<SignedDuration>().ok()?.try_into().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2024-05-12 14:30:05 UTC.
    const INSTANT: u64 = 1_715_524_205_000_000;

    fn read(text: &str, format: Option<&str>) -> Result<u64, Flaw> {
        TimeReader::new(TimeZone::UTC, format.map(Into::into)).read(text).map(Timestamp::as_micros)
    }

    #[test]
    fn every_unambiguous_spelling_gives_the_same_instant() {
        for text in [
            "12/May/2024:14:30:05 +0000",
            "12/may/2024:07:30:05 -0700",
            "12/May/2024:14:30:05",
            "2024-05-12T14:30:05Z",
            "2024-05-12T20:00:05+05:30",
            "2024-05-12 14:30:05",
            "2024-05-12 14:30:05 UTC",
            "2024-05-12 16:30:05 +0200",
            "2024/05/12 14:30:05",
            "12.05.2024 14:30:05",
            "12 May 2024 14:30:05",
            "May 12, 2024 2:30:05 PM",
            "Sun, 12 May 2024 14:30:05 GMT",
            "1715524205",
            "1715524205000",
            "1715524205000000",
            "1715524205000000000",
            "1.715524205e9",
        ] {
            assert_eq!(read(text, None), Ok(INSTANT), "{text}");
        }
    }

    #[test]
    fn fractions_keep_their_microseconds() {
        for text in [
            "2024-05-12 14:30:05.9799600",
            "1715524205.97996",
            "1715524205,97996",
            "1715524205979.96",
        ] {
            assert_eq!(read(text, None), Ok(INSTANT + 979_960), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_time_needs_a_format() {
        for text in ["05/12/2024 14:30:05", "05/12/24 14:30:05", "12-05-2024 14:30"] {
            assert_eq!(read(text, None), Err(Flaw::AmbiguousDate(text.into())));
        }
        assert_eq!(read("05/12/2024 14:30:05", Some("%m/%d/%Y %T")), Ok(INSTANT));
        assert_eq!(read("45424.6", None), Err(Flaw::SmallNumber("45424.6".into())));
        assert_eq!(read("1.5", Some("seconds")), Ok(1_500_000));
        assert_eq!(read("2024-05-12", None), Err(Flaw::Time("2024-05-12".into())));
    }

    #[test]
    fn the_zone_applies_only_to_times_without_an_offset() {
        let mut reader = TimeReader::new(TimeZone::fixed(jiff::tz::offset(2)), None);
        for text in ["2024-05-12 16:30:05", "2024-05-12T14:30:05Z", "2024-05-12 14:30:05 UTC"] {
            assert_eq!(reader.read(text).map(Timestamp::as_micros), Ok(INSTANT), "{text}");
        }
    }

    #[test]
    fn a_duration_needs_a_unit() {
        assert_eq!(
            duration("0.25", Some(Duration::from_secs(1))),
            Some(Duration::from_millis(250))
        );
        assert_eq!(duration("250ms", None), Some(Duration::from_millis(250)));
        assert_eq!(duration("250", None), None);
        assert_eq!(duration("-1", Some(Duration::from_secs(1))), None);
    }
}
