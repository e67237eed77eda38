//! The rules file, and what its rules make of requests.
#![cfg(all(feature = "config", feature = "jwt"))]

mod addresses;
mod calendar;
mod file;
mod index;
mod keys;
mod matching;
mod mistakes;
mod support;
mod tokens;
mod units;
