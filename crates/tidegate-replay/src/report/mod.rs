//! What a replay found. A [`Report`] prints as text, serialises as JSON, and renders as HTML.

mod html;
mod phrases;
mod text;
mod timeline;

use std::collections::BTreeMap;

use serde::Serialize;

pub(crate) use self::phrases::{counted, time_text};
pub use self::timeline::Timeline;
use crate::log::Format;

/// The outcome of a replay.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// Lines replayed.
    pub requests: u64,
    /// Requests that every judged rule let through.
    pub allowed: u64,
    /// The others: over a limit, banned, blocked or invalid.
    pub denied: u64,
    /// Lines that could not be read, blank ones aside.
    pub skipped: u64,
    /// Allowed requests that were made to wait.
    pub delayed: u64,
    /// Requests denied by a ban.
    pub banned: u64,
    /// Requests denied by `block`.
    pub blocked: u64,
    /// Requests denied as invalid, by reason.
    pub invalid: BTreeMap<String, u64>,
    /// The time of the first request, in RFC 3339.
    pub from: String,
    /// The time of the last.
    pub to: String,
    /// Every rule of the file, in its order.
    pub rules: Vec<RuleReport>,
    /// The comparison with another file, if one was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<Against>,
    /// What to know before trusting the figures.
    pub notes: Vec<String>,
    /// Each log, in the order given.
    pub logs: Vec<LogReport>,
    /// Requests over time.
    pub timeline: Timeline,
}

/// What one rule did.
#[derive(Debug, Default, Serialize)]
pub struct RuleReport {
    /// The rule's name.
    pub name: String,
    /// Its allowance, as in the file.
    pub limit: String,
    /// Its algorithm, if it is a rate.
    pub algorithm: Option<&'static str>,
    /// The attributes of its key.
    pub key: Vec<String>,
    /// Whether it is a shadow rule.
    pub shadow: bool,
    /// Whether the log has all that the rule needs. If not, it was left out and its counts are 0.
    pub judged: bool,
    /// Why it was not judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Requests that it covered.
    pub requests: u64,
    /// Those that it did not refuse.
    pub allowed: u64,
    /// Those that it refused.
    pub denied: u64,
    /// Those that it would have refused, were it not a shadow rule.
    pub would_deny: u64,
    /// Those that it passed with a flag.
    pub flagged: u64,
    /// Those that it passed as `soft` overage.
    pub overage: u64,
    /// Requests that it passed over for want of a key.
    pub without_key: u64,
    /// The clients that it saw.
    pub clients: u64,
    /// The clients that it refused, or would have.
    pub denied_clients: u64,
    /// Whether there were so many clients that the figures about them are estimates.
    pub estimated: bool,
    /// The most refused clients, most first.
    pub top: Vec<DeniedClient>,
    /// Lowest limits, if they were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suggest: Vec<Suggestion>,
}

/// A client that a rule refused.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct DeniedClient {
    /// The value of its key.
    pub client: String,
    /// Its requests that the rule refused.
    pub denied: u64,
    /// Its requests that the rule covered, unless there were too many clients to tell.
    pub requests: Option<u64>,
}

/// The lowest limit under which a share of a rule's clients would never be refused.
#[derive(Debug, PartialEq, Serialize)]
pub struct Suggestion {
    /// The share.
    pub spares_percent: f64,
    /// Units per the rule's own window; `None` if its `burst` is too small for any limit to do.
    pub count: Option<u64>,
    /// The same, as it is written in the file.
    pub limit: Option<String>,
}

/// What would be different under the other file.
#[derive(Debug, Default, Serialize)]
pub struct Against {
    /// Requests that it allows.
    pub allowed: u64,
    /// Requests that it denies.
    pub denied: u64,
    /// Requests that only it denies.
    pub newly_denied: u64,
    /// Requests that only it allows.
    pub newly_allowed: u64,
    /// Clients that it refuses more often, the worst hit first.
    pub hurt: Vec<ChangedClient>,
    /// Clients that it refuses less often.
    pub helped: Vec<ChangedClient>,
    /// Whether so many clients were refused that the least affected are missing.
    pub estimated: bool,
    /// Its rules that the log cannot judge.
    pub not_judged: Vec<NotJudged>,
}

/// A client that fares differently under the other file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct ChangedClient {
    /// The value of its key, or its address.
    pub client: String,
    /// The rule that last made a difference to it.
    pub rule: Option<String>,
    /// Its requests denied under the first file.
    pub denied_before: u64,
    /// Its requests denied under the other.
    pub denied_after: u64,
}

impl ChangedClient {
    pub(crate) fn change(&self) -> u64 {
        self.denied_after.abs_diff(self.denied_before)
    }
}

/// A rule that was left out.
#[derive(Debug, Serialize)]
pub struct NotJudged {
    /// The rule's name.
    pub name: String,
    /// What the log lacks.
    pub reason: String,
}

/// How one log was read.
#[derive(Debug, Serialize)]
pub struct LogReport {
    /// The log's name.
    pub name: String,
    /// What it turned out to be; `None` if it is empty.
    pub format: Option<Format>,
    /// Lines replayed.
    pub requests: u64,
    /// Lines that could not be read.
    pub skipped: u64,
    /// The first hundred of those.
    pub skipped_lines: Vec<SkippedLine>,
}

/// A line that could not be read.
#[derive(Debug, Serialize)]
pub struct SkippedLine {
    /// Its number, from 1.
    pub line: u64,
    /// What is wrong with it.
    pub reason: String,
}
