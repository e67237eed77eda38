//! `${NAME}` and `${NAME:-default}`.

use std::sync::LazyLock;

use regex::Regex;

use super::Fault;

/// Private-use characters that stand for a reference's braces while YAML is parsed.
const HIDDEN: [&str; 2] = ["\u{e000}", "\u{e001}"];

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^{}\n]*)\}").expect("a valid regex"));

/// Lets `[${A}, ${B}]` be written without quotes: to YAML, the braces would open a map.
pub(super) fn hide_braces(text: &str) -> String {
    REFERENCE.replace_all(text, format!("$${}${{1}}{}", HIDDEN[0], HIDDEN[1])).into_owned()
}

pub(super) fn show_braces(text: &str) -> String {
    text.replace(HIDDEN[0], "{").replace(HIDDEN[1], "}")
}

/// Where the values of variables come from.
#[derive(Clone, Copy)]
pub(in crate::config) enum Variables<'a> {
    From(&'a dyn Fn(&str) -> Option<String>),
    /// The text came over the network, and must not read this process's environment.
    Refused,
}

impl Variables<'_> {
    /// Replaces each reference in `text`. `$${` is a literal `${`; values are not expanded again.
    pub(super) fn expand(self, mut text: &str) -> Result<String, Fault> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                text = rest;
                continue;
            }
            let (reference, after) = rest.split_once('}').ok_or_else(malformed)?;
            expanded.push_str(&self.value_of(reference)?);
            text = after;
        }
        Ok(expanded + text)
    }

    fn value_of(self, reference: &str) -> Result<String, Fault> {
        let (name, default) = reference.split_once(":-").unzip();
        let name = name.unwrap_or(reference);
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        if name.is_empty() || !name.bytes().all(is_name) || reference.contains('{') {
            return Err(malformed());
        }
        let Self::From(lookup) = self else {
            return Err(Fault::new("published rules are the same on every node: no variables"));
        };
        // A value that was read from a file often brings the file's last line break along.
        match (lookup(name).as_deref().map(|value| value.trim_end_matches(['\r', '\n'])), default) {
            (None | Some(""), Some(default)) => Ok(default.to_owned()),
            (Some(value), _) => Ok(value.to_owned()),
            (None, None) => Err(Fault::new(format!(
                "the variable `{name}` is not set; set it, or give a default: `${{{name}:-value}}`"
            ))),
        }
    }
}

fn malformed() -> Fault {
    Fault::new("write a variable as `${NAME}` or `${NAME:-default}`, and a literal `${` as `$${`")
}
