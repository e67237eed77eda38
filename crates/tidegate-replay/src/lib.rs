//! Runs access logs through Tidegate rules, on the log's own clock, and says who would be refused.
//!
//! ```
//! use tidegate::rules::{Rate, Rule};
//! use tidegate::Settings;
//! use tidegate_replay::{Log, Options, replay};
//!
//! let rule = Rule::limit("per-address", Rate::per_minute(1)).with_key("ip".parse()?);
//! let settings = Settings { rules: vec![rule], ..Settings::default() };
//! let log = "time,ip\n2024-05-12 10:00:00,192.0.2.1\n2024-05-12 10:00:30,192.0.2.1\n";
//!
//! let report = replay(&settings, vec![Log::new("example", log.as_bytes())], &Options::default())?;
//! assert_eq!((report.requests, report.denied), (2, 1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod census;
mod compare;
mod engine;
mod log;
mod needs;
pub mod report;
mod request;
mod suggest;
mod tally;

use std::io;

use jiff::tz::TimeZone;
use tidegate::Settings;

use self::compare::Comparison;
use self::engine::Engine;
use self::log::{Columns, Logged, Merge};
pub use self::log::{Format, Log, Mapping};
use self::needs::Needs;
use self::report::Report;
use self::request::{ClientNames, LoggedRequest};
use self::suggest::Suggester;
use self::tally::Tally;

/// Half a minute of a log of 1,700 requests a second, in 10 to 30 MB.
pub const DEFAULT_REORDER: usize = 50_000;

/// How to read the logs, and what to find out beyond who is refused.
#[derive(Clone)]
pub struct Options {
    /// Other rules, to learn whom changing to them would hurt.
    pub against: Option<Settings>,
    /// Whether to find the lowest limits that spare most clients.
    pub suggest: bool,
    /// Fields of the log that have unusual names.
    pub fields: Vec<Mapping>,
    /// The zone of times that name none.
    pub timezone: TimeZone,
    /// A `strftime` pattern for the log's times, or `seconds` for a count from its start.
    pub time_format: Option<String>,
    /// How many lines out of place a request may be and still be put in order.
    pub reorder: usize,
    /// Whether to show whole what may be an API key or a token.
    pub full_keys: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            against: None,
            suggest: false,
            fields: Vec::new(),
            timezone: TimeZone::UTC,
            time_format: None,
            reorder: DEFAULT_REORDER,
            full_keys: false,
        }
    }
}

/// Why a replay gave no report.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A log could not be read to its end.
    #[error("cannot read {name}")]
    Read {
        /// The log.
        name: String,
        /// What went wrong.
        source: io::Error,
    },
    /// Nothing in a log is a request.
    #[error(
        "no readable line in {name} ({cause})\nThe formats are: Common and Combined; JSON lines from nginx, \
         Caddy, Traefik, Envoy or Tidegate; CSV with a header that names a time. Each may be gzipped. \
         Name other JSON or CSV fields with --field, such as --field time=when"
    )]
    Unreadable {
        /// The log.
        name: String,
        /// What is wrong with its first line.
        cause: String,
    },
    /// A mapping is for something that nothing reads.
    #[error(
        "--field {0}: no rule reads `{0}`, and it is not one of time, ip, method, host, path, query, status or duration_ms"
    )]
    IdleMapping(String),
    /// A mapping names a field that the logs lack.
    #[error("--field: the log has no field `{0}`")]
    NoSuchField(String),
    /// The engine refused the rules.
    #[error(transparent)]
    Rules(#[from] tidegate::BuildError),
}

/// Replays `logs`, given in any order, through the rules of `settings`.
///
/// Counts are kept in memory: the stores and the data folder of `settings` are never touched.
pub fn replay(settings: &Settings, logs: Vec<Log>, options: &Options) -> Result<Report, Error> {
    let mut columns = Columns::new(&options.fields, &settings.options.forwarded_header);
    let needs = Needs::of(settings, &mut columns);
    let other_needs = options.against.as_ref().map(|other| Needs::of(other, &mut columns));
    if let Some(mapping) = columns.idle_mappings().next() {
        return Err(Error::IdleMapping(mapping.name.clone()));
    }
    let mut log = Merge::open(logs, &columns, options)?;
    let is_absent = |field: &&String| {
        columns.mapped(field).is_some_and(|column| log.seen(column) == Logged::Never)
    };
    if let Some(field) = options.fields.iter().flat_map(|mapping| &mapping.fields).find(is_absent) {
        return Err(Error::NoSuchField(field.clone()));
    }

    let names = ClientNames { full_keys: options.full_keys };
    let judged = needs.judge(&log);
    let mut engine = Engine::new(judged.settings.clone())?;
    let mut tally = Tally::new(&engine, names);
    let mut suggester = options.suggest.then(|| Suggester::new(&judged.settings)).transpose()?;
    let mut comparison =
        other_needs.map(|other| Comparison::new(other.judge(&log), names)).transpose()?;

    while let Some(record) = log.next()? {
        let request = LoggedRequest::new(&record, &columns, &settings.options);
        let decision = engine.decide(&request);
        tally.add(&decision, &request, &engine);
        if let Some(suggester) = &mut suggester {
            suggester.add(&request);
        }
        if let Some(comparison) = &mut comparison {
            comparison.add(&decision, &request, &engine);
        }
    }

    let mut report = tally.into_report(&settings.rules, &judged);
    if let Some(suggester) = suggester {
        suggester.fill_in(&mut report.rules);
    }
    report.against = comparison.map(Comparison::into_report);
    report.notes = needs.notes(&judged, &log);
    report.logs = log.into_reports();
    report.skipped = report.logs.iter().map(|log| log.skipped).sum();
    Ok(report)
}
