//! Child processes that never outlive their test.

use std::env;
use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::NamedTempFile;

use crate::wait_until;

/// The root of the checkout, for tests that run its examples and documentation.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in crates/")
}

/// Looks for a program on `PATH`, in `/usr/sbin`, and where `scripts/install-tools` puts it.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .chain(["/usr/sbin".into(), repository().join(".tools/bin")])
        .map(|directory| directory.join(name))
        .find(|candidate| candidate.is_file())
}

/// Like [`find_program`], but fails the test if the program is absent.
#[track_caller]
pub fn program(name: &str) -> PathBuf {
    find_program(name)
        .unwrap_or_else(|| panic!("{name} is not installed: run scripts/install-tools"))
}

/// A running program. It is killed, with any children of its own, on drop or when the test process
/// dies. If the test panics, the program's output is printed.
pub struct Process {
    name: String,
    child: Child,
    /// Leads the process group, and kills it when its input closes, however this process ends.
    watchdog: Child,
    output: NamedTempFile,
}

impl Process {
    /// Starts `command`, collecting its standard output and error.
    pub fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().to_string_lossy().into_owned();
        let output = NamedTempFile::new().expect("a file for output");
        let sink = || output.as_file().try_clone().expect("a handle on the output file");
        let watchdog = Command::new("sh")
            .args(["-c", "read _; kill -s KILL 0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .expect("sh starts");
        let child = command
            .stdin(Stdio::null())
            .stdout(sink())
            .stderr(sink())
            .process_group(watchdog.id().cast_signed())
            .spawn()
            .unwrap_or_else(|error| panic!("{name} did not start: {error}"));
        Self { name, child, watchdog, output }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has written so far, standard output and error together.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).expect("the output file"))
            .into_owned()
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the process exists");
    }

    /// Whether it has not exited.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().expect("the process is ours").is_none()
    }

    /// Waits until it accepts connections at `address`; fails at once if it exits instead.
    #[track_caller]
    pub fn wait_for_port(&mut self, address: SocketAddr) {
        wait_until(&format!("{} to listen on {address}", self.name), || {
            assert!(self.is_running(), "{} exited before it listened on {address}", self.name);
            TcpStream::connect(address).is_ok()
        });
    }

    /// Waits until its output contains `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{} to log {text:?}", self.name), || self.logs().contains(text));
    }

    /// Waits until it exits by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_until(&format!("{} to exit", self.name), || !self.is_running());
        self.child.wait().expect("the process is ours")
    }

    /// Kills it and its children with SIGKILL, as a crash would.
    pub fn kill(&mut self) {
        // The watchdog is reaped only on drop, so until then the group's id cannot be another's.
        let _ = kill_process_group(Pid::from_child(&self.watchdog), Signal::KILL);
        // It may have left the group, as a server that calls `setsid` does.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let _ = self.watchdog.wait();
        if std::thread::panicking() {
            eprintln!("--- output of {} ---\n{}", self.name, self.logs());
        }
    }
}
