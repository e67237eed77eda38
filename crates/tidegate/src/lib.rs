//! A rate limiter that counts in process or across a fleet on Redis.
//!
//! Start with [`Limiter`], which is built from [`Settings`] and their [`rules`].

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;

mod clock;
#[cfg(feature = "config")]
pub mod config;
#[cfg(all(test, feature = "config", feature = "redis"))]
mod contract;
pub mod control;
mod decision;
#[cfg(feature = "http")]
pub mod http;
pub mod insight;
#[cfg(feature = "jwt")]
pub mod jwt;
mod limiter;
#[cfg(feature = "redis")]
pub mod redis;
pub mod settings;
pub mod store;

pub use self::clock::Clock;
pub use self::decision::{Decision, Outcome, Reading, Ruling, Verdict};
use self::limiter::WeakLimiter;
pub use self::limiter::{
    BuildError, Builder, Check, Directory, Finish, Gist, Limiter, Outcomes, Plan, RuleHandle,
    RuleStats, Stats, StoreStats, Ticket, UnknownRule, UnsealError,
};
pub use self::settings::Settings;
pub use tidegate_core::{Algorithm, ClientId, CounterId, Digester, Timestamp, envoy, rules};
