//! Real servers and faults for Tidegate's tests.
//!
//! Everything here listens on loopback, on ports that no other test holds, and stops when it is dropped.
//! Starting is synchronous and the mocks run on a runtime of their own, so they work from any test.
//! Whatever goes wrong panics with the reason: a test never passes because its server was missing.

mod certificates;
mod client;
pub mod drill;
mod fault_proxy;
mod port;
mod process;
pub mod redis;
mod runtime;
mod tidegate;
mod upstream;
mod wait;

pub use certificates::Certificates;
pub use client::{Call, Client, Reply};
pub use fault_proxy::FaultProxy;
pub use port::{free_address, free_port};
pub use process::{Process, find_program, program, repository};
pub use runtime::MOCK_THREADS;
pub use rustix::process::Signal;
pub use tidegate::{Tidegate, TidegateBuilder};
pub use upstream::{Body, Received, Upstream, full, streamed};
pub use wait::{PATIENCE, eventually, wait_until};
