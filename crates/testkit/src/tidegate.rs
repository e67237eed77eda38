//! A `tidegate serve` process on a rules file of its own.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use tempfile::TempDir;

use crate::{Process, Signal, free_address};

const CONFIG_FILE: &str = "tidegate.yaml";

/// A running node, in a temporary working directory that holds its rules file and its `data_dir`.
///
/// A rules file without a top-level `listen:` gets one, with free ports. In a file that has its own,
/// `{proxy}`, `{check}` and `{admin}` stand for this node's addresses.
pub struct Tidegate {
    /// Where the gateway listens, if there is an upstream.
    pub proxy: SocketAddr,
    /// Where the decision API, forward auth and the Envoy service listen.
    pub check: SocketAddr,
    /// Where the admin API, the dashboard and the metrics listen.
    pub admin: SocketAddr,
    /// The process, for its id and for waits that are not repeated here.
    pub process: Process,
    command: Command,
    directory: TempDir,
}

/// A node that has not started yet.
pub struct TidegateBuilder {
    command: Command,
    directory: TempDir,
}

impl TidegateBuilder {
    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Adds an argument after `serve --config FILE`.
    pub fn arg(mut self, argument: &str) -> Self {
        self.command.arg(argument);
        self
    }

    /// Writes a file at `path`, relative to the rules file.
    pub fn file(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        replace_file(&self.directory.path().join(path), contents.as_ref());
        self
    }

    /// Starts the node and waits until it listens.
    pub fn start(self, yaml: &str) -> Tidegate {
        let mut node = self.spawn(yaml);
        node.wait_until_listening();
        node
    }

    /// Starts the node without waiting, for a test that expects it to refuse.
    pub fn spawn(self, yaml: &str) -> Tidegate {
        let Self { mut command, directory } = self;
        let [proxy, check, admin] = [(); 3].map(|()| free_address());
        replace_file(
            &directory.path().join(CONFIG_FILE),
            with_listeners(yaml, proxy, check, admin).as_bytes(),
        );
        Tidegate { proxy, check, admin, process: Process::spawn(&mut command), command, directory }
    }
}

impl Tidegate {
    /// Starts `binary`, usually `env!("CARGO_BIN_EXE_tidegate")`, and waits until it listens.
    pub fn start(binary: impl AsRef<Path>, yaml: &str) -> Self {
        Self::builder(binary).start(yaml)
    }

    /// For a node that needs more files, arguments or environment.
    pub fn builder(binary: impl AsRef<Path>) -> TidegateBuilder {
        let directory = TempDir::new().expect("a temporary directory");
        let mut command = Command::new(binary.as_ref());
        command
            .args(["serve", "--config", CONFIG_FILE])
            .current_dir(&directory)
            .env("NO_COLOR", "1");
        TidegateBuilder { command, directory }
    }

    /// The URL of `path` on the gateway.
    pub fn proxy_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.proxy)
    }

    /// The URL of `path` on the `check` listener.
    pub fn check_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.check)
    }

    /// The URL of `path` on the `admin` listener.
    pub fn admin_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.admin)
    }

    /// The working directory.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// The rules file.
    pub fn config_path(&self) -> PathBuf {
        self.directory().join(CONFIG_FILE)
    }

    /// `yaml` with this node's listeners, as [`Self::rewrite`] would write it.
    pub fn render(&self, yaml: &str) -> String {
        with_listeners(yaml, self.proxy, self.check, self.admin)
    }

    /// Replaces the rules file by a rename. It does not wait for the reload.
    pub fn rewrite(&self, yaml: &str) {
        replace_file(&self.config_path(), self.render(yaml).as_bytes());
    }

    /// All that the node has written since it last started.
    pub fn logs(&self) -> String {
        self.process.logs()
    }

    /// Sends the node a signal.
    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.process.wait()
    }

    /// Kills the node, as a crash would.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the node if it still runs, and starts it again on the same ports and files.
    pub fn restart(&mut self) {
        self.kill();
        self.process = Process::spawn(&mut self.command);
        self.wait_until_listening();
    }

    fn wait_until_listening(&mut self) {
        let config = fs::read_to_string(self.config_path()).expect("the rules file");
        for address in [self.admin, self.check, self.proxy] {
            if config.contains(&address.to_string()) {
                self.process.wait_for_port(address);
            }
        }
    }
}

/// Listeners go at the end, so that line numbers in errors are those of the test's text.
fn with_listeners(yaml: &str, proxy: SocketAddr, check: SocketAddr, admin: SocketAddr) -> String {
    let has = |key: &str| yaml.lines().any(|line| line.starts_with(key));
    let mut yaml = yaml.to_owned();
    if !has("listen:") {
        yaml += "\nlisten:\n  check: {check}\n  admin: {admin}\n";
        if has("upstream:") || has("routes:") {
            yaml += "  proxy: {proxy}\n";
        }
    }
    yaml.replace("{proxy}", &proxy.to_string())
        .replace("{check}", &check.to_string())
        .replace("{admin}", &admin.to_string())
}

fn replace_file(path: &Path, contents: &[u8]) {
    let draft = path.with_added_extension("draft");
    fs::create_dir_all(path.parent().expect("a file has a directory"))
        .expect("the directory is writable");
    fs::write(&draft, contents).expect("the directory is writable");
    fs::rename(draft, path).expect("the directory is writable");
}
