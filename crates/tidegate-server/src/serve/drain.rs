//! The stages of a shutdown, as connections see them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Stage {
    #[default]
    Serving,
    /// The node is not ready, and each response asks its client to close the connection.
    Started,
    /// Nothing is accepted, and idle connections close.
    Closing,
    /// Time is up for whatever is still running.
    Over,
}

/// Tells connections how far a shutdown has come.
#[derive(Clone, Default)]
pub(crate) struct Drain(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// Every response reads this, and reading the channel would take a lock.
    started: AtomicBool,
    stage: watch::Sender<Stage>,
}

impl Drain {
    /// Whether responses should carry `Connection: close`.
    pub(crate) fn is_started(&self) -> bool {
        self.0.started.load(Ordering::Relaxed)
    }

    /// Resolves when the node stops being ready.
    pub(crate) async fn started(&self) {
        self.reached(Stage::Started).await;
    }

    /// Resolves when idle connections should close. Busy clients have been told to leave by then,
    /// so none of them is about to send a request into a closing connection.
    pub(crate) async fn closing(&self) {
        self.reached(Stage::Closing).await;
    }

    /// Resolves when unfinished requests should be abandoned.
    pub(crate) async fn over(&self) {
        self.reached(Stage::Over).await;
    }

    pub(super) fn advance(&self, stage: Stage) {
        self.0.started.store(true, Ordering::Relaxed);
        self.0.stage.send_replace(stage);
    }

    async fn reached(&self, stage: Stage) {
        // The sender is `self`, so the channel stays open.
        let _ = self.0.stage.subscribe().wait_for(|now| *now >= stage).await;
    }
}
