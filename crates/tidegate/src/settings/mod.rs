//! What a limiter is built from.

pub mod answers;
mod secret;
pub mod store;

pub use self::secret::Secret;
