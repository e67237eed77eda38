//! The contenders: how each is configured, started and asked.

pub(crate) mod peers;
pub(crate) mod tidegate;

use std::any::Any;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;
use tidegate_testkit::Process;
use tidegate_testkit::redis::Redis;

use crate::load::Driver;
use crate::machine::on_server_cores;

/// The window of every limit: longer than any run, so that counters stay in use throughout.
pub(crate) const WINDOW_SECONDS: u64 = 1800;

/// Something that makes decisions.
pub(crate) trait Contender {
    fn name(&self) -> String;

    /// Starts it, allowing each client `limit` requests in [`WINDOW_SECONDS`].
    fn start(&self, limit: u64) -> Result<Deployment>;

    /// Whether it refuses a client at the request after the limit. A shadow rule, say, does not.
    fn refuses_at_the_limit(&self) -> bool {
        true
    }
}

/// The error of a contender that is not installed. It is left out, and the report says so.
#[derive(Debug)]
pub(crate) struct Absent(&'static str);

impl std::fmt::Display for Absent {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(self.0)
    }
}

impl std::error::Error for Absent {}

/// A running contender.
pub(crate) struct Deployment {
    pub(crate) driver: Box<dyn Driver>,
    pub(crate) parts: Parts,
}

/// The processes whose CPU time counts, and whatever else must live as long as they do.
#[derive(Default)]
pub(crate) struct Parts {
    pub(crate) processes: Vec<(&'static str, u32)>,
    /// Tidegate's admin listener, whose metrics are checked against the answers.
    pub(crate) admin: Option<SocketAddr>,
    owned: Vec<Box<dyn Any>>,
}

impl Parts {
    pub(crate) fn driven_by(self, driver: impl Driver + 'static) -> Deployment {
        Deployment { driver: Box::new(driver), parts: self }
    }

    fn keep(&mut self, resource: impl Any) {
        self.owned.push(Box::new(resource));
    }

    /// The first Redis server among them.
    pub(crate) fn redis(&self) -> Option<&Redis> {
        self.owned.iter().find_map(|resource| resource.downcast_ref())
    }

    /// Starts Redis on the servers' core, and returns its URL.
    fn start_redis(&mut self) -> Result<String> {
        let redis = on_server_cores(1, || Ok(Redis::start()))?;
        let url = redis.url();
        self.processes.push(("Redis", redis.process().id()));
        self.keep(redis);
        Ok(url)
    }

    /// Starts a program on the servers' core, and waits until it listens.
    fn start(
        &mut self,
        name: &'static str,
        command: &mut Command,
        address: SocketAddr,
    ) -> Result<()> {
        let mut process = on_server_cores(1, || Ok(Process::spawn(command)))?;
        process.wait_for_port(address);
        self.processes.push((name, process.id()));
        self.keep(process);
        Ok(())
    }

    /// Writes a configuration file, with each `$name` replaced, in a directory of its own.
    fn configure(
        &mut self,
        file: &str,
        template: &str,
        values: &[(&str, &dyn ToString)],
    ) -> Result<PathBuf> {
        let directory = TempDir::new()?;
        let path = directory.path().join(file);
        let fill = |text: String, (name, value): &(&str, &dyn ToString)| {
            text.replace(name, &value.to_string())
        };
        std::fs::write(
            &path,
            values.iter().fold(template.replace("$window", &WINDOW_SECONDS.to_string()), fill),
        )?;
        self.keep(directory);
        Ok(path)
    }
}
