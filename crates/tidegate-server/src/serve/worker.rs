//! The threads that serve connections, each with a runtime of its own.
//!
//! A connection stays on one thread for life, with that thread's upstream connections, so a
//! request takes no lock and wakes no other core.

use std::io;
use std::num::NonZero;
use std::rc::Rc;
use std::sync::Arc;

use tidegate::config::serving::Role;
use tokio::runtime::{Builder, Handle, LocalOptions, LocalRuntime};
use tokio::sync::mpsc;
use tokio::task::spawn_local;

use super::listener::Arrival;
use super::{Drain, Node, admin};
use crate::check;
use crate::gateway::{self, Gateway};

/// What the listeners' connections are handed to.
#[derive(Clone)]
pub(super) struct Services {
    pub(super) node: Arc<Node>,
    pub(super) gateway: Arc<Gateway>,
    pub(super) admin: axum::Router,
    /// `admin` outlasts the other listeners, to report their drain.
    pub(super) admin_drain: Drain,
}

/// Deals connections out to the workers in turn.
#[derive(Clone)]
pub(super) struct Workers {
    /// Bounded by the connection caps: each arrival holds a seat.
    inboxes: Vec<mpsc::UnboundedSender<Arrival>>,
    next: usize,
}

pub(super) fn runtime() -> io::Result<LocalRuntime> {
    Builder::new_current_thread().enable_all().build_local(LocalOptions::default())
}

impl Workers {
    /// Makes the current thread the first worker, and starts the others.
    pub(super) fn start(count: NonZero<usize>, services: &Services) -> io::Result<Self> {
        let mut inboxes = Vec::new();
        for index in 0..count.get() {
            let (inbox, arrivals) = mpsc::unbounded_channel();
            inboxes.push(inbox);
            let services = services.clone();
            if index == 0 {
                spawn_local(work(arrivals, services));
                continue;
            }
            let (started, outcome) = std::sync::mpsc::channel();
            std::thread::Builder::new().name(format!("worker-{index}")).spawn(
                move || match runtime() {
                    Ok(runtime) => {
                        drop(started);
                        runtime.block_on(work(arrivals, services));
                    }
                    Err(error) => drop(started.send(error)),
                },
            )?;
            if let Ok(error) = outcome.recv() {
                return Err(error);
            }
        }
        Ok(Self { inboxes, next: 0 })
    }

    pub(super) fn deliver(&mut self, arrival: Arrival) {
        self.next = (self.next + 1) % self.inboxes.len();
        // A worker runs for as long as its inbox is open.
        let _ = self.inboxes[self.next].send(arrival);
    }
}

async fn work(mut arrivals: mpsc::UnboundedReceiver<Arrival>, services: Services) {
    services.node.stats.runtimes.lock().push(Handle::current().metrics());
    let gateway = gateway::Worker::start(services.gateway.clone());
    let services = Rc::new(services);
    while let Some(arrival) = arrivals.recv().await {
        let (services, gateway) = (services.clone(), gateway.clone());
        spawn_local(async move {
            let (role, guard) = (arrival.listener.role, arrival.listener.guard.clone());
            let Some((stream, peer)) = arrival.establish().await else { return };
            let node = services.node.clone();
            // Boxed, so that a task is the size of its own role's state and not of the largest.
            match role {
                Role::Proxy => Box::pin(gateway.serve_connection(stream, peer)).await,
                Role::Check => Box::pin(check::serve_connection(stream, peer, node, guard)).await,
                Role::Admin => {
                    Box::pin(admin::serve_connection(stream, &services, guard)).await;
                }
            }
        });
    }
}
