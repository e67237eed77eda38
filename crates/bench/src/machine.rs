//! Pinning to cores, and what Linux says a process has used.

use std::collections::HashMap;
use std::fs;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The cores that this program was started with. Servers take the first, and the load the last.
static CORES: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect()
});

/// Moves the calling thread to the core that generates load.
pub(crate) fn pin_load() -> Result<()> {
    ensure!(
        CORES.len() >= 2,
        "the benchmark needs two cores: one for the servers and one for the load"
    );
    pin(&CORES[CORES.len() - 1..])
}

/// Runs `start` on the first `count` cores, which the processes that it spawns inherit.
pub(crate) fn on_server_cores<T>(count: usize, start: impl FnOnce() -> Result<T>) -> Result<T> {
    pin(&CORES[..count])?;
    let started = start();
    pin_load()?;
    started
}

fn pin(cores: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    sched_setaffinity(None, &set).context("pinning to a core")
}

/// Lets a thread, or a process's first, run only while its core has nothing else to do.
pub(crate) fn run_when_idle(id: u32) -> Result<()> {
    let status = Command::new("chrt").args(["--idle", "--pid", "0", &id.to_string()]).status();
    ensure!(status.context("running chrt")?.success(), "chrt cannot change thread {id}");
    Ok(())
}

/// The same for this process's threads of one name.
pub(crate) fn run_threads_when_idle(name: &str) -> Result<()> {
    for thread in fs::read_dir("/proc/self/task")? {
        let thread = thread?;
        if fs::read_to_string(thread.path().join("comm")).is_ok_and(|it| it.trim() == name) {
            run_when_idle(thread.file_name().to_string_lossy().parse()?)?;
        }
    }
    Ok(())
}

/// The processor and the kernel, for the head of a report.
pub(crate) fn description() -> Result<String> {
    let model =
        field("/proc/cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.to_owned());
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!("{model}, {} cores, Linux {}", CORES.len(), kernel.trim()))
}

/// Measures the CPU time, user and kernel, that a process's threads use from now on.
pub(crate) struct CpuTimer {
    pid: u32,
    at_start: HashMap<String, u64>,
}

impl CpuTimer {
    pub(crate) fn start(pid: u32) -> Result<Self> {
        Ok(Self { pid, at_start: nanoseconds_by_thread(pid)? })
    }

    pub(crate) fn elapsed(&self) -> Result<Duration> {
        let since_start =
            |(thread, now): (String, u64)| now - self.at_start.get(&thread).unwrap_or(&0);
        Ok(Duration::from_nanos(
            nanoseconds_by_thread(self.pid)?.into_iter().map(since_start).sum(),
        ))
    }
}

/// The scheduler's own count: `/proc/PID/stat` has only hundredths of a second.
fn nanoseconds_by_thread(pid: u32) -> Result<HashMap<String, u64>> {
    let mut threads = HashMap::new();
    for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
        let thread = thread?;
        // A thread can end between the listing and the reading.
        if let Ok(line) = fs::read_to_string(thread.path().join("schedstat")) {
            threads
                .insert(thread.file_name().to_string_lossy().into_owned(), leading_number(&line)?);
        }
    }
    Ok(threads)
}

pub(crate) fn resident_bytes(pid: u32) -> Result<u64> {
    Ok(leading_number(&field(&format!("/proc/{pid}/status"), "VmRSS")?)? * 1024)
}

pub(crate) fn open_files(pid: u32) -> Result<u64> {
    Ok(fs::read_dir(format!("/proc/{pid}/fd"))?.count() as u64)
}

fn field(path: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(path)?;
    let line =
        text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name);
    Ok(line.with_context(|| format!("{path} has no {name}"))?.1.trim().to_owned())
}

fn leading_number(text: &str) -> Result<u64> {
    Ok(text.split_whitespace().next().context("an empty line in /proc")?.parse()?)
}
