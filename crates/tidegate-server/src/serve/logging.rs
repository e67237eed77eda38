//! The server's own log, on standard error.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tidegate::config::serving::{Log, LogFormat, LogLevel};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

/// Changes the level of the running log.
pub(super) struct Volume(reload::Handle<Targets, Registry>);

impl Volume {
    pub(super) fn set(&self, level: LogLevel) {
        // The subscriber is the global one, so it is never gone.
        let _ = self.0.reload(filter(level));
    }
}

/// At `debug` the HTTP libraries would print headers, and with them clients' keys.
fn filter(level: LogLevel) -> Targets {
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    Targets::new().with_target("tidegate", level)
}

pub(super) fn start(log: &Log) -> Volume {
    let (ours, volume) = reload::Layer::new(filter(log.level));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        // Otherwise a closed standard error would be reported on standard error, which panics.
        .log_internal_errors(false);
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let registry = tracing_subscriber::registry().with(ours);
    match log.format {
        LogFormat::Text => registry.with(lines.with_ansi(colour)).init(),
        LogFormat::Json => registry.with(lines.json().flatten_event(true)).init(),
    }
    Volume(volume)
}

/// Keeps a warning that traffic can trigger from flooding the log.
pub(crate) struct Seldom(Mutex<Option<Instant>>);

impl Seldom {
    const INTERVAL: Duration = Duration::from_secs(10);

    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Whether it is time to say it again.
    pub(crate) fn is_due(&self) -> bool {
        let mut last = self.0.lock();
        let due = last.is_none_or(|last| last.elapsed() >= Self::INTERVAL);
        if due {
            *last = Some(Instant::now());
        }
        due
    }
}
