//! Where a contender's time goes, by Linux's `perf`.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tidegate_testkit::{Process, Signal, find_program};

use crate::load::Schedule;
use crate::race::Runner;

const RECORDING: Duration = Duration::from_secs(2);

/// Prints the share of each binary and the `lines` hottest functions of the runner's first process.
pub(crate) fn print(runner: &mut Runner, lines: usize) -> Result<()> {
    let perf = find_program("perf").context("--profile needs perf")?;
    let directory = TempDir::new()?;
    let (program, pid) = runner.deployment.parts.processes[0];

    runner.warm_up(RECORDING / 20)?;
    let record = ["record", "--no-buildid", "--freq", "5000", "--pid", &pid.to_string()];
    let mut recorder = Process::spawn(Command::new(&perf).args(record).current_dir(&directory));
    runner.drive(&Schedule::lasting(RECORDING))?;
    ensure!(recorder.is_running(), "perf failed: {}", recorder.logs());
    recorder.signal(Signal::INT);
    recorder.wait();

    println!("Profile of {program}:\n\n```text");
    for (order, lines) in [("dso", 3), ("symbol", lines)] {
        let report = ["report", "--stdio", "--quiet", "--input", "perf.data", "--sort", order];
        let output = Command::new(&perf).args(report).current_dir(&directory).output()?;
        for line in String::from_utf8_lossy(&output.stdout).lines().take(lines) {
            println!("{}", format!("{:.140}", line.trim_end_matches([' ', '-'])).trim_end());
        }
    }
    println!("```\n");
    Ok(())
}
