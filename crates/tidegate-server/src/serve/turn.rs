//! Groups a thread's writes.

use std::task::{Context, Poll, ready};

/// Sends a task to the back of its thread's queue before each write.
///
/// Under load a thread then reads and decides for all its ready connections, and writes for all of
/// them in a burst. Its code stays in the cache, and a peer is woken once and not for each message.
/// A lone request waits for nothing.
#[derive(Default)]
pub(crate) struct Turn {
    has_waited: bool,
}

impl Turn {
    pub(crate) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        write: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        if !std::mem::replace(&mut self.has_waited, true) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let outcome = ready!(write(cx));
        self.has_waited = false;
        Poll::Ready(outcome)
    }
}
