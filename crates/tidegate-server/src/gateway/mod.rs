//! The reverse proxy.
//!
//! A [`Gateway`] holds what all threads share: the [`Plan`] made from the file. Each thread has a
//! [`Worker`] with its own connections to the upstreams. `proxy` takes a request from end to end.

mod access_log;
mod balancer;
mod dial;
mod download;
mod exchange;
mod failure;
mod headers;
mod health;
mod load;
mod plan;
mod pool;
mod proxy;
mod tunnel;
mod upload;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tidegate::config::Config;
use tokio::task::spawn_local;

use self::headers::Peer;
pub(crate) use self::health::UpstreamHealth;
pub(crate) use self::plan::Plan;
use self::proxy::Proxy;
use crate::serve::{self, Census, Node, Stream};

pub(crate) struct Gateway {
    node: Arc<Node>,
    census: Arc<Census>,
    plan: ArcSwap<Plan>,
}

impl Gateway {
    pub(crate) fn new(node: Arc<Node>, census: Arc<Census>) -> anyhow::Result<Arc<Self>> {
        let plan = Plan::new(node.config.load_full(), &node, None)?;
        node.stats.upstreams.store(plan.health().into());
        Ok(Arc::new(Self { node, census, plan: ArcSwap::from_pointee(plan) }))
    }

    /// Does all that can fail in following a new file, and changes nothing.
    pub(crate) fn prepare(&self, config: Arc<Config>) -> anyhow::Result<Plan> {
        Plan::new(config, &self.node, Some(&self.plan.load_full()))
    }

    /// Requests in flight finish under the plan that they began with.
    pub(crate) fn apply(&self, plan: Plan) {
        self.node.stats.upstreams.store(plan.health().into());
        self.plan.store(plan.into());
    }

    /// Waits until the access log has written what it has been given.
    pub(crate) async fn flush(&self) {
        if let Some(log) = &self.plan.load_full().access_log {
            log.flush().await;
        }
    }
}

/// The gateway on one thread.
pub(crate) struct Worker {
    gateway: Arc<Gateway>,
    proxy: RefCell<Rc<Proxy>>,
}

impl Worker {
    pub(crate) fn start(gateway: Arc<Gateway>) -> Rc<Self> {
        let proxy = RefCell::new(Proxy::new(&gateway));
        let worker = Rc::new(Self { gateway, proxy });
        spawn_local(worker.clone().close_idle_connections());
        worker
    }

    pub(crate) async fn serve_connection(self: Rc<Self>, stream: Stream, peer: SocketAddr) {
        let node = self.gateway.node.clone();
        let peer = Rc::new(Peer::new(peer.ip(), stream.is_encrypted()));
        // Boxed once, because hyper and the layers between would each copy so large a future.
        let respond = move |request| Box::pin(self.proxy().respond(request, peer.clone()));
        serve::http::serve(stream, &node, respond).await;
    }

    /// A new plan gets new connections, so that its certificates and timeouts apply at once.
    fn proxy(&self) -> Rc<Proxy> {
        let mut proxy = self.proxy.borrow_mut();
        if !Arc::ptr_eq(&proxy.plan, &self.gateway.plan.load()) {
            *proxy = Proxy::new(&self.gateway);
        }
        proxy.clone()
    }

    async fn close_idle_connections(self: Rc<Self>) {
        loop {
            let lifetime = self.proxy().plan.config.serving.timeouts.pool;
            tokio::time::sleep(lifetime / pool::SWEEPS_PER_LIFETIME).await;
            self.proxy().sweep();
        }
    }
}
