//! Where counters are kept: in this process, or in a store that a fleet shares.

mod remote;

pub use self::remote::{Answer, Call, Done, Health, Ops, Remote, Replies, ShardHealth, StoreError};
