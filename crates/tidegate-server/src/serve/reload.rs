//! Follows the rules file as it changes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tracing::{error, info};

use super::Server;
use super::watch::Watch;
use crate::jwks;

const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(super) async fn follow(server: Arc<Server>, mut watch: Watch, mut hangup: Signal) {
    loop {
        let is_asked = timeout(LOOK_EVERY, hangup.recv()).await.is_ok();
        let server = server.clone();
        // Off the worker, whose requests must not wait for a slow disk or a long file.
        let look = spawn_blocking(move || {
            if is_asked || watch.has_settled(Instant::now()) {
                reload(&server, &mut watch);
            }
            watch
        });
        let Ok(returned) = look.await else { return };
        watch = returned;
    }
}

fn reload(server: &Server, watch: &mut Watch) {
    let change = watch.load().map_err(anyhow::Error::from).and_then(|it| server.prepare(it));
    if watch.has_changed(Instant::now()) {
        // What was read may be half of a write. The rest will settle.
        return;
    }
    let outcome = change.and_then(|change| server.apply(change));
    let (stats, file) = (&server.node.stats, watch.path.display());
    stats.last_reload_failed.store(outcome.is_err(), Relaxed);
    match outcome {
        Ok(()) => {
            let config = server.node.config.load_full();
            stats.reloads_applied.fetch_add(1, Relaxed);
            info!(%file, rules = config.settings.rules.len(), "reloaded");
            tokio::spawn(async move { jwks::follow(&config.settings).await });
        }
        Err(error) => {
            stats.reloads_refused.fetch_add(1, Relaxed);
            error!(%file, "reload refused; the last good settings stay in force: {error:#}");
        }
    }
}
