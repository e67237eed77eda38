//! Matching Envoy's descriptors the way envoyproxy/ratelimit does.
//!
//! That service's files are a second way of choosing rules, not a second engine: each
//! `rate_limit` is an ordinary fixed-window rule, and the tree here only says which rule a
//! descriptor asks for, and for which client.

mod limit;
mod tree;

pub use limit::{Limit, PerUnit, Unit, UnknownUnit};
pub use tree::{Found, Node, Values};
