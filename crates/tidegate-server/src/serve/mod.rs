//! Runs the server: workers, listeners, reloading and draining.

pub(crate) mod tls;
