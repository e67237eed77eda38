//! What is wrong with a file, and where.

use std::fmt;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Serialize;

use super::yaml::Fault;

/// More than anybody reads, and the rest are usually more of the same.
pub(super) const MAX_MISTAKES: usize = 100;

/// The most characters of a line that are shown, and of a message, which may quote a value.
const MAX_EXCERPT: usize = 120;
const MAX_MESSAGE: usize = 600;

/// Why a file was refused. It displays each mistake with an excerpt, in which secrets are masked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigError {
    /// The name of the file.
    pub file: String,
    /// What is wrong with it, from top to bottom.
    pub mistakes: Vec<Mistake>,
}

/// Why a limiter could not be built from a file.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The file is wrong.
    #[error(transparent)]
    File(#[from] ConfigError),
    /// Something that it names could not be opened.
    #[error(transparent)]
    Build(#[from] crate::BuildError),
}

/// One thing that is wrong with a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Mistake {
    /// What is wrong, and the likely fix.
    pub message: String,
    /// Where it is, unless it concerns the whole file.
    #[serde(flatten)]
    pub position: Option<Position>,
}

/// A place in a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Position {
    /// The line, from 1.
    pub line: usize,
    /// The character in that line, from 1.
    pub column: usize,
    /// The line, or the part of a long one that holds the mistake.
    pub excerpt: String,
    /// The characters of the excerpt that come before the mistake.
    #[serde(skip)]
    indent: usize,
}

impl ConfigError {
    pub(super) fn new(file: impl ToString, text: &str, mut faults: Vec<Fault>) -> Self {
        faults.sort_by_key(|fault| fault.place);
        faults.dedup();
        let lines: Vec<_> = text.lines().collect();
        let mistakes = faults.into_iter().take(MAX_MISTAKES).map(|Fault { place, message }| {
            let position = place.map(|place| {
                let line = masked(lines.get(place.line.saturating_sub(1)).unwrap_or(&""));
                let before = place.column.saturating_sub(1);
                let skipped = before.saturating_sub(MAX_EXCERPT * 2 / 3);
                let excerpt = printable(line.chars().skip(skipped).take(MAX_EXCERPT));
                Position {
                    line: place.line,
                    column: place.column,
                    excerpt,
                    indent: before - skipped,
                }
            });
            let message = masked_passwords(&message);
            Mistake { message: printable(message.chars().take(MAX_MESSAGE)), position }
        });
        Self { file: file.to_string(), mistakes: mistakes.collect() }
    }
}

fn printable(text: impl Iterator<Item = char>) -> String {
    text.map(|character| if character.is_control() { ' ' } else { character }).collect()
}

/// Masks the value of any key that looks like a secret's, even misspelt, and keeps the columns.
fn masked(line: &str) -> String {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let key =
            r#"\b(?:\w*pa?s+\w*d|pass|pwd|\w*se?cr\w*|sec\w*t|t[oke]{2,3}n[e]?)["']?\s*[:=]\s*"#;
        let in_braces = format!(r#"(\{{.*?{key})("[^"]*"|'[^']*'|[^,}}]*)"#);
        Regex::new(&format!("(?i){in_braces}|({key})(.*)")).expect("a valid regex")
    });
    masked_passwords(&SECRET.replace_all(line, mask))
}

fn masked_passwords(text: &str) -> String {
    static USER_INFO: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(:/+)(.*)(@)|([?&]pass\w*=)([^&\s]*)").expect("a valid regex")
    });
    USER_INFO.replace_all(text, mask).into_owned()
}

/// Masks the second group that matched, unless it only names a variable.
fn mask(found: &Captures<'_>) -> String {
    let groups = found.iter().skip(1).flatten().map(|group| group.as_str());
    let shown = |(at, text): (usize, &str)| {
        let is_variable = text.trim_start_matches(['"', '\'']).starts_with("${");
        if at != 1 || (is_variable && !text.contains(":-")) {
            return text.to_owned();
        }
        "*".repeat(text.chars().count())
    };
    groups.enumerate().map(shown).collect()
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = &self.file;
        for (index, Mistake { message, position }) in self.mistakes.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "\n" })?;
            let Some(Position { line, column, excerpt, indent }) = position else {
                write!(f, "{file}: {message}")?;
                continue;
            };
            writeln!(f, "{file}:{line}:{column}: {message}")?;
            write!(f, "{line:>5} | {excerpt}\n      | {:indent$}^", "")?;
        }
        Ok(())
    }
}

impl std::error::Error for ConfigError {}
