//! Measures Tidegate beside its peers. `docs/performance.md` has the method and the results.

mod faults;
mod floor;
mod load;
mod machine;
mod metrics;
mod profile;
mod race;
mod report;
mod rows;
mod servers;
mod soak;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};

use crate::report::{Finding, Table};
use crate::rows::{Bench, Row};

/// Starts Tidegate and its peers, runs them in turn, and prints decisions per CPU-second.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    /// Rows to run, by name or by the part before a dash (`grpc`, `memory`). All, if none is given
    rows: Vec<String>,

    /// List the rows
    #[arg(long)]
    list: bool,

    /// About ten seconds a row, for tuning
    #[arg(long)]
    quick: bool,

    /// Also print Tidegate's hottest functions; needs perf
    #[arg(long, value_name = "LINES", num_args = 0..=1, require_equals = true, default_missing_value = "25")]
    profile: Option<usize>,

    /// The binary to measure [default: the one beside this program]
    #[arg(long, value_name = "PATH", global = true)]
    tidegate: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Fail the store in each way under load, and print what clients saw
    Faults(faults::Args),
    /// Send ever-new keys through reloads and store faults, and check that nothing grows
    Soak(soak::Args),
    /// Allow every request, at the least possible cost
    #[command(hide = true)]
    Floor(floor::Args),
}

fn main() -> Result<ExitCode> {
    let cli = Cli::parse();
    let binary = match cli.tidegate {
        Some(path) => std::path::absolute(path)?,
        None => std::env::current_exe()?.with_file_name("tidegate"),
    };
    match cli.command {
        Some(Command::Faults(args)) => faults::run(&args, &binary)?,
        Some(Command::Soak(args)) => soak::run(&args, &binary)?,
        Some(Command::Floor(args)) => floor::run(&args)?,
        None if cli.list => {
            select(&cli.rows)?.iter().for_each(|row| println!("{:22}{}", row.name, row.title))
        }
        None => {
            return run(
                &Bench { binary, quick: cli.quick, profile: cli.profile },
                &select(&cli.rows)?,
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn select(names: &[String]) -> Result<Vec<&'static Row>> {
    let selects =
        |name: &String, row: &Row| row.name == name || row.name.starts_with(&format!("{name}-"));
    for name in names {
        ensure!(
            rows::all().any(|row| selects(name, row)),
            "there is no row called {name}: see --list"
        );
    }
    Ok(rows::all()
        .filter(|row| names.is_empty() || names.iter().any(|name| selects(name, row)))
        .collect())
}

/// A row that fails does not stop the others. A missed target is a result, not a failure.
fn run(bench: &Bench, rows: &[&Row]) -> Result<ExitCode> {
    println!("{}\n", machine::description()?);
    machine::pin_load()?;
    let (mut summary, mut status) = (Vec::new(), ExitCode::SUCCESS);
    for row in rows {
        println!("### {} (`{}`)\n", row.title, row.name);
        // The test kit panics at a server that does not start.
        match std::panic::catch_unwind(|| (row.run)(bench))
            .unwrap_or_else(|_| Err(anyhow::anyhow!("see above")))
        {
            Ok(findings) => summary.extend(findings.iter().map(|finding| finding.cells(row.title))),
            Err(error) => {
                println!("Failed: {error:#}\n");
                status = ExitCode::FAILURE;
            }
        }
    }
    if !summary.is_empty() {
        println!("### Targets\n\n{}", Table::new(Finding::HEADINGS, summary));
    }
    Ok(status)
}
