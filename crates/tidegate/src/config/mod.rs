//! The rules file.
//!
//! ```
//! use tidegate::config::Config;
//!
//! let config = Config::parse("rules: [{ name: api, key: ip, limit: 100/minute }]", "inline.yaml")?;
//! assert_eq!(config.settings.rules[0].name, "api");
//! # Ok::<(), tidegate::config::ConfigError>(())
//! ```

pub mod envoy;
mod error;
mod file;
#[cfg(feature = "jwt")]
mod jwt;
mod rule;
pub mod serving;
mod warnings;
mod yaml;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;
use serde::de::IgnoredAny;
use tidegate_core::rules::{Rule, Size};

use self::envoy::EnvoyConfig;
pub use self::error::{ConfigError, LoadError, Mistake, Position};
use self::file::File;
use self::rule::{Defaults, read_rules};
use self::serving::Serving;
use self::yaml::{Fault, Node, Value, Variables};
use crate::Limiter;
use crate::settings::Settings;

/// Room for 30,000 rules, or a block list of 300,000 networks.
const MAX_FILE: usize = 8 << 20;

/// A rules file, read and checked.
#[derive(Debug, Clone, Default)]
pub struct Config {
    /// What a limiter is built from. The rules of Envoy-format files come last.
    pub settings: Settings,
    /// The listeners and the gateway.
    pub serving: Serving,
    /// The Envoy rate limit service.
    pub envoy: EnvoyConfig,
    /// The other files that it depends on, to be watched like the file itself.
    pub files: Vec<PathBuf>,
    /// What is valid, and probably not what was meant.
    pub warnings: Vec<String>,
}

impl Config {
    /// Reads the file at `path`, with variables from the environment.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let text =
            read_text(path).map_err(|fault| ConfigError::new(path.display(), "", vec![fault]));
        Self::parse(&text?, path)
    }

    /// Reads `text` as if it were the file at `path`, beside which its relative paths start.
    pub fn parse(text: &str, path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::parse_with(text, path, |name| env::var(name).ok())
    }

    /// Like [`Self::parse`], with `variables` in place of the environment.
    pub fn parse_with(
        text: &str,
        path: impl AsRef<Path>,
        variables: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        read_document(text, path.display(), Variables::From(&variables), |root, faults| {
            Self::read(root, path.parent().unwrap_or(path), faults)
        })
    }

    /// The JSON Schema of the file, for editors.
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(File).into()
    }

    fn read(root: &Node, directory: &Path, faults: &mut Vec<Fault>) -> Option<Self> {
        let file = root.read::<File>(faults);
        let none = Defaults::default();
        let defaults = file.as_ref().map_or(&none, |file| &file.defaults);
        let (rules, nodes) =
            root.get("rules").map(|list| read_rules(list, defaults, faults)).unwrap_or_default();
        let mut config = file?.into_config(root, directory, faults);
        config.settings.rules = [rules, config.envoy.rules.clone()].concat();
        note_mistakes(&config.settings, root, &nodes, faults);
        config.warnings.extend(warnings::warnings(&config));
        Some(config)
    }
}

impl Limiter {
    /// A limiter for the rules file at `path`. What the file says of listeners and upstreams is
    /// the server's, and is not used.
    ///
    /// Like the server it keeps quotas in `data_dir`, which needs a tokio runtime unless it is `off`.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        Ok(Self::new(Config::load(path)?.settings)?)
    }
}

/// Reads a set of rules that is to run under `settings`: a list, or `rules` and their `defaults`.
///
/// Variables are refused, so the text may come from anywhere.
pub fn parse_rules(text: &str, settings: &Settings) -> Result<Vec<Rule>, ConfigError> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Published {
        #[serde(rename = "rules")]
        _rules: IgnoredAny,
        defaults: Defaults,
    }

    read_document(text, "rules", Variables::Refused, |root, faults| {
        let (list, defaults) = match (&root.value, root.get("rules")) {
            (Value::List(_), _) => (root, Defaults::default()),
            (_, Some(list)) => (list, root.read::<Published>(faults)?.defaults),
            (_, None) => {
                faults.push(Fault::new("expected a list of rules, or a map with `rules`"));
                return None;
            }
        };
        let (rules, nodes) = read_rules(list, &defaults, faults);
        let settings = Settings { rules, ..settings.clone() };
        note_mistakes(&settings, root, &nodes, faults);
        Some(settings.rules)
    })
}

fn read_text(path: &Path) -> Result<String, Fault> {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Fault::new(format!("cannot be read: {error}")))?;
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        Fault::new(format!("line {line} is not UTF-8; save the file as UTF-8"))
    })
}

/// Parses `text` and has `read` make something of it, which counts only if it notes no fault.
fn read_document<T>(
    text: &str,
    name: impl ToString,
    variables: Variables<'_>,
    read: impl FnOnce(&Node, &mut Vec<Fault>) -> Option<T>,
) -> Result<T, ConfigError> {
    let text = &text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let parsed = if text.len() > MAX_FILE {
        Err(vec![Fault::new(format!("is larger than {}", Size(MAX_FILE)))])
    } else {
        yaml::parse(text, variables)
    };
    let mut faults = Vec::new();
    let outcome = parsed.and_then(|root| match root.value {
        Value::Null => Err(vec![Fault::new("is empty; to limit nothing, write `rules: []`")]),
        _ => read(&root, &mut faults).filter(|_| faults.is_empty()).ok_or(faults),
    });
    outcome.map_err(|faults| ConfigError::new(name, text, faults))
}

/// Places what is wrong with `settings` as a whole. `rules` has the nodes of its first rules.
fn note_mistakes(settings: &Settings, root: &Node, rules: &[&Node], faults: &mut Vec<Fault>) {
    faults.extend(settings.mistakes().into_iter().map(|mistake| match &mistake.rule {
        None => Fault::new(mistake.message).at(root.place_of(&mistake.path)),
        Some((position, _)) => match rules.get(*position) {
            Some(rule) => Fault::new(mistake.message).at(rule.place_of(&mistake.path)),
            None => Fault::new(mistake).at(root.place_of(&["envoy"])),
        },
    }));
}
