//! The `tidegate` binary: a rate-limiting gateway and decision service.

mod admin;
mod check;
mod cli;
mod dashboard;
mod envoy;
mod fetch;
mod gateway;
mod jwks;
mod metrics;
mod serve;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Milliseconds before freed memory goes back. With the default second, outgrown tables linger.
const PURGE_DELAY: std::ffi::c_long = 10;

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY);
    cli::run()
}
