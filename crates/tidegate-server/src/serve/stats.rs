//! What the server counts about itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tidegate::config::serving::Role;
use tidegate_core::shed::Priority;
use tokio::runtime::RuntimeMetrics;

use crate::gateway::UpstreamHealth;

/// Counters and gauges for the metrics and the dashboard.
#[derive(Default)]
pub(crate) struct ServerStats {
    connections: [ConnectionStats; Role::ALL.len()],
    shed: [AtomicU64; Priority::ALL.len()],
    pub(crate) reloads_applied: AtomicU64,
    pub(crate) reloads_refused: AtomicU64,
    /// Whether the file on disk is one that was refused.
    pub(crate) last_reload_failed: AtomicBool,
    pub(crate) access_log_lines_dropped: AtomicU64,
    /// One entry for each upstream server in the file.
    pub(crate) upstreams: ArcSwap<Vec<Arc<UpstreamHealth>>>,
    /// One for each worker.
    pub(super) runtimes: Mutex<Vec<RuntimeMetrics>>,
}

/// One listener's connections.
#[derive(Default)]
pub(crate) struct ConnectionStats {
    pub(crate) open: AtomicU64,
    pub(crate) accepted: AtomicU64,
    /// Closed before HTTP: blocked, not allowed, or over a cap.
    pub(crate) refused: AtomicU64,
}

impl ServerStats {
    pub(crate) fn connections(&self, role: Role) -> &ConnectionStats {
        &self.connections[role as usize]
    }

    pub(crate) fn tasks(&self) -> usize {
        self.runtimes.lock().iter().map(RuntimeMetrics::num_alive_tasks).sum()
    }

    /// Requests turned away because their upstream was overloaded.
    pub(crate) fn shed(&self, priority: Priority) -> &AtomicU64 {
        &self.shed[priority as usize]
    }
}
