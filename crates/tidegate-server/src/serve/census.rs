//! Counts open connections and holds them to their caps.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ipnet::Ipv6Net;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tidegate::config::serving::Role;
use tracing::warn;

use super::{Node, Seldom};

/// Descriptors left for files, the store and the runtimes.
const RESERVED_DESCRIPTORS: u64 = 64;
/// An idle connection holds about 20 KiB, so this many take 2 GiB.
const HIGHEST_DEFAULT_MAX: u64 = 100_000;
/// Enough for a large office behind one address, or for a load test.
const HIGHEST_DEFAULT_PER_ADDRESS: u64 = 10_000;

pub(crate) struct Census {
    node: Arc<Node>,
    default_max: u64,
    to_upstreams: AtomicU64,
    by_address: Mutex<HashMap<IpAddr, u64>>,
    warning: Seldom,
}

/// The far end of a connection.
#[derive(Clone, Copy)]
pub(super) enum Peer {
    Client(Role),
    Upstream,
}

/// One counted connection. Dropping it makes room for another.
pub(crate) struct Seat {
    census: Arc<Census>,
    peer: Peer,
    /// Absent where there is no cap by address.
    pub(super) share: Option<Share>,
}

/// One connection or HTTP/2 request, counted against the cap of its address.
pub(super) struct Share {
    census: Arc<Census>,
    address: IpAddr,
}

impl Census {
    /// Raises the process's limit on open files as far as it may, and sizes the caps by it.
    pub(super) fn new(node: Arc<Node>) -> Arc<Self> {
        let maximum = getrlimit(Resource::Nofile).maximum;
        // Where this is refused, the caps follow the limit that stands.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        // Two fifths each for the gateway's clients and its upstreams, so that a flood on the
        // gateway leaves a fifth for the other listeners.
        let share = descriptors.saturating_sub(RESERVED_DESCRIPTORS) / 5 * 2;
        Arc::new(Self {
            node,
            default_max: share.clamp(2, HIGHEST_DEFAULT_MAX),
            to_upstreams: AtomicU64::new(0),
            by_address: Mutex::default(),
            warning: Seldom::new(),
        })
    }

    /// The most connections on each listener, and the most to upstreams.
    pub(super) fn max(&self) -> u64 {
        self.node.config.load().serving.connections.max.map_or(self.default_max, u64::from)
    }

    /// Counts a new connection, unless there are too many of its kind.
    pub(super) fn seat(self: &Arc<Self>, peer: Peer) -> Option<Seat> {
        let already_open = self.open(peer).fetch_add(1, Ordering::Relaxed);
        let seat = Seat { census: self.clone(), peer, share: None };
        (already_open < self.max()).then_some(seat)
    }

    /// Counts a new connection to an upstream, unless there are too many.
    pub(crate) fn upstream_seat(self: &Arc<Self>) -> Option<Seat> {
        let seat = self.seat(Peer::Upstream);
        if seat.is_none() {
            let max = self.max();
            self.warn(format_args!("{max} connections to upstreams are open (`connections.max`)"));
        }
        seat
    }

    /// Says why a request is refused, unless such a warning is recent.
    pub(crate) fn warn(&self, why: impl Display) {
        if self.warning.is_due() {
            warn!("refusing requests: {why}");
        }
    }

    fn share(self: &Arc<Self>, address: IpAddr) -> Option<Share> {
        let cap = self.node.config.load().serving.connections.per_address;
        let cap =
            cap.map_or_else(|| self.max().div_ceil(2).min(HIGHEST_DEFAULT_PER_ADDRESS), u64::from);
        let mut by_address = self.by_address.lock();
        let open = by_address.entry(address).or_default();
        (*open < cap).then(|| {
            *open += 1;
            Share { census: self.clone(), address }
        })
    }

    fn open(&self, peer: Peer) -> &AtomicU64 {
        match peer {
            Peer::Client(role) => &self.node.stats.connections(role).open,
            Peer::Upstream => &self.to_upstreams,
        }
    }
}

impl Seat {
    /// Applies `block` and the per-address cap to a client of the gateway.
    pub(super) fn claim_for(&mut self, address: IpAddr) -> bool {
        let config = self.census.node.config.load();
        let options = &config.settings.options;
        // A proxy carries many clients, whose addresses only its requests reveal.
        if options.trusted_proxies.contains(address) {
            return true;
        }
        if options.block.contains(address) {
            return false;
        }
        if options.exempt.contains(address) {
            return true;
        }
        let client = match address {
            IpAddr::V4(_) => address,
            IpAddr::V6(v6) => {
                Ipv6Net::new(v6, options.ipv6_prefix).map_or(address, |net| net.network().into())
            }
        };
        self.share = self.census.share(client);
        self.share.is_some()
    }
}

impl Share {
    /// Counts a request from the same address, unless the address is at its cap.
    pub(super) fn another(&self) -> Option<Self> {
        let Self { census, address } = self;
        let share = census.share(*address);
        if share.is_none() {
            census.warn(format_args!("{address} has too many at once (`connections.per_address`)"));
        }
        share
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.census.open(self.peer).fetch_sub(1, Ordering::Relaxed);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Entry::Occupied(mut open) = self.census.by_address.lock().entry(self.address) {
            *open.get_mut() -= 1;
            if *open.get() == 0 {
                open.remove();
            }
        }
    }
}
