//! Reads access logs of several formats as one stream of requests, in order of time.

mod columns;
mod combined;
mod json;
mod lines;
mod merge;
mod row;
mod source;
mod table;
mod time;

use std::fmt;
use std::io::Read;
use std::time::Duration;

use serde::Serialize;

pub use self::columns::Mapping;
pub(crate) use self::columns::{Column, Columns};
pub(crate) use self::merge::Merge;
pub(crate) use self::row::{Logged, Record};

/// Enough to see what is wrong with a log; the count covers the rest.
const SKIPS_LISTED: usize = 100;

/// A log to replay, plain or gzipped.
pub struct Log {
    name: String,
    input: Box<dyn Read>,
}

impl Log {
    /// A log that messages will call `name`.
    pub fn new(name: impl Into<String>, input: impl Read + 'static) -> Self {
        Self { name: name.into(), input: Box::new(input) }
    }
}

/// What a log turned out to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Common or Combined Log Format.
    Combined,
    /// JSON lines from nginx, Tidegate or anything else.
    Json,
    /// Caddy's JSON lines.
    Caddy,
    /// Traefik's JSON lines.
    Traefik,
    /// Envoy's JSON lines.
    Envoy,
    /// A table with a header.
    Csv,
}

impl Format {
    /// Three servers call a field `duration`, each in its own unit.
    fn duration_unit(self) -> Option<Duration> {
        match self {
            Self::Caddy => Some(Duration::from_secs(1)),
            Self::Envoy => Some(Duration::from_millis(1)),
            Self::Traefik => Some(Duration::from_nanos(1)),
            Self::Combined | Self::Json | Self::Csv => None,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Combined => "Common or Combined",
            Self::Json => "JSON lines",
            Self::Caddy => "Caddy JSON",
            Self::Traefik => "Traefik JSON",
            Self::Envoy => "Envoy JSON",
            Self::Csv => "CSV",
        })
    }
}

/// Why a line was skipped.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("not a request in a known format")]
    NotARequest,
    #[error("not valid JSON")]
    BadJson,
    #[error("a JSON array; make a line of each entry, as `jq -c '.[]'` does")]
    JsonArray,
    #[error(
        "the separator in `{0:.40}` may mark thousands or a fraction; save the costs as plain digits"
    )]
    GroupedNumber(String),
    #[error("a quote is never closed")]
    OpenQuote,
    #[error("longer than 1 MiB")]
    TooLong,
    #[error("no time; if its field has an unusual name, give it with --field time=NAME")]
    NoTime,
    #[error(
        "cannot read the time `{0:.40}`; give its form with --time-format, such as '%Y%m%d %H%M%S'"
    )]
    Time(String),
    #[error(
        "`{0:.40}` may have the day or the month first; say which with --time-format, such as '%d/%m/%Y %H:%M:%S'"
    )]
    AmbiguousDate(String),
    #[error(
        "`{0:.40}` is not a Unix time; if it counts seconds from the log's start, use --time-format seconds"
    )]
    SmallNumber(String),
    #[error(
        "too far out of order; give rotated files one by one, sort the log, or raise --reorder"
    )]
    OutOfOrder,
}

/// The lines of one log that were not replayed.
#[derive(Debug, Default)]
struct Skips {
    count: u64,
    first: Vec<(u64, Flaw)>,
}

impl Skips {
    fn add(&mut self, line: u64, flaw: Flaw) {
        self.count += 1;
        if self.first.len() < SKIPS_LISTED {
            self.first.push((line, flaw));
        }
    }
}
