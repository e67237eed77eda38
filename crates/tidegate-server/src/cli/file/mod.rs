//! The commands that read or write a rules file.

mod explain;
mod init;
mod validate;

use std::fmt::Display;
use std::process::ExitCode;

use tidegate::config::Config;

use super::{DEFAULT_FILE, write_out};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write a starter rules file
    #[command(after_help = "Examples:\n  tidegate init\n  tidegate init - > limits.yaml")]
    Init(init::Init),
    /// Check a rules file, and show how each rule was read
    #[command(after_help = "Examples:
  tidegate validate tidegate.yaml
  tidegate validate --json tidegate.yaml")]
    Validate(validate::Validate),
    /// Show which rules cover a request, and why the others don't
    #[command(after_help = "Examples:
  tidegate explain --config tidegate.yaml GET /v1/orders -H 'x-api-key: k123'
  tidegate explain --config tidegate.yaml POST /login --ip 203.0.113.9 -d 'username=sam'")]
    Explain(Box<explain::Explain>),
    /// Print the JSON Schema of the rules file, for editors
    #[command(after_help = "Example:\n  tidegate schema > tidegate.schema.json")]
    Schema,
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Init(init) => init.run(),
            Self::Validate(validate) => validate.run(),
            Self::Explain(explain) => explain.run(),
            Self::Schema => print(format_args!("{:#}", Config::schema())),
        }
    }
}

/// Like `println!`, but a reader such as `head` may leave early.
fn print(text: impl Display) -> anyhow::Result<ExitCode> {
    write_out(format!("{text}\n")).map(|()| ExitCode::SUCCESS)
}
