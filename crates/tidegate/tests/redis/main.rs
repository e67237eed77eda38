//! The Redis store on real servers. `scripts/test` runs these on Redis 7, Redis 8 and Valkey.

#![cfg(feature = "redis")]

mod access;
mod batching;
mod cluster;
mod outages;
mod prolong;
#[cfg(feature = "config")]
mod regions;
mod sentinel;
mod store;
