//! Runs the server: workers, listeners, reloading and draining.

mod admin;
mod census;
mod drain;
mod guard;
pub(crate) mod http;
mod listener;
mod logging;
mod node;
mod proxy_protocol;
mod reload;
mod server;
mod stall;
mod stats;
mod stream;
pub(crate) mod tls;
mod turn;
mod watch;
mod worker;

use std::path::PathBuf;

use tidegate::config::Config;
use tidegate::config::serving::Role;
use tokio::signal::unix::{SignalKind, signal};
use tracing::warn;

pub(crate) use self::census::{Census, Seat};
pub(crate) use self::drain::Drain;
pub(crate) use self::guard::{Guard, Refusal};
pub(crate) use self::logging::Seldom;
pub(crate) use self::node::Node;
pub(crate) use self::server::Server;
pub(crate) use self::stall::Stall;
pub(crate) use self::stats::ServerStats;
pub(crate) use self::stream::Stream;
pub(crate) use self::turn::Turn;
use self::watch::Watch;

/// Where a server's settings come from.
pub(crate) enum Source {
    /// A file, which is followed as it changes.
    File(PathBuf),
    /// Nobody asked for the ports of the `movable` listeners: where one is taken, any other does.
    Fixed { config: Box<Config>, movable: &'static [Role] },
}

/// Serves until SIGTERM or SIGINT, and then drains. `started` runs once every listener is bound.
pub(crate) fn run(
    source: Source,
    started: impl AsyncFnOnce(&Server) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let runtime = worker::runtime()?;
    let outcome = runtime.block_on(serve(source, started));
    // A name lookup or a read that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn serve(
    source: Source,
    started: impl AsyncFnOnce(&Server) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    // Until these are installed, each of the signals would kill the process.
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let hangup = signal(SignalKind::hangup())?;
    let mut stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let (config, watch, movable) = match source {
        Source::File(path) => {
            let mut watch = Watch::new(path);
            (watch.load()?, Some(watch), &[][..])
        }
        Source::Fixed { config, movable } => (*config, None, movable),
    };
    let server = Server::start(config, movable).await?;
    if let Some(watch) = watch {
        tokio::spawn(reload::follow(server.clone(), watch, hangup));
    }
    started(&server).await?;

    stop().await;
    tokio::select! {
        () = server.drain() => {}
        () = stop() => warn!("a second signal: stopping now"),
    }
    server.stop().await;
    Ok(())
}
