//! Where counters are kept: in this process, or in a store that a fleet shares.

mod embedded;
mod remote;

pub(crate) use self::embedded::{Embedded, SavedCounter};
pub use self::remote::{Answer, Call, Done, Health, Ops, Remote, Replies, ShardHealth, StoreError};
