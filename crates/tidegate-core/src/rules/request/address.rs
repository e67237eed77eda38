//! The client's address, behind proxies or not.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::rules::RuleOptions;

/// The client's address, and whether the peer is a trusted proxy.
///
/// `forwarded` holds the lines of [`RuleOptions::forwarded_header`], in order. They are read from
/// the right, for as long as each hop is trusted. An entry that is no address ends the walk at the
/// hop before it, since what lies beyond could be the client's own claim.
pub fn client_address<'a>(
    peer: IpAddr,
    forwarded: impl DoubleEndedIterator<Item = &'a [u8]>,
    options: &RuleOptions,
) -> (IpAddr, bool) {
    let mut client = peer.to_canonical();
    if !options.trusted_proxies.contains(client) {
        return (client, false);
    }
    let is_rfc_7239 = options.forwarded_header == "forwarded";
    let entries = forwarded.rev().flat_map(|line| line.rsplit(|&byte| byte == b','));
    for entry in entries.filter(|entry| !entry.trim_ascii().is_empty()) {
        let node = if is_rfc_7239 { for_parameter(entry) } else { Some(entry) };
        let Some(address) = node.and_then(parse_address) else { break };
        client = address;
        if !options.trusted_proxies.contains(client) {
            break;
        }
    }
    (client, true)
}

/// The `for=` parameter of one element of a `Forwarded` header.
fn for_parameter(element: &[u8]) -> Option<&[u8]> {
    element.split(|&byte| byte == b';').find_map(|pair| {
        let (name, value) = pair.trim_ascii().split_at_checked(4)?;
        name.eq_ignore_ascii_case(b"for=").then(|| super::fields::unquoted(value))
    })
}

/// Reads an address, with or without a port, brackets or a zone. Mapped IPv4 becomes IPv4.
pub fn parse_address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    if let Ok(address) = text.parse::<Ipv4Addr>() {
        return Some(address.into());
    }
    let is_port = |port: &str| port.parse::<u16>().is_ok();
    let host = match text.strip_prefix('[') {
        Some(bracketed) => {
            let (host, rest) = bracketed.split_once(']')?;
            (rest.is_empty() || rest.strip_prefix(':').is_some_and(is_port)).then_some(host)?
        }
        None => match text.split_once(':')? {
            (host, port) if is_port(port) => return host.parse().ok().map(IpAddr::V4),
            _ => text,
        },
    };
    let without_zone = host.split_once('%').map_or(host, |(address, _)| address);
    without_zone.parse::<Ipv6Addr>().ok().map(|address| address.to_canonical())
}
