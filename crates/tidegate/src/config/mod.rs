//! The rules file.

pub mod envoy;
pub mod serving;

pub use tidegate_core::rules::de;
