//! The likely cause of a syntax error, which the parser's own words seldom name.

use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};

use super::parse::{MAX_DEPTH, place_of};
use super::variables::show_braces;
use super::{Fault, Place};

pub(super) fn fault(error: &Error, text: &str) -> Fault {
    let place = error.location().filter(|location| location.line() > 0).map(place_of);
    let is_runaway = matches!(error.original_error(), Error::AliasReplayLimitExceeded { .. });
    if is_runaway || error.budget_breach().is_some() {
        let message =
            format!("this is nested over {MAX_DEPTH} deep, or has too many values or aliases");
        return Fault { place, message };
    }
    let read = text.lines().take(place.map_or(0, |place| place.line));
    let lines: Vec<_> = read.map(without_comment).collect();
    no_break_space(&lines).unwrap_or_else(|| Fault {
        place,
        message: advice(&UserMessageFormatter.format_message(error), lines.last().unwrap_or(&"")),
    })
}

fn without_comment(line: &str) -> &str {
    line.split(" #").next().filter(|code| !code.starts_with('#')).unwrap_or_default()
}

/// Text from a web page brings these along, and the parser only stumbles lines later.
fn no_break_space(lines: &[&str]) -> Option<Fault> {
    lines.iter().zip(1..).find_map(|(text, line)| {
        let column = 1 + text.chars().position(|character| character == '\u{a0}')?;
        Some(Fault::new("this is a no-break space; type a plain one").at(Place { line, column }))
    })
}

fn advice(message: &str, line: &str) -> String {
    let mut initials = line.split([' ', '[', ',']).filter_map(|word| word.chars().next());
    if line.trim_start_matches(' ').starts_with('\t') {
        "YAML is indented with spaces, not tabs".to_owned()
    } else if line.starts_with("```") {
        "this line is Markdown, not YAML; remove it".to_owned()
    } else if let Some(indicator) = initials.find(|initial| "*!@%`".contains(*initial)) {
        // The parser's message would repeat the value, which may be a password.
        format!("this is not valid YAML; put a value that starts with `{indicator}` in quotes")
    } else if message.contains("flow") {
        format!("{message}; within brackets, put a value that has brackets of its own in quotes")
    } else if message.contains("block") || message.contains("mapping values") {
        format!("{message}; check the indentation, and that each key ends in a colon and a space")
    } else {
        show_braces(message)
    }
}
