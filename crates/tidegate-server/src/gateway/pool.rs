//! One thread's connections to one upstream server.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::Either;
use http::{Request, Response, Version};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use tidegate::config::serving::Timeouts;
use tokio::time::{Sleep, sleep, timeout};

use super::dial::{StreamLimit, lacks_descriptors};
use super::failure::Failure;
use super::plan::Server;
use super::upload::Upload;
use crate::serve::{Census, Seat};

/// Idleness is counted in sweeps, which spares each request a look at the clock.
pub(super) const SWEEPS_PER_LIFETIME: u32 = 4;

pub(super) type Sent = Result<Response<Incoming>, TrySendError<Request<Upload>>>;

pub(super) struct Pool {
    pub(super) server: Arc<Server>,
    timeouts: Timeouts,
    census: Arc<Census>,
    /// The last is the warmest. Taking it lets the others expire when traffic falls.
    idle: RefCell<Vec<(Connection, u32)>>,
    shared: RefCell<Vec<Rc<Shared>>>,
    /// Requests that arrive together wait for one HTTP/2 connection, and do not open one each.
    dialing: tokio::sync::Mutex<()>,
}

/// An HTTP/2 connection. Each reference beside the pool's is a stream.
struct Shared {
    sender: RefCell<http2::SendRequest<Upload>>,
    limit: StreamLimit,
    idle_sweeps: Cell<u32>,
}

enum Sender {
    Http1(http1::SendRequest<Upload>),
    Http2(Rc<Shared>),
}

/// An HTTP/1.1 connection, or a stream's place on an HTTP/2 one.
pub(super) struct Connection {
    sender: Sender,
    /// For the wait for a response. Moving a timer's deadline costs far less than a new timer.
    timer: Pin<Box<Sleep>>,
    pub(super) is_reused: bool,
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
    pub(super) fn reuse(&self, version: Version) -> Option<Connection> {
        if version == Version::HTTP_2 {
            return self.join_shared().map(|shared| self.connection(Sender::Http2(shared), true));
        }
        let mut idle = self.idle.borrow_mut();
        let (connection, _) = std::iter::from_fn(|| idle.pop()).find(|(it, _)| it.is_ready())?;
        Some(connection)
    }

    /// Keeps a connection whose exchange is complete.
    pub(super) fn put_back(&self, mut connection: Connection) {
        if let Sender::Http1(_) = connection.sender {
            connection.is_reused = true;
            self.idle.borrow_mut().push((connection, 0));
        }
    }

    /// Gives an HTTP/2 connection no more requests. It closes when those that it has are over.
    pub(super) fn retire(&self, connection: &Connection) {
        if let Sender::Http2(retired) = &connection.sender {
            self.shared.borrow_mut().retain(|shared| !Rc::ptr_eq(shared, retired));
        }
    }

    pub(super) async fn connect(&self, version: Version) -> Result<Connection, Failure> {
        let seat = self.census.upstream_seat().ok_or(Failure::Overloaded)?;
        let outcome = timeout(self.timeouts.connect, self.dial(version, seat)).await;
        match outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("connecting took too long"))) {
            Ok(connection) => Ok(connection),
            Err(error) if lacks_descriptors(&error) => {
                self.census.warn("too many files are open to connect to an upstream");
                Err(Failure::Overloaded)
            }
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

    async fn dial(&self, version: Version, seat: Seat) -> anyhow::Result<Connection> {
        let (dialer, patience) = (&self.server.dialer, self.timeouts.response);
        if version != Version::HTTP_2 {
            return Ok(self.connection(Sender::Http1(dialer.http1(patience, seat).await?), false));
        }
        let _turn = self.dialing.lock().await;
        if let Some(connection) = self.reuse(version) {
            return Ok(connection);
        }
        let (sender, limit) = dialer.http2(patience, seat).await?;
        let shared = Rc::new(Shared { sender: sender.into(), limit, idle_sweeps: Cell::new(0) });
        self.shared.borrow_mut().push(shared.clone());
        Ok(self.connection(Sender::Http2(shared), false))
    }

    fn join_shared(&self) -> Option<Rc<Shared>> {
        let mut all = self.shared.borrow_mut();
        all.retain(|shared| !shared.sender.borrow().is_closed());
        let shared = all.iter().find(|shared| Rc::strong_count(shared) <= shared.limit.get())?;
        shared.idle_sweeps.set(0);
        Some(shared.clone())
    }

    fn connection(&self, sender: Sender, is_reused: bool) -> Connection {
        Connection { sender, timer: Box::pin(sleep(self.timeouts.response)), is_reused }
    }
}

impl Connection {
    /// Sends a request, and lends out the timer to wait for its response with.
    pub(super) fn send(
        &mut self,
        request: Request<Upload>,
    ) -> (impl Future<Output = Sent> + use<>, Pin<&mut Sleep>) {
        let response = match &mut self.sender {
            Sender::Http1(sender) => Either::Left(sender.try_send_request(request)),
            Sender::Http2(shared) => {
                Either::Right(shared.sender.borrow_mut().try_send_request(request))
            }
        };
        (response, self.timer.as_mut())
    }

    fn is_ready(&self) -> bool {
        matches!(&self.sender, Sender::Http1(sender) if sender.is_ready())
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.0.server.health.in_flight.fetch_sub(1, Relaxed);
    }
}
