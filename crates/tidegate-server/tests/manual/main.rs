//! The manual tells the truth, and the commands on the rules file work as it says.

mod commands;
mod page;
mod reference;
mod session;

const BINARY: &str = env!("CARGO_BIN_EXE_tidegate");
