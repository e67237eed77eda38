//! A timeout on making no progress.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

/// Fails an operation that stays pending for too long. One that never waits costs no timer.
pub(crate) struct Stall {
    limit: Duration,
    timer: Option<Pin<Box<Sleep>>>,
    waiting: bool,
}

impl Stall {
    pub(crate) fn new(limit: Duration) -> Self {
        Self { limit, timer: None, waiting: false }
    }

    /// Notes progress, so that the next wait has the whole limit.
    pub(crate) fn reset(&mut self) {
        self.waiting = false;
    }

    /// Passes on the outcome of a poll, unless all have been pending for the whole limit.
    pub(crate) fn watch<T>(&mut self, cx: &mut Context<'_>, poll: Poll<T>) -> Poll<io::Result<T>> {
        if poll.is_ready() {
            self.reset();
            return poll.map(Ok);
        }
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep(self.limit)));
        if !std::mem::replace(&mut self.waiting, true) {
            timer.as_mut().reset(Instant::now() + self.limit);
        }
        ready!(timer.as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;

    const LIMIT: Duration = Duration::from_secs(10);

    async fn wait(stall: &mut Stall, time: Duration) -> io::Result<()> {
        let mut operation = Box::pin(sleep(time));
        poll_fn(|cx| {
            let poll = operation.as_mut().poll(cx);
            stall.watch(cx, poll)
        })
        .await
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_single_long_wait_fails() {
        let mut stall = Stall::new(LIMIT);
        for _ in 0..3 {
            wait(&mut stall, LIMIT * 9 / 10).await.unwrap();
        }
        let error = wait(&mut stall, LIMIT * 11 / 10).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut);
    }
}
