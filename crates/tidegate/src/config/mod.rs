//! The rules file.

pub mod envoy;
pub mod serving;
