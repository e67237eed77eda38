//! The gateway and the server around it, as real processes on loopback.

mod access_log;
mod commands;
mod drain;
mod forwarding;
mod frames;
mod framing;
mod guards;
mod http2_clients;
mod http2_upstreams;
mod limits;
mod reload;
mod shedding;
mod streams;
mod support;
mod tls;
mod upstreams;
