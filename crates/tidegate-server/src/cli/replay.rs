//! The `replay` command.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::tz::TimeZone;
use tidegate::config::Config;
use tidegate_replay::{DEFAULT_REORDER, Log, Mapping, Options};

use super::{DEFAULT_FILE, write_out};

pub(super) const EXAMPLES: &str = "Examples:
  tidegate replay --config tidegate.yaml access.log access.log.*.gz
  tidegate replay --config tidegate.yaml --suggest --html report.html access.log
  tidegate replay --config tidegate.yaml --against stricter.yaml access.log
  tidegate replay --config llm.yaml --field tokens=prompt+completion --json trace.csv";

#[derive(clap::Args)]
pub(crate) struct Replay {
    /// The rules. Its store and data folder are not touched
    #[arg(long, short, value_name = "FILE", default_value = DEFAULT_FILE)]
    config: PathBuf,
    /// Combined, JSON lines or CSV, plain or gzipped, in any order; `-` or none for standard input
    #[arg(value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// List the clients whom changing to this file would hurt
    #[arg(long, value_name = "OTHER.yaml")]
    against: Option<PathBuf>,
    /// Give each rule's lowest limit that spares 99%, 99.9% and all of its clients
    #[arg(long)]
    suggest: bool,
    /// Also write a self-contained report with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Read an attribute, or time, status or duration_ms, from this field or from a sum A+B
    #[arg(long = "field", value_name = "NAME=FIELD")]
    fields: Vec<Mapping>,
    /// The zone of logged times that name none
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = TimeZone::get)]
    timezone: TimeZone,
    /// How the log writes times, such as '%d/%m/%Y %H:%M:%S'; `seconds` for a count from its start
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// How many lines out of place a request may be and still be put in order
    #[arg(long, value_name = "LINES", default_value_t = DEFAULT_REORDER)]
    reorder: usize,
    /// Show API keys and tokens whole, instead of their two ends
    #[arg(long)]
    full_keys: bool,
}

impl Replay {
    pub(super) fn run(self) -> anyhow::Result<()> {
        self.refuse_to_overwrite_input()?;
        let settings = Config::load(&self.config)?.settings;
        let progress = progress_bar(&self.logs)?;
        let logs = open_all(&self.logs, &progress)?;
        let options = Options {
            against: self.against.map(Config::load).transpose()?.map(|config| config.settings),
            suggest: self.suggest,
            fields: self.fields,
            timezone: self.timezone,
            time_format: self.time_format,
            reorder: self.reorder,
            full_keys: self.full_keys,
        };
        let report = tidegate_replay::replay(&settings, logs, &options);
        progress.finish_and_clear();
        let report = report?;

        let text = if self.json {
            serde_json::to_string_pretty(&report)? + "\n"
        } else {
            report.to_string()
        };
        let printed = write_out(text);
        if let Some(path) = &self.html {
            fs::write(path, report.html().to_string())
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        printed
    }

    /// `--html access.log access.log.1` is an easy slip, and would destroy a log.
    fn refuse_to_overwrite_input(&self) -> anyhow::Result<()> {
        let Some(path) = &self.html else { return Ok(()) };
        let is_page = path
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("html") || end.eq_ignore_ascii_case("htm"));
        if !is_page && fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0) {
            bail!(
                "--html would overwrite {}; name the report first, as in --html report.html",
                path.display()
            );
        }
        Ok(())
    }
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Counts the bytes read from disk, so that it is true of gzipped logs too. Shown only on a terminal.
fn progress_bar(paths: &[PathBuf]) -> anyhow::Result<ProgressBar> {
    let size = |path: &PathBuf| {
        fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|file| file.len())
    };
    let total = paths.iter().map(size).sum::<Option<u64>>().filter(|&total| total > 0);
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {bytes} of {total_bytes}, {eta} left"),
        None => (ProgressBar::new_spinner(), "{spinner} {bytes} read"),
    };
    Ok(bar.with_style(ProgressStyle::with_template(template)?))
}

fn open_all(paths: &[PathBuf], progress: &ProgressBar) -> anyhow::Result<Vec<Log>> {
    let stdin = || Log::new("standard input", progress.wrap_read(io::stdin()));
    if paths.is_empty() {
        if io::stdin().is_terminal() {
            bail!("name a log, or pipe one in: tidegate replay --config tidegate.yaml access.log");
        }
        return Ok(vec![stdin()]);
    }
    let mut seen = std::collections::HashSet::new();
    let open = |path: &PathBuf| {
        if !seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.clone())) {
            bail!("{} is named twice, which would count its requests twice", path.display());
        }
        if is_stdin(path) {
            return Ok(stdin());
        }
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Log::new(path.display().to_string(), progress.wrap_read(file)))
    };
    paths.iter().map(open).collect()
}
