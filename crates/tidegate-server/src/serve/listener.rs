//! A listening socket, and the checks that come before HTTP.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, anyhow};
use arc_swap::ArcSwap;
use tidegate::config::serving::{self, Role};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tracing::{debug, warn};

use super::census::{Census, Peer, Seat};
use super::{Guard, Node, Seldom, Stream, proxy_protocol, tls};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: u32 = 65_535;
/// Without descriptors `accept` fails at once, so trying again at once would spin.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

/// One of the three listeners.
pub(super) struct Listener {
    pub(super) role: Role,
    /// Where it is bound, with the real port if the file said 0.
    pub(super) address: SocketAddr,
    pub(super) guard: Arc<Guard>,
    terms: ArcSwap<Terms>,
    census: Arc<Census>,
    node: Arc<Node>,
    warning: Seldom,
}

/// The part of a listener that a reload can change.
pub(super) struct Terms {
    config: serving::Listener,
    tls: Option<TlsAcceptor>,
}

/// An accepted connection on its way to a worker.
pub(super) struct Arrival {
    pub(super) listener: Arc<Listener>,
    socket: std::net::TcpStream,
    peer: SocketAddr,
    terms: Arc<Terms>,
    seat: Seat,
}

impl Terms {
    pub(super) fn load(role: Role, config: &serving::Listener) -> anyhow::Result<Self> {
        let tls = config.tls.as_ref().map(tls::acceptor).transpose();
        Ok(Self { config: config.clone(), tls: tls.context(format!("listen.{role}.tls"))? })
    }
}

impl Listener {
    pub(super) fn bind(
        role: Role,
        config: &serving::Listener,
        is_movable: bool,
        census: Arc<Census>,
        node: Arc<Node>,
    ) -> anyhow::Result<(Arc<Self>, TcpListener)> {
        let terms = Terms::load(role, config)?;
        let bound = match listen(config.address) {
            Err(_) if is_movable => listen((config.address.ip(), 0).into()),
            bound => bound,
        };
        let (socket, address) = bound.map_err(|error| {
            let cause = match error.kind() {
                io::ErrorKind::AddrInUse => "the port is already in use".to_owned(),
                io::ErrorKind::AddrNotAvailable => "this machine has no such address".to_owned(),
                _ => error.to_string(),
            };
            anyhow!("cannot listen on {} (`listen.{role}`): {cause}", config.address)
        })?;
        let listener = Self {
            role,
            address,
            guard: Arc::new(Guard::new(config.clone())),
            terms: ArcSwap::from_pointee(terms),
            census,
            node,
            warning: Seldom::new(),
        };
        Ok((Arc::new(listener), socket))
    }

    pub(super) fn url(&self) -> String {
        let scheme = if self.terms.load().tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address)
    }

    pub(super) fn update(&self, terms: Terms) {
        self.guard.update(terms.config.clone());
        self.terms.store(terms.into());
    }

    /// Accepts connections until `stop`, and then those that are already waiting.
    pub(super) async fn accept(
        self: Arc<Self>,
        socket: TcpListener,
        stop: impl Future<Output = ()>,
        mut deliver: impl FnMut(Arrival),
    ) {
        let mut stop = std::pin::pin!(stop);
        loop {
            let accepted = tokio::select! {
                biased;
                () = &mut stop => break,
                accepted = socket.accept() => accepted,
            };
            // It leaves this runtime, to join its worker's.
            match accepted.and_then(|(socket, peer)| Ok((socket.into_std()?, peer))) {
                Ok(accepted) => self.screen(accepted).into_iter().for_each(&mut deliver),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    self.warn(format_args!("cannot accept connections: {error}"));
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
        // Closing the socket would reset the connections that the kernel has already completed.
        let Ok(socket) = socket.into_std() else { return };
        let waiting = std::iter::from_fn(|| socket.accept().ok()).take(BACKLOG as usize);
        waiting.filter_map(|accepted| self.screen(accepted)).for_each(deliver);
    }

    /// Refuses what the peer's address alone rules out.
    fn screen(
        self: &Arc<Self>,
        (socket, peer): (std::net::TcpStream, SocketAddr),
    ) -> Option<Arrival> {
        let peer = canonical(peer);
        let terms = self.terms.load_full();
        let Some(mut seat) = self.census.seat(Peer::Client(self.role)) else {
            let max = self.census.max();
            self.warn(format_args!("refusing connections: {max} are open (`connections.max`)"));
            return self.refuse();
        };
        if !terms.config.proxy_protocol {
            if !self.lets_in(peer, &terms, &mut seat) {
                return self.refuse();
            }
        } else if !self.node.config.load().settings.options.trusted_proxies.contains(peer.ip()) {
            self.warn(format_args!("{} is not in `trusted_proxies`, so it is refused", peer.ip()));
            return self.refuse();
        }
        Some(Arrival { listener: self.clone(), socket, peer, terms, seat })
    }

    fn lets_in(&self, client: SocketAddr, terms: &Terms, seat: &mut Seat) -> bool {
        terms.config.allow.as_ref().is_none_or(|allow| allow.contains(client.ip()))
            && (self.role != Role::Proxy || seat.claim_for(client.ip()))
    }

    fn refuse<T>(&self) -> Option<T> {
        self.node.stats.connections(self.role).refused.fetch_add(1, Ordering::Relaxed);
        None
    }

    fn warn(&self, message: std::fmt::Arguments<'_>) {
        if self.warning.is_due() {
            warn!(listener = %self.role, "{message}");
        }
    }
}

impl Arrival {
    /// Reads the PROXY header and shakes hands for TLS. Gives the stream and the client's address.
    pub(super) async fn establish(self) -> Option<(Stream, SocketAddr)> {
        let (listener, peer) = (self.listener.clone(), self.peer);
        let timeouts = listener.node.config.load().serving.timeouts;
        let greeting = tokio::time::timeout(timeouts.header, self.greet(timeouts.client)).await;
        match greeting.map_err(io::Error::from).flatten() {
            Ok(established) => {
                let stats = listener.node.stats.connections(listener.role);
                stats.accepted.fetch_add(1, Ordering::Relaxed);
                Some(established)
            }
            Err(error) => {
                debug!(listener = %listener.role, %peer, %error, "closed a connection before HTTP");
                listener.refuse()
            }
        }
    }

    async fn greet(self, write_timeout: Duration) -> io::Result<(Stream, SocketAddr)> {
        let Self { listener, socket, mut peer, terms, mut seat } = self;
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        let mut socket = TcpStream::from_std(socket)?;
        if terms.config.proxy_protocol {
            peer = proxy_protocol::read(&mut socket).await?.map_or(peer, canonical);
            if !listener.lets_in(peer, &terms, &mut seat) {
                return Err(io::Error::other("the client is blocked, or has too many connections"));
            }
        }
        let transport = match &terms.tls {
            // Boxed, or every plain connection's task would be as large as a handshake.
            Some(tls) => Either::Right(Box::new(Box::pin(tls.accept(socket)).await?.into())),
            None => Either::Left(socket),
        };
        Ok((Stream::new(transport, write_timeout, seat), peer))
    }
}

fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
}

/// A dual-stack socket reports IPv4 peers as mapped IPv6 addresses.
fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}
