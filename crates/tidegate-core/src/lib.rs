//! Rate-limiting algorithms, rules and state machines, free of I/O and clocks.

pub mod backlog;
pub mod breaker;
mod digest;
pub mod envoy;
pub mod lease;
pub mod meter;
pub mod op;
pub mod rules;
pub mod shed;
pub mod sketch;
mod time;

pub use self::digest::{ClientId, CounterId, Digester, InvalidDigest, RuleId};
pub use self::meter::{Algorithm, Counter, Meter};
pub use self::time::{Timestamp, micros, secs_ceil};
