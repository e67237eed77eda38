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

fn main() -> ExitCode {
    cli::run()
}
