//! The report as one page, with no script and nothing to fetch.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use tidegate::Timestamp;
use tidegate::rules::Span;

use super::phrases::{counted, grouped, percent, time_text};
use super::{Against, ChangedClient, Report, RuleReport, Timeline};

const HEAD: &str = concat!(
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
    "<title>Tidegate replay</title>\n<style>\n",
    include_str!("report.css"),
    "</style>\n",
);
const TOP_SHOWN: usize = 15;
const CHANGED_SHOWN: usize = 100;

impl Report {
    /// A self-contained page with charts.
    pub fn html(&self) -> impl Display {
        fmt::from_fn(|out| write_page(out, self))
    }
}

fn write_page(out: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    writeln!(
        out,
        "{HEAD}<main><h1>Tidegate replay</h1><p class=muted>{} to {}</p><dl>",
        report.from, report.to
    )?;
    let share = |count| format!("{} of requests", percent(count, report.requests));
    for (label, count, detail) in [
        ("Requests", report.requests, format!("in {}", counted(report.logs.len() as u64, "log"))),
        ("Allowed", report.allowed, share(report.allowed)),
        ("Denied", report.denied, share(report.denied)),
        ("Skipped", report.skipped, "unreadable lines".into()),
    ] {
        writeln!(
            out,
            "<div><dt>{label}<dd class=figure>{}<dd class=muted>{}</div>",
            grouped(count),
            Text(&detail)
        )?;
    }
    writeln!(out, "</dl>")?;
    for note in report.other_outcomes().iter().chain(&report.notes) {
        writeln!(out, "<p class=note>{}</p>", Text(note))?;
    }
    write_timeline(out, &report.timeline)?;
    if let Some(against) = &report.against {
        write_against(out, against)?;
    }
    report.rules.iter().try_for_each(|rule| write_rule(out, rule))?;
    writeln!(out, "<section><h2>Logs</h2>")?;
    for log in &report.logs {
        writeln!(out, "<p><code>{}</code>: {}</p>", Text(&log.name), log.finding())?;
        log.flaws()
            .iter()
            .try_for_each(|flaw| writeln!(out, "<p class=muted>{}</p>", Text(flaw)))?;
    }
    writeln!(out, "</section></main></html>")
}

fn write_timeline(out: &mut Formatter<'_>, timeline: &Timeline) -> fmt::Result {
    let Timeline { start, step_seconds, allowed, denied, .. } = timeline;
    let steps = allowed.len() as u64;
    let time = |step: u64| time_text(Timestamp::from_secs(start + step * step_seconds));
    let peak =
        allowed.iter().zip(denied).map(|(allowed, denied)| allowed + denied).max().unwrap_or(1);
    writeln!(
        out,
        "<section><h2>Requests over time</h2><p class=muted><i class=allowed></i> allowed <i class=denied></i> denied \
         · each bar is {} · the tallest has {}</p>\n<svg viewBox=\"0 0 {steps} 100\" preserveAspectRatio=none role=img \
         aria-label=\"Allowed and denied requests over time\">",
        Span(Duration::from_secs(*step_seconds)),
        counted(peak, "request"),
    )?;
    for ((&allowed, &denied), x) in allowed.iter().zip(denied).zip(0..) {
        write!(
            out,
            "<g><title>{}: {} allowed, {} denied</title>",
            time(x),
            grouped(allowed),
            grouped(denied)
        )?;
        let mut y = 100.0;
        for (class, count) in [("allowed", allowed), ("denied", denied)] {
            let height = 100.0 * count as f64 / peak as f64;
            y -= height;
            write!(
                out,
                "<rect class={class} x=\"{x}.1\" width=\"0.8\" y=\"{y:.2}\" height=\"{height:.2}\"/>"
            )?;
        }
        writeln!(out, "</g>")?;
    }
    writeln!(
        out,
        "</svg><p class=\"axis muted\"><span>{}</span><span>{}</span></p></section>",
        time(0),
        time(steps)
    )
}

fn write_rule(out: &mut Formatter<'_>, rule: &RuleReport) -> fmt::Result {
    let class = if rule.judged { "finding" } else { "note" };
    writeln!(
        out,
        "<section><h2>{}</h2><p class=muted>{}</p>",
        Text(&rule.name),
        Text(&rule.terms())
    )?;
    writeln!(out, "<p class={class}>{}</p>", Text(&rule.finding()))?;
    if !rule.suggest.is_empty() {
        writeln!(out, "<dl>")?;
        for suggestion in rule.suggestions() {
            writeln!(
                out,
                "<div><dt>To spare {}<dd><code>{}</code></div>",
                suggestion.share(),
                Text(suggestion.advice())
            )?;
        }
        writeln!(out, "</dl>")?;
    }
    let shown = &rule.top[..rule.top.len().min(TOP_SHOWN)];
    if let Some(most) = shown.iter().map(|client| client.requests.unwrap_or(client.denied)).max() {
        writeln!(out, "<table><tr><th>Most refused client<th>Denied<th>Requests<th>")?;
        for client in shown {
            let requests = client.requests.map_or("–".into(), grouped);
            write!(
                out,
                "<tr><td><code>{}</code><td>{}<td>{requests}",
                Text(&client.client),
                grouped(client.denied)
            )?;
            let allowed = client.requests.map_or(0, |requests| requests - client.denied);
            write_bar(out, [("denied", client.denied), ("allowed", allowed)], most)?;
        }
        writeln!(out, "</table>")?;
    }
    writeln!(out, "</section>")
}

fn write_against(out: &mut Formatter<'_>, against: &Against) -> fmt::Result {
    writeln!(out, "<section><h2>The other file</h2><p class=finding>{}</p>", against.finding())?;
    for rule in &against.not_judged {
        writeln!(
            out,
            "<p class=note>Its rule {} is not judged: {}</p>",
            Text(&rule.name),
            Text(&rule.reason)
        )?;
    }
    write_changed(out, "hurt", "denied", &against.hurt)?;
    write_changed(out, "helped", "allowed", &against.helped)?;
    writeln!(out, "</section>")
}

fn write_changed(
    out: &mut Formatter<'_>,
    how: &str,
    class: &str,
    clients: &[ChangedClient],
) -> fmt::Result {
    let Some(most) = clients.first().map(ChangedClient::change) else { return Ok(()) };
    writeln!(out, "<table><tr><th>Client {how}<th>Denied now<th>Then<th>")?;
    for client in clients.iter().take(CHANGED_SHOWN) {
        let rule = client.rule.as_deref().unwrap_or_default();
        write!(
            out,
            "<tr><td><code>{}</code> <span class=muted>{}</span>",
            Text(&client.client),
            Text(rule)
        )?;
        write!(out, "<td>{}<td>{}", grouped(client.denied_before), grouped(client.denied_after))?;
        write_bar(out, [(class, client.change())], most)?;
    }
    writeln!(out, "</table>")
}

fn write_bar<const N: usize>(
    out: &mut Formatter<'_>,
    parts: [(&str, u64); N],
    whole: u64,
) -> fmt::Result {
    write!(out, "<td class=bar>")?;
    for (class, count) in parts {
        write!(
            out,
            "<i class={class} style=\"width:{:.1}%\"></i>",
            99.0 * count as f64 / whole as f64
        )?;
    }
    writeln!(out)
}

/// Text that stays text between tags.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(out, "&#{};", u32::from(c)),
            _ => c.fmt(out),
        })
    }
}
