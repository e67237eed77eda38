//! What a limiter is built from.

pub mod answers;
pub mod store;
