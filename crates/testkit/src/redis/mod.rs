//! Real Redis servers: alone, as a cluster, or behind sentinels.
//!
//! They run `redis-server`, or the program that `TIDEGATE_TEST_REDIS` names, such as Valkey's.

mod cluster;
mod regions;
mod sentinel;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::process::Command;
use std::{env, fs};

use redis::{Cmd, FromRedisValue, RedisResult};
use tempfile::TempDir;

pub use self::cluster::Cluster;
pub use self::regions::Regions;
pub use self::sentinel::Sentinel;
use crate::{PATIENCE, Process, Signal, free_address, program, wait_until};

/// One server on loopback that saves nothing, stopped when dropped.
pub struct Redis {
    process: Process,
    command: Command,
    address: SocketAddr,
    _directory: TempDir,
}

impl Redis {
    /// Starts a server, and waits until it listens.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts a server with further settings, such as `("maxmemory", "10mb")`.
    pub fn start_with(settings: &[(&str, &str)]) -> Self {
        let lines = settings.iter().map(|(name, value)| format!("{name} {value}\n"));
        let defaults = "save \"\"\nrepl-diskless-sync-delay 0\nrepl-diskless-load swapdb\n";
        Self::launch(&format!("{defaults}{}", lines.collect::<String>()), &[])
    }

    fn launch(settings: &str, flags: &[&str]) -> Self {
        let address = free_address();
        let directory = TempDir::new().expect("a temporary directory");
        let file = directory.path().join("redis.conf");
        fs::write(&file, format!("bind 127.0.0.1\nport {}\n{settings}", address.port()))
            .expect("the directory is writable");

        let server = env::var_os("TIDEGATE_TEST_REDIS");
        let mut command =
            Command::new(server.unwrap_or_else(|| OsString::from(program("redis-server"))));
        command.arg(file).args(flags).current_dir(&directory);
        let mut process = Process::spawn(&mut command);
        process.wait_for_port(address);
        Self { process, command, address, _directory: directory }
    }

    /// The store URL.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The port on which it listens.
    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Its process, for its id and its log.
    pub fn process(&self) -> &Process {
        &self.process
    }

    /// Runs a command whose words are separated by spaces, and fails the test on an error.
    #[track_caller]
    pub fn run<T: FromRedisValue>(&self, line: &str) -> T {
        self.try_run(line).unwrap_or_else(|error| panic!("{line}: {error}"))
    }

    /// Like [`run`](Self::run), for a command that may fail.
    pub fn try_run<T: FromRedisValue>(&self, line: &str) -> RedisResult<T> {
        self.query(Cmd::new().arg(line.split_whitespace().collect::<Vec<_>>()))
    }

    /// Runs any command, on a connection of its own.
    pub fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        command.query(&mut self.connect()?)
    }

    /// A blocking connection, for many commands.
    pub fn connect(&self) -> RedisResult<redis::Connection> {
        let connection = redis::Client::open(self.url())?.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        Ok(connection)
    }

    /// One field of `INFO`, such as `used_memory`.
    #[track_caller]
    pub fn info<T: FromRedisValue>(&self, field: &str) -> T {
        let info: redis::InfoDict = self.run("INFO ALL");
        info.get(field).unwrap_or_else(|| panic!("INFO has no {field}"))
    }

    /// Stops it dead with its sockets open, as a hung host would.
    pub fn freeze(&self) {
        self.process.signal(Signal::STOP);
    }

    /// Lets a frozen server go on.
    pub fn thaw(&self) {
        self.process.signal(Signal::CONT);
    }

    /// Kills it, as a crash would.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills it if it is running, and starts it again on the same port, empty.
    pub fn restart(&mut self) {
        self.kill();
        self.process = Process::spawn(&mut self.command);
        self.process.wait_for_port(self.address);
    }

    fn wait_until_replicating(&self) {
        wait_until("a replica to catch up", || {
            self.try_run::<String>("INFO replication")
                .is_ok_and(|info| info.contains("master_link_status:up"))
        });
    }
}
