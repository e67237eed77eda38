//! What every listener of a running server shares.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tidegate::Limiter;
use tidegate::config::Config;
use tidegate::insight::Insight;

use super::{Drain, ServerStats};

/// One running server.
pub(crate) struct Node {
    pub(crate) limiter: Limiter,
    /// The file that was last applied.
    pub(crate) config: ArcSwap<Config>,
    pub(crate) insight: Arc<Insight>,
    pub(crate) stats: ServerStats,
    pub(crate) drain: Drain,
}

impl Node {
    /// Builds the limiter, whose background tasks run on the current runtime.
    pub(crate) fn new(config: Config) -> anyhow::Result<Arc<Self>> {
        let insight = Arc::new(Insight::default());
        let limiter = Limiter::builder(config.settings.clone()).insight(insight.clone()).build()?;
        Ok(Arc::new(Self {
            limiter,
            config: ArcSwap::from_pointee(config),
            insight,
            stats: ServerStats::default(),
            drain: Drain::default(),
        }))
    }
}
