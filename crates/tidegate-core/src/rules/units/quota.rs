//! Quotas, and the calendar periods that they run over.

use std::fmt;
use std::str::FromStr;

use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::split_rate;
use crate::Timestamp;
use crate::rules::de::serde_as_text;
use crate::rules::parse::{ParseError, nearest, refuse};

/// So many units in a calendar period.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Quota {
    /// The units allowed in one period.
    pub count: u64,
    /// The period.
    pub period: Period,
}

impl FromStr for Quota {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (count, period) = split_rate(text)?;
        Ok(Self { count, period: period.parse()? })
    }
}

impl fmt::Display for Quota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, self.period)
    }
}

serde_as_text!(Quota);

/// A calendar period, from one local midnight to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Period {
    /// A day, of 23 to 25 hours.
    Day,
    /// Monday to Sunday.
    Week,
    /// A month, from the 1st or from the client's anchor day.
    Month,
    /// January to December.
    Year,
}

impl Period {
    /// The start and the end of the period that holds `now`.
    ///
    /// `anchor_day` moves the start of a month; a month too short for it starts on its last day.
    pub fn bounds(
        self,
        now: Timestamp,
        zone: &TimeZone,
        anchor_day: Option<u8>,
    ) -> (Timestamp, Timestamp) {
        let anchor_day = anchor_day.unwrap_or(1).clamp(1, 31).cast_signed();
        // The calendar ends with the year 9999; whatever follows is one endless period.
        self.try_bounds(now, zone, anchor_day)
            .unwrap_or((Timestamp::from_micros(0), Timestamp::from_micros(u64::MAX)))
    }

    fn try_bounds(
        self,
        now: Timestamp,
        zone: &TimeZone,
        anchor_day: i8,
    ) -> Option<(Timestamp, Timestamp)> {
        let instant = jiff::Timestamp::from_microsecond(now.as_micros().try_into().ok()?).ok()?;
        let today = zone.to_datetime(instant).date();
        let start_of = |offset| {
            let midnight = self.first_day(today, offset, anchor_day)?.at(0, 0, 0, 0);
            let micros = zone.to_timestamp(midnight).ok()?.as_microsecond();
            Some(Timestamp::from_micros(micros.try_into().unwrap_or(0)))
        };
        let (start, end) = (start_of(0)?, start_of(1)?);
        if now < start {
            // The anchor day is still to come this month.
            Some((start_of(-1)?, start))
        } else if now >= end {
            // The clocks went back across midnight, into a day that had already ended.
            Some((end, start_of(2)?))
        } else {
            Some((start, end))
        }
    }

    /// The first day of the period that lies `offset` periods from the one named after `today`.
    fn first_day(self, today: Date, offset: i32, anchor_day: i8) -> Option<Date> {
        match self {
            Self::Day => today.checked_add(offset.days()).ok(),
            Self::Week => {
                let since_monday = i32::from(today.weekday().to_monday_zero_offset());
                today.checked_add((7 * offset - since_monday).days()).ok()
            }
            Self::Month => {
                let month = today.first_of_month().checked_add(offset.months()).ok()?;
                Date::new(month.year(), month.month(), anchor_day.min(month.days_in_month())).ok()
            }
            Self::Year => today.first_of_year().checked_add(offset.years()).ok(),
        }
    }
}

impl FromStr for Period {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let unit = text.strip_prefix('1').unwrap_or(text).trim();
        match unit.to_lowercase().as_str() {
            "d" | "day" | "days" => Ok(Self::Day),
            "w" | "wk" | "week" | "weeks" => Ok(Self::Week),
            "mo" | "mon" | "month" | "months" => Ok(Self::Month),
            "y" | "yr" | "year" | "years" => Ok(Self::Year),
            "m" => refuse!(
                "`{unit}` could mean minutes or months; write `month`, or `minute` in a `limit`"
            ),
            _ => match nearest(unit, ["day", "week", "month", "year"]) {
                Some(period) => refuse!("unknown period `{text}`; did you mean `{period}`?"),
                None => refuse!(
                    "a quota is per `day`, `week`, `month` or `year`; for `{text}`, use `limit`"
                ),
            },
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::Year => "year",
        })
    }
}
