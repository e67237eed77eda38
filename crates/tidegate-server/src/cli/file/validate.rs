//! `tidegate validate`.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Map, Value, json};
use tidegate::config::Config;
use tidegate::rules::Rule;

use super::{DEFAULT_FILE, print};

#[derive(clap::Args)]
pub(crate) struct Validate {
    /// The rules file
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// Print JSON: `valid`, `errors`, `warnings` and `rules`
    #[arg(long)]
    json: bool,
}

impl Validate {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        let loaded = Config::load(&self.file);
        match &loaded {
            Ok(config) if self.json => {
                let rules: Vec<_> = config.settings.rules.iter().map(as_json).collect();
                let warnings = &config.warnings;
                print(
                    json!({ "valid": true, "errors": [], "warnings": warnings, "rules": rules }),
                )?;
            }
            Err(error) if self.json => {
                let errors = &error.mistakes;
                print(json!({ "valid": false, "errors": errors, "warnings": [], "rules": [] }))?;
            }
            Ok(config) => {
                print(self.report(config))?;
            }
            Err(error) => eprintln!("{error}"),
        }
        Ok(if loaded.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn report(&self, config: &Config) -> String {
        let rules = &config.settings.rules;
        let mut lines = Vec::new();
        for rule in rules {
            lines.push(rule.name.clone());
            lines.extend(rule.describe().iter().map(|(key, value)| format!("  {key:<16}{value}")));
            lines.push(String::new());
        }
        lines.extend(config.warnings.iter().map(|warning| format!("warning: {warning}")));
        let plural = if rules.len() == 1 { "" } else { "s" };
        lines.push(format!("{} is valid: {} rule{plural}", self.file.display(), rules.len()));
        lines.join("\n")
    }
}

fn as_json(rule: &Rule) -> Map<String, Value> {
    let settings = [("name", rule.name.clone())].into_iter().chain(rule.describe());
    settings.map(|(key, value)| (key.to_owned(), value.into())).collect()
}
