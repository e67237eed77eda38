//! The words and figures that the text and the page have in common.

use tidegate::Timestamp;

use super::{Against, LogReport, Report, RuleReport, SkippedLine, Suggestion};

impl Report {
    /// What the totals hide: denials that no rule's count shows, delays, and rules left out.
    pub(super) fn other_outcomes(&self) -> Vec<String> {
        let plain = [
            (self.banned, "denied by a ban"),
            (self.blocked, "denied by `block`"),
            (self.delayed, "allowed after a delay"),
            (
                self.rules.iter().filter(|rule| !rule.judged).count() as u64,
                "of the rules could not be judged",
            ),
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
    pub(super) fn terms(&self) -> String {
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

    /// A rule without a key has one client, so one suggestion says it all.
    pub(super) fn suggestions(&self) -> &[Suggestion] {
        let repeats = if self.key.is_empty() { self.suggest.len().saturating_sub(1) } else { 0 };
        &self.suggest[repeats..]
    }

    /// What it did, in a sentence.
    pub(super) fn finding(&self) -> String {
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
    pub(super) fn share(&self) -> String {
        if self.spares_percent < 100.0 {
            format!("{}% of clients", self.spares_percent)
        } else {
            "every client".into()
        }
    }

    pub(super) fn advice(&self) -> &str {
        self.limit.as_deref().unwrap_or("no limit, unless `burst` is raised")
    }
}

impl Against {
    pub(super) fn finding(&self) -> String {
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
    pub(super) fn finding(&self) -> String {
        let format = self.format.map_or("empty".into(), |format| format.to_string());
        format!(
            "{format}, {}, {} skipped",
            counted(self.requests, "request"),
            counted(self.skipped, "line")
        )
    }

    /// The first skipped lines by number, a phrase for each kind of flaw.
    pub(super) fn flaws(&self) -> Vec<String> {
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

pub(super) fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        share if part > 0 && share < 0.05 => "<0.1%".into(),
        share if part < whole && share >= 99.95 => ">99.9%".into(),
        share => format!("{share:.1}%"),
    }
}
