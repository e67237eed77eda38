//! Sets of networks.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

use super::de::{OneOrMany, Parsed};
use super::parse::{ParseError, nearest, refuse};

const SHORTHANDS: [(&str, &str); 2] = [
    ("loopback", "127.0.0.0/8, ::1"),
    ("private", "10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, fc00::/7"),
];

/// A set of addresses and networks, with `loopback` and `private` as shorthands.
///
/// A look-up is a binary search, so a long block list costs little more than a short one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cidrs {
    /// Sorted and disjoint.
    networks: Arc<[IpNet]>,
}

impl Cidrs {
    /// Whether the set holds `address`. An IPv4 address mapped into IPv6 counts as IPv4.
    #[inline]
    pub fn contains(&self, address: IpAddr) -> bool {
        self.network_of(address.to_canonical()).is_some()
    }

    pub(super) fn contains_network(&self, network: &IpNet) -> bool {
        self.network_of(network.addr()).is_some_and(|ours| ours.contains(network))
    }

    #[inline]
    fn network_of(&self, address: IpAddr) -> Option<&IpNet> {
        let after = self.networks.partition_point(|network| network.addr() <= address);
        self.networks[..after].last().filter(|network| network.contains(&address))
    }

    /// Whether the set holds nothing.
    pub fn is_empty(&self) -> bool {
        self.networks.is_empty()
    }

    /// The fewest networks that make up the set, in order.
    pub fn networks(&self) -> &[IpNet] {
        &self.networks
    }
}

impl FromIterator<IpNet> for Cidrs {
    fn from_iter<I: IntoIterator<Item = IpNet>>(networks: I) -> Self {
        Self { networks: IpNet::aggregate(&networks.into_iter().map(unmapped).collect()).into() }
    }
}

/// `::ffff:10.0.0.0/104` as `10.0.0.0/8`.
fn unmapped(network: IpNet) -> IpNet {
    let address = network.addr().to_canonical();
    match network.prefix_len().checked_sub(96) {
        Some(length) if address.is_ipv4() => IpNet::new(address, length).unwrap_or(network),
        _ => network,
    }
}

/// Reads a list separated by commas.
impl FromStr for Cidrs {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut networks = Vec::new();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            if let Some((_, list)) =
                SHORTHANDS.iter().find(|(name, _)| entry.eq_ignore_ascii_case(name))
            {
                networks.extend_from_slice(list.parse::<Self>()?.networks());
            } else if let Ok(network) =
                entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from))
            {
                networks.push(network);
            } else if let Some(name) = nearest(entry, SHORTHANDS.map(|(name, _)| name)) {
                refuse!("`{entry}` is not an address or a network; did you mean `{name}`?");
            } else {
                refuse!(
                    "`{entry}` is not an address or a network; write it like `192.0.2.7`, \
                     `10.0.0.0/8`, `2001:db8::/32`, `loopback` or `private`"
                );
            }
        }
        Ok(networks.into_iter().collect())
    }
}

impl fmt::Display for Cidrs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&super::joined(self.networks(), ", "))
    }
}

impl<'de> Deserialize<'de> for Cidrs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let OneOrMany(sets) = OneOrMany::<Parsed<Self>>::deserialize(deserializer)?;
        Ok(sets.iter().flat_map(|Parsed(set)| set.networks()).copied().collect())
    }
}
