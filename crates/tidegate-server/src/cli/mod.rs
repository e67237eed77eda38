//! The command line.

mod admin;
mod file;
mod replay;
mod serve;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

const DEFAULT_FILE: &str = "tidegate.yaml";

const EXAMPLES: &str = "Examples:
  tidegate demo
  tidegate serve --upstream http://127.0.0.1:3000 --limit 100/minute
  tidegate init && tidegate serve --config tidegate.yaml
  tidegate replay --config tidegate.yaml access.log";

/// A distributed API rate limiter
#[derive(Parser)]
#[command(name = "tidegate", version, after_help = EXAMPLES)]
enum Command {
    #[command(flatten)]
    Serve(serve::Command),
    #[command(flatten)]
    File(file::Command),
    /// Run access logs through the rules, and say who would have been refused
    #[command(after_help = replay::EXAMPLES)]
    Replay(replay::Replay),
    #[command(flatten)]
    Admin(admin::Command),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(tidegate completions bash)")]
    Completions { shell: clap_complete::Shell },
}

pub(crate) fn run() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(command) => command.run(),
        Command::File(command) => command.run(),
        Command::Replay(replay) => replay.run().map(|()| ExitCode::SUCCESS),
        Command::Admin(command) => command.run(),
        Command::Completions { shell } => print_completions(shell),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// A reader that has seen enough, as `head` has, is no failure.
fn write_out(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // `generate` panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "tidegate", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
