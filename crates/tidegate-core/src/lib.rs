//! Rate-limiting algorithms, rules and state machines, free of I/O and clocks.

pub mod breaker;
pub mod envoy;
pub mod rules;
pub mod shed;
pub mod sketch;
