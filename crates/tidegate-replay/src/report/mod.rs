//! What a replay found. A [`Report`] prints as text, serialises as JSON, and renders as HTML.

mod html;
mod text;
mod timeline;

use std::collections::BTreeMap;

use serde::Serialize;
use tidegate::Timestamp;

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

impl Report {
    /// The denials that no rule's count shows, and the delays, as phrases.
    fn other_outcomes(&self) -> Vec<String> {
        let plain = [
            (self.banned, "denied by a ban"),
            (self.blocked, "denied by `block`"),
            (self.delayed, "allowed after a delay"),
        ];
        let invalid = self
            .invalid
            .iter()
            .map(|(why, &count)| format!("{} denied as invalid: {why}", grouped(count)));
        let plain = plain.into_iter().filter(|&(count, _)| count > 0);
        plain.map(|(count, what)| format!("{} {what}", grouped(count))).chain(invalid).collect()
    }
}

impl RuleReport {
    /// Such as `10/minute, fixed_window, by ip`.
    fn terms(&self) -> String {
        let key = if self.key.is_empty() {
            "for everybody".into()
        } else {
            format!("by {}", self.key.join(" + "))
        };
        let terms = [
            Some(self.limit.as_str()),
            self.algorithm,
            Some(&key),
            self.shadow.then_some("shadow"),
        ];
        terms.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// What it did, in a sentence.
    fn finding(&self) -> String {
        if let Some(reason) = &self.reason {
            return format!("Not judged: {reason}");
        }
        if self.requests + self.without_key == 0 {
            return "Matches no request in the log".into();
        }
        let (verb, denied) =
            if self.shadow { ("Would deny", self.would_deny) } else { ("Denies", self.denied) };
        let mut finding = format!(
            "{verb} {} of {} ({})",
            grouped(denied),
            counted(self.requests, "request"),
            percent(denied, self.requests)
        );
        if !self.key.is_empty() {
            let about = if self.estimated { "about " } else { "" };
            finding += &format!(
                ", from {about}{} of {}",
                grouped(self.denied_clients),
                counted(self.clients, "client")
            );
        }
        let others = [
            (self.flagged, "flagged"),
            (self.overage, "passed as overage"),
            (self.without_key, "passed over for want of a key"),
        ];
        for (count, what) in others.into_iter().filter(|&(count, _)| count > 0) {
            finding += &format!("; {} {what}", grouped(count));
        }
        finding
    }
}

impl Suggestion {
    fn share(&self) -> String {
        if self.spares_percent < 100.0 {
            format!("{}% of clients", self.spares_percent)
        } else {
            "every client".into()
        }
    }

    fn advice(&self) -> &str {
        self.limit.as_deref().unwrap_or("no limit, unless `burst` is raised")
    }
}

impl Against {
    fn finding(&self) -> String {
        format!(
            "It denies {}: {} newly denied, {} newly allowed. It hurts {}{} and helps {}",
            counted(self.denied, "request"),
            grouped(self.newly_denied),
            grouped(self.newly_allowed),
            if self.estimated { "at least " } else { "" },
            counted(self.hurt.len() as u64, "client"),
            grouped(self.helped.len() as u64),
        )
    }
}

impl LogReport {
    fn finding(&self) -> String {
        let format = self.format.map_or("empty".into(), |format| format.to_string());
        format!(
            "{format}, {}, {} skipped",
            counted(self.requests, "request"),
            counted(self.skipped, "line")
        )
    }

    /// The first skipped lines by number, a phrase for each kind of flaw.
    fn flaws(&self) -> Vec<String> {
        const SHOWN: usize = 10;
        let mut kinds: Vec<(&str, Vec<String>)> = Vec::new();
        for SkippedLine { line, reason } in &self.skipped_lines {
            // Reasons of one kind differ in what they quote, and end with the same fix.
            match kinds
                .iter_mut()
                .find(|(held, _)| held.rsplit('`').next() == reason.rsplit('`').next())
            {
                Some((_, lines)) => lines.push(line.to_string()),
                None => kinds.push((reason, vec![line.to_string()])),
            }
        }
        let phrase = |(reason, lines): (&str, Vec<String>)| {
            let (plural, more) = (
                if lines.len() > 1 { "s" } else { "" },
                if lines.len() > SHOWN { ", …" } else { "" },
            );
            format!("line{plural} {}{more}: {reason}", lines[..lines.len().min(SHOWN)].join(", "))
        };
        kinds.into_iter().map(phrase).collect()
    }
}

pub(crate) fn time_text(time: Timestamp) -> String {
    jiff::Timestamp::from_second(time.as_secs() as i64).unwrap_or_default().to_string()
}

/// `1234567` as `1,234,567`.
pub(crate) fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        share if part > 0 && share < 0.05 => "<0.1%".into(),
        share if part < whole && share >= 99.95 => ">99.9%".into(),
        share => format!("{share:.1}%"),
    }
}
