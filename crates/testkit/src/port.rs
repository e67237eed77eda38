//! Ports that stay free between being chosen and being bound.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpSocket;

/// Below the ephemeral range, so the kernel never gives one of these to an outgoing connection.
/// None begins like the examples' 3000, which tests replace as text.
const PORTS: Range<u16> = 12_000..30_000;

/// A TCP port is claimed by holding the UDP port of the same number: every test process on the
/// machine sees the claim, and the kernel withdraws it when this process ends.
static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());

/// A TCP port that belongs to the caller until this process ends, so a server can restart on it.
pub fn free_port() -> u16 {
    let mut claims = CLAIMS.lock();
    if claims.is_empty() {
        raise_open_file_limit();
    }
    let first = fastrand::u16(PORTS);
    let (port, claim) = (first..PORTS.end)
        .chain(PORTS.start..first)
        .find_map(|port| Some((port, claim(port)?)))
        .expect("every test port is taken");
    claims.push(claim);
    port
}

/// A [`free_port`] on 127.0.0.1.
pub fn free_address() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, free_port()).into()
}

fn claim(port: u16) -> Option<UdpSocket> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let claim = UdpSocket::bind(address).ok()?;
    // Bound but never listening, so a copy inherited by a concurrent fork blocks nobody.
    let probe = TcpSocket::new_v4().ok()?;
    probe.set_reuseaddr(true).ok()?;
    probe.bind(address).ok()?;
    Some(claim)
}

/// Each claim is an open file, and the usual soft limit is only 1,024.
fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // Where this is refused, the old limit stands and is enough for most suites.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}
