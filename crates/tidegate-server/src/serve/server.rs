//! A server's life: starting, following a new file, and stopping.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::ensure;
use tidegate::config::Config;
use tidegate::config::serving::{Role, Serving};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::drain::Stage;
use super::listener::{Listener, Terms};
use super::logging::{self, Volume};
use super::worker::{Services, Workers};
use super::{Census, Drain, Node};
use crate::gateway::{Gateway, Plan};
use crate::{admin, dashboard, jwks};

/// How long the first requests are held back for the store. One that is down delays no more.
const STORE_WAIT: Duration = Duration::from_secs(1);
/// A client that is using its connection sends a request within this time, and is told to leave.
const GRACE: Duration = Duration::from_secs(1);
const DRAIN_POLL: Duration = Duration::from_millis(10);

/// The listeners that carry traffic.
const TRAFFIC: [Role; 2] = [Role::Proxy, Role::Check];

pub(crate) struct Server {
    pub(crate) node: Arc<Node>,
    gateway: Arc<Gateway>,
    listeners: Vec<Arc<Listener>>,
    volume: Volume,
    stop_accepting: CancellationToken,
    admin_drain: Drain,
}

/// A new file, with all that it names read and checked.
pub(super) struct Change {
    config: Arc<Config>,
    plan: Plan,
    /// One for each listener.
    terms: Vec<Terms>,
}

impl Server {
    pub(super) async fn start(config: Config, movable: &[Role]) -> anyhow::Result<Arc<Self>> {
        let volume = logging::start(&config.serving.log);
        let node = Node::new(config)?;
        let config = node.config.load_full();
        config.warnings.iter().for_each(|warning| warn!("{warning}"));
        let census = Census::new(node.clone());
        let gateway = Gateway::new(node.clone(), census.clone())?;
        tokio::join!(node.limiter.connected(STORE_WAIT), jwks::follow(&config.settings));

        let wanted =
            Role::ALL.into_iter().filter_map(|it| Some((it, config.serving.listener(it)?)));
        let bound = wanted.map(|(role, settings)| {
            Listener::bind(role, settings, movable.contains(&role), census.clone(), node.clone())
        });
        let bound = bound.collect::<anyhow::Result<Vec<_>>>()?;

        let admin = admin::router(node.clone()).merge(dashboard::router(&node));
        let services = Services { node, gateway, admin, admin_drain: Drain::default() };
        let workers = Workers::start(config.serving.worker_count(), &services)?;
        let (mut listeners, stop_accepting) = (Vec::new(), CancellationToken::new());
        for (listener, socket) in bound {
            info!(listener = %listener.role, "listening on {}", listener.url());
            let stop = match listener.role {
                Role::Admin => CancellationToken::new(),
                Role::Proxy | Role::Check => stop_accepting.clone(),
            };
            let mut workers = workers.clone();
            let deliver = move |arrival| workers.deliver(arrival);
            tokio::spawn(listener.clone().accept(socket, stop.cancelled_owned(), deliver));
            listeners.push(listener);
        }
        let Services { node, gateway, admin_drain, .. } = services;
        Ok(Arc::new(Self { node, gateway, listeners, volume, stop_accepting, admin_drain }))
    }

    /// Where a listener is bound, unless it is off.
    pub(crate) fn address(&self, role: Role) -> Option<SocketAddr> {
        self.listeners.iter().find(|listener| listener.role == role).map(|it| it.address)
    }

    /// Reads files, so it may block. Changes nothing.
    pub(super) fn prepare(&self, config: Config) -> anyhow::Result<Change> {
        check_needs_no_restart(&self.node.config.load().serving, &config.serving)?;
        let config = Arc::new(config);
        let terms = self.listeners.iter().filter_map(|listener| {
            Some(Terms::load(listener.role, config.serving.listener(listener.role)?))
        });
        let terms = terms.collect::<anyhow::Result<_>>()?;
        Ok(Change { plan: self.gateway.prepare(config.clone())?, config, terms })
    }

    /// All of the change applies, or none.
    pub(super) fn apply(&self, Change { config, plan, terms }: Change) -> anyhow::Result<()> {
        self.node.limiter.reload(config.settings.clone())?;
        self.gateway.apply(plan);
        self.listeners.iter().zip(terms).for_each(|(listener, terms)| listener.update(terms));
        self.volume.set(config.serving.log.level);
        config.warnings.iter().for_each(|warning| warn!("{warning}"));
        self.node.config.store(config);
        Ok(())
    }

    /// Lets clients finish and leave.
    pub(super) async fn drain(&self) {
        let timeouts = self.node.config.load().serving.timeouts;
        info!("draining");
        if !timeouts.drain_delay.is_zero() {
            self.node.drain.advance(Stage::Started);
            sleep(timeouts.drain_delay).await;
        }
        // The listeners close first. A client that reconnected just as one did would be reset,
        // and could not tell whether its request had run.
        self.stop_accepting.cancel();
        yield_now().await;
        self.node.drain.advance(Stage::Started);
        let finished = timeout(timeouts.drain, async {
            let _ = timeout(GRACE, self.emptied(&TRAFFIC)).await;
            self.node.drain.advance(Stage::Closing);
            self.emptied(&TRAFFIC).await;
        });
        if finished.await.is_err() {
            let open = self.open(&TRAFFIC);
            warn!(open, "closing the connections that outlasted `timeouts.drain`");
        }
    }

    /// Abandons what is still running, and hands back slots, leases and unsaved usage.
    pub(super) async fn stop(&self) {
        self.stop_accepting.cancel();
        self.node.drain.advance(Stage::Over);
        self.admin_drain.advance(Stage::Closing);
        let _ = timeout(GRACE, self.emptied(&Role::ALL)).await;
        self.node.limiter.shutdown().await;
        let _ = timeout(GRACE, self.gateway.flush()).await;
        info!("stopped");
    }

    /// It sleeps first, so that connections which were waiting to be accepted are counted.
    async fn emptied(&self, roles: &[Role]) {
        loop {
            sleep(DRAIN_POLL).await;
            if self.open(roles) == 0 {
                return;
            }
        }
    }

    fn open(&self, roles: &[Role]) -> u64 {
        roles.iter().map(|role| self.node.stats.connections(*role).open.load(Relaxed)).sum()
    }
}

fn check_needs_no_restart(running: &Serving, new: &Serving) -> anyhow::Result<()> {
    for role in Role::ALL {
        let address = |serving: &Serving| serving.listener(role).map(|listener| listener.address);
        ensure!(
            address(running) == address(new),
            "opening, moving or closing `listen.{role}` takes a restart"
        );
    }
    ensure!(running.workers == new.workers, "changing `workers` takes a restart");
    ensure!(running.log.format == new.log.format, "changing `log.format` takes a restart");
    Ok(())
}
