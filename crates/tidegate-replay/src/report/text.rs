//! The report for a terminal.

use std::fmt::{self, Display, Formatter};

use super::phrases::{counted, grouped, percent};
use super::{Against, ChangedClient, Report, RuleReport};

/// A screenful. `--json` and `--html` have more.
const TOP_SHOWN: usize = 10;
const CHANGED_SHOWN: usize = 25;

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "{} from {} to {}", counted(self.requests, "request"), self.from, self.to)?;
        let width = grouped(self.requests.max(self.skipped)).len();
        for (label, count) in [("allowed", self.allowed), ("denied", self.denied)] {
            writeln!(
                out,
                "  {label:<7}  {:>width$}  {:>6}",
                grouped(count),
                percent(count, self.requests)
            )?;
        }
        writeln!(out, "  skipped  {:>width$}  unreadable lines", grouped(self.skipped))?;
        for outcome in self.other_outcomes() {
            writeln!(out, "  {outcome}")?;
        }
        for rule in &self.rules {
            write_rule(out, rule)?;
        }
        if let Some(against) = &self.against {
            write_against(out, against)?;
        }
        writeln!(out)?;
        for log in &self.logs {
            writeln!(out, "{}: {}", Printable(&log.name), log.finding())?;
            for flaw in log.flaws() {
                writeln!(out, "  {}", Printable(&flaw))?;
            }
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "Note: {note}"))
    }
}

fn write_rule(out: &mut Formatter<'_>, rule: &RuleReport) -> fmt::Result {
    writeln!(out, "\n{} ({})\n  {}", rule.name, rule.terms(), rule.finding())?;
    if !rule.top.is_empty() && !rule.key.is_empty() {
        writeln!(out, "  {:>10}  {:>10}  client", "denied", "requests")?;
        for client in rule.top.iter().take(TOP_SHOWN) {
            let requests = client.requests.map_or("-".into(), grouped);
            writeln!(
                out,
                "  {:>10}  {requests:>10}  {}",
                grouped(client.denied),
                Printable(&client.client)
            )?;
        }
    }
    for suggestion in rule.suggestions() {
        writeln!(out, "  To spare {:<17} {}", suggestion.share() + ":", suggestion.advice())?;
    }
    Ok(())
}

fn write_against(out: &mut Formatter<'_>, against: &Against) -> fmt::Result {
    writeln!(out, "\nThe other file\n  {}", against.finding())?;
    write_changed(out, "hurt", &against.hurt)?;
    write_changed(out, "helped", &against.helped)?;
    against.not_judged.iter().try_for_each(|rule| {
        writeln!(out, "  Its rule {} is not judged: {}", rule.name, rule.reason)
    })
}

fn write_changed(out: &mut Formatter<'_>, how: &str, clients: &[ChangedClient]) -> fmt::Result {
    if !clients.is_empty() {
        writeln!(out, "  {:>10}  {:>10}  client {how}", "denied now", "then")?;
    }
    for client in clients.iter().take(CHANGED_SHOWN) {
        let rule = client.rule.as_ref().map(|rule| format!(" ({rule})")).unwrap_or_default();
        let (before, after) = (grouped(client.denied_before), grouped(client.denied_after));
        writeln!(out, "  {before:>10}  {after:>10}  {}{rule}", Printable(&client.client))?;
    }
    if clients.len() > CHANGED_SHOWN {
        writeln!(
            out,
            "  and {} more, listed by --json",
            grouped((clients.len() - CHANGED_SHOWN) as u64)
        )?;
    }
    Ok(())
}

/// Text from a log, whose control characters must not reach the terminal.
struct Printable<'a>(&'a str);

impl Display for Printable<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.0
            .chars()
            .try_for_each(|c| if c.is_control() { c.escape_default().fmt(out) } else { c.fmt(out) })
    }
}
