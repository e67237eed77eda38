//! Runs the server: workers, listeners, reloading and draining.
