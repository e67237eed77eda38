//! What the control plane needs of a shared store.

use futures_util::future::BoxFuture;
use tidegate_core::Timestamp;
use tokio::sync::watch;

/// A store's answer, or the reason that there is none.
pub(crate) type LogResult<'a, T> = BoxFuture<'a, Result<T, String>>;

/// A store that holds the control log: the latest entry for each key, in order of arrival.
pub(crate) trait LogStore: Send + Sync + 'static {
    /// Atomically reads what came after the cursor, then merges in the writes.
    fn exchange<'a>(&'a self, request: &'a Exchange<'a>) -> LogResult<'a, Exchanged>;

    /// Changes when the log may have grown. It is only a hint: the log is polled as well.
    fn nudges(&self) -> watch::Receiver<()>;

    /// Shows a node's status for a few seconds, or with `None` takes it down.
    fn announce<'a>(&'a self, node: &'a str, status: Option<&'a str>) -> LogResult<'a, ()>;

    /// The statuses on show.
    fn statuses(&self) -> LogResult<'_, Vec<String>>;
}

/// How far a node has read a log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cursor {
    /// The mark of the last write that the store had taken, or empty. A store that no longer
    /// knows it has lost entries: it came back empty, or failed over to a replica that was behind.
    pub mark: String,
    /// The place in the log of the last entry read.
    pub position: u64,
}

/// One call on the log.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exchange<'a> {
    /// Where to read from.
    pub cursor: &'a Cursor,
    /// The most entries to read.
    pub page: usize,
    /// Keys and their entries. Each is kept if it outranks the one stored.
    pub writes: &'a [(String, String)],
    /// Write nothing if the first key's stored entry is stamped later than this.
    pub unless_after: Option<Timestamp>,
}

/// The result of an [`Exchange`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Exchanged {
    /// The store does not know the cursor's mark, and did nothing.
    Lost,
    /// The store read a page.
    Read {
        /// Its clock.
        now: Timestamp,
        /// The keys and entries that followed the cursor.
        entries: Vec<(String, String)>,
        /// Where to read from next.
        cursor: Cursor,
        /// Whether `unless_after` stopped the writes.
        refused: bool,
    },
}
