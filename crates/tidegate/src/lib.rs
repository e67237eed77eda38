//! A rate limiter that counts in process or across a fleet on Redis.

mod clock;
#[cfg(feature = "config")]
pub mod config;
pub mod control;
#[cfg(feature = "http")]
pub mod http;
pub mod insight;
#[cfg(feature = "jwt")]
pub mod jwt;
#[cfg(feature = "redis")]
pub mod redis;
pub mod settings;
pub mod store;

pub use self::clock::Clock;
pub use tidegate_core::{Algorithm, ClientId, CounterId, Digester, Timestamp, envoy, rules};
