//! From the values of a key to the client that is counted.

use std::borrow::Cow;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use smallvec::SmallVec;

use super::request::fields;
use super::request::path::Path;
use super::{Attribute, Source, parse_address};
use crate::{ClientId, Digester};

/// Addresses are digested as bytes, apart from every attribute's text.
const ADDRESS_DOMAIN: u64 = 0;

/// Whom a request is counted against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Client {
    /// The digest of the key's value.
    pub id: ClientId,
    /// The address, or the start of its IPv6 network, if that is all that the client is.
    pub address: Option<IpAddr>,
}

impl From<ClientId> for Client {
    fn from(id: ClientId) -> Self {
        Self { id, address: None }
    }
}

/// The value of one attribute of a key, in its one canonical spelling.
pub(super) enum Part<'a> {
    Value(&'a Attribute, Cow<'a, [u8]>),
    Address { start: IpAddr, ipv6_prefix: u8 },
}

impl<'a> Part<'a> {
    #[inline]
    pub(super) fn address(address: IpAddr, ipv6_prefix: u8) -> Self {
        let start = match address.to_canonical() {
            IpAddr::V6(v6) => {
                let host_bits = u128::MAX.checked_shr(ipv6_prefix.into()).unwrap_or(0);
                Ipv6Addr::from_bits(v6.to_bits() & !host_bits).into()
            }
            v4 => v4,
        };
        Self::Address { start, ipv6_prefix }
    }

    /// A value that was given outright, spelt as a request's would be.
    #[inline(always)]
    pub(super) fn given(attribute: &'a Attribute, value: &'a [u8], ipv6_prefix: u8) -> Self {
        let value = match attribute.source() {
            Source::Ip => match network_start(value) {
                Some(address) => return Self::address(address, ipv6_prefix),
                None => value.into(),
            },
            Source::Method => fields::uppercase(value),
            Source::Host => fields::host(value),
            Source::Path => Path::new(value).normalised.to_ascii_lowercase().into(),
            _ => value.into(),
        };
        Self::Value(attribute, value)
    }

    /// Applies `ignore_case`.
    #[inline(always)]
    pub(super) fn folded_if(self, ignore_case: bool) -> Self {
        match self {
            Self::Value(attribute, Cow::Borrowed(value)) if ignore_case => {
                Self::Value(attribute, fold(value))
            }
            Self::Value(attribute, Cow::Owned(value)) if ignore_case => {
                Self::Value(attribute, fold(&value).into_owned().into())
            }
            part => part,
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Value(_, value) if value.is_empty())
    }

    /// The client of a key that has only this part.
    #[inline(always)]
    pub(super) fn client(&self, digester: &Digester) -> Client {
        match self {
            Self::Value(attribute, value) => digester.digest(attribute.domain(), value).into(),
            Self::Address { start, .. } => Client {
                id: digester.digest(ADDRESS_DOMAIN, &octets(*start)),
                address: Some(*start),
            },
        }
    }
}

/// An address, or an IPv6 network as [`Part`] prints it.
pub(super) fn network_start(text: &[u8]) -> Option<IpAddr> {
    parse_address(text)
        .or_else(|| Some(str::from_utf8(text).ok()?.parse::<ipnet::Ipv6Net>().ok()?.addr().into()))
}

#[inline]
fn octets(address: IpAddr) -> [u8; 16] {
    match address {
        IpAddr::V4(v4) => v4.to_ipv6_mapped().octets(),
        IpAddr::V6(v6) => v6.octets(),
    }
}

/// Trims, and folds case. Going through upper case first also unites `ß` with `ss` and `ı` with
/// `i`, as a backend that compares in upper case does.
fn fold(value: &[u8]) -> Cow<'_, [u8]> {
    match str::from_utf8(value) {
        Ok(text) if text.is_ascii() => fields::lowercase(text.trim().as_bytes()),
        Ok(text) => text.trim().to_lowercase().to_uppercase().to_lowercase().into_bytes().into(),
        Err(_) => fields::lowercase(value.trim_ascii()),
    }
}

impl fmt::Display for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(_, value) => f.write_str(&String::from_utf8_lossy(value)),
            Self::Address { start: IpAddr::V6(start), ipv6_prefix: length @ ..128 } => {
                write!(f, "{start}/{length}")
            }
            Self::Address { start, .. } => start.fmt(f),
        }
    }
}

/// The parts of a compound key. Each is tagged and has its length, so no two tuples are alike.
#[derive(Default)]
pub(super) struct Tuple(SmallVec<[u8; 128]>);

impl Tuple {
    pub(super) fn push(&mut self, part: &Part<'_>) {
        match part {
            Part::Value(attribute, value) => {
                // A host name may stand in for a missing part, as an address does.
                self.0.push(if attribute.source() == Source::Ip { 1 } else { 0 });
                self.0.extend_from_slice(&(value.len() as u64).to_le_bytes());
                self.0.extend_from_slice(value);
            }
            Part::Address { start, .. } => {
                self.0.push(2);
                self.0.extend_from_slice(&octets(*start));
            }
        }
    }

    pub(super) fn client(&self, domain: u64, digester: &Digester) -> Client {
        digester.digest(domain, &self.0).into()
    }
}
