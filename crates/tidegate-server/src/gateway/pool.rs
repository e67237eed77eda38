//! One thread's connections to one upstream server.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::Version;
use tidegate::config::serving::Timeouts;
use tokio::time::{sleep, timeout};

use super::connection::{Connection, Shared, Wire};
use super::dial::STREAMS_PER_CONNECTION;
use super::failure::Failure;
use super::plan::Server;
use crate::serve::{Census, Seat};

/// Idleness is counted in sweeps, which spares each request a look at the clock.
pub(super) const SWEEPS_PER_LIFETIME: u32 = 4;

pub(super) struct Pool {
    pub(super) server: Arc<Server>,
    timeouts: Timeouts,
    census: Arc<Census>,
    /// The last is the warmest. Taking it lets the others expire when traffic falls.
    idle: RefCell<Vec<(Box<Connection>, u32)>>,
    shared: RefCell<Vec<Rc<Shared>>>,
    /// Requests that arrive together wait for one HTTP/2 connection, and do not open one each.
    dialing: tokio::sync::Mutex<()>,
}

/// Counts a request as in flight on a server, from before it has a connection.
pub(super) struct Visit(pub(super) Rc<Pool>);

impl Pool {
    pub(super) fn new(server: Arc<Server>, timeouts: Timeouts, census: Arc<Census>) -> Rc<Self> {
        let (idle, shared, dialing) = Default::default();
        Rc::new(Self { server, timeouts, census, idle, shared, dialing })
    }

    pub(super) fn visit(self: &Rc<Self>) -> Visit {
        self.server.health.in_flight.fetch_add(1, Relaxed);
        Visit(self.clone())
    }

    /// An open connection that can take a request now.
    pub(super) fn reuse(&self, version: Version) -> Option<Box<Connection>> {
        if version == Version::HTTP_2 {
            return self.join_shared().map(|wire| self.connection(wire, true));
        }
        let mut idle = self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop()).find_map(|(mut connection, _)| {
            let Wire::Http1(wire) = &mut connection.wire else { return None };
            wire.is_quiet().then_some(connection)
        })
    }

    /// Keeps a connection, if it can take another request.
    pub(super) fn put_back(&self, mut connection: Box<Connection>) {
        if matches!(&connection.wire, Wire::Http1(wire) if wire.is_reusable()) {
            connection.is_reused = true;
            self.idle.borrow_mut().push((connection, 0));
        }
    }

    pub(super) async fn connect(&self, version: Version) -> Result<Box<Connection>, Failure> {
        let seat = self.census.upstream_seat().ok_or(Failure::Overloaded)?;
        let outcome = timeout(self.timeouts.connect, self.dial(version, seat)).await;
        match outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("connecting took too long"))) {
            Ok(wire) => Ok(self.connection(wire, false)),
            Err(error) => {
                self.server.health.note_unreachable(error);
                Err(Failure::Unreachable)
            }
        }
    }

    /// Closes the connections that have been idle for [`SWEEPS_PER_LIFETIME`] calls.
    pub(super) fn sweep(&self) {
        self.idle.borrow_mut().retain_mut(|(_, sweeps)| {
            *sweeps += 1;
            *sweeps < SWEEPS_PER_LIFETIME
        });
        self.shared.borrow_mut().retain(|shared| {
            let is_idle = Rc::strong_count(shared) == 1;
            shared.idle_sweeps.update(|sweeps| if is_idle { sweeps + 1 } else { 0 });
            shared.idle_sweeps.get() < SWEEPS_PER_LIFETIME
        });
    }

    async fn dial(&self, version: Version, seat: Seat) -> anyhow::Result<Wire> {
        let (dialer, patience) = (&self.server.dialer, self.timeouts.response);
        if version != Version::HTTP_2 {
            return dialer.http1(patience, seat).await.map(Wire::Http1);
        }
        let _turn = self.dialing.lock().await;
        if let Some(wire) = self.join_shared() {
            return Ok(wire);
        }
        let sender = dialer.http2(patience, seat).await?.into();
        let shared = Rc::new(Shared { sender, idle_sweeps: Cell::new(0) });
        self.shared.borrow_mut().push(shared.clone());
        Ok(Wire::Http2(shared, None))
    }

    fn join_shared(&self) -> Option<Wire> {
        let mut all = self.shared.borrow_mut();
        all.retain(|shared| !shared.sender.borrow().is_closed());
        let shared =
            all.iter().find(|shared| Rc::strong_count(shared) <= STREAMS_PER_CONNECTION)?;
        shared.idle_sweeps.set(0);
        Some(Wire::Http2(shared.clone(), None))
    }

    fn connection(&self, wire: Wire, is_reused: bool) -> Box<Connection> {
        Box::new(Connection { wire, timer: Box::pin(sleep(self.timeouts.response)), is_reused })
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.0.server.health.in_flight.fetch_sub(1, Relaxed);
    }
}
