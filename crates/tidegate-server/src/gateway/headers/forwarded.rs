//! The headers that tell an upstream where a request came from.

use std::net::IpAddr;

use http::header::VIA;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Version};
use smallvec::SmallVec;
use tidegate::rules::RuleOptions;

use super::hop::tokens;

static FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
static PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
pub(super) static HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

/// Gateways may be stacked, but not this high.
const MOST_HOPS: usize = 8;

/// The other end of a client's connection.
pub(in crate::gateway) struct Peer {
    pub(in crate::gateway) address: IpAddr,
    text: HeaderValue,
    scheme: HeaderValue,
}

impl Peer {
    pub(in crate::gateway) fn new(address: IpAddr, is_encrypted: bool) -> Self {
        Self {
            address,
            text: address.to_string().try_into().expect("an address is printable"),
            scheme: HeaderValue::from_static(if is_encrypted { "https" } else { "http" }),
        }
    }

    /// Adds this hop to what a trusted proxy has said, or replaces what anyone else has.
    pub(in crate::gateway) fn introduce(&self, head: &mut Parts, options: &RuleOptions) {
        let headers = &mut head.headers;
        if options.trusted_proxies.contains(self.address) {
            headers.append(&FOR, self.text.clone());
            super::join_lines(headers, &FOR, b", ");
            headers.entry(&PROTO).or_insert_with(|| self.scheme.clone());
        } else {
            let claims = headers.keys().filter(|name| is_set_by_proxies(name, options));
            for name in claims.cloned().collect::<SmallVec<[_; 4]>>() {
                headers.remove(name);
            }
            headers.insert(&FOR, self.text.clone());
            headers.insert(&PROTO, self.scheme.clone());
        }
        let via = match head.version {
            Version::HTTP_2 => const { HeaderValue::from_static("2 tidegate") },
            Version::HTTP_10 => const { HeaderValue::from_static("1.0 tidegate") },
            _ => const { HeaderValue::from_static("1.1 tidegate") },
        };
        headers.append(VIA, via);
    }
}

pub(super) fn is_looping(headers: &HeaderMap) -> bool {
    tokens(headers, &VIA).filter(|hop| hop.ends_with(b" tidegate")).count() >= MOST_HOPS
}

/// Whether an upstream might take a header as a proxy's word. CGI and the frameworks that follow it
/// read `_` in a name as `-`.
pub(super) fn is_set_by_proxies(name: &HeaderName, options: &RuleOptions) -> bool {
    let name = name.as_str().as_bytes();
    let starts_with = |known: &str| {
        let dashed = |byte: u8| if byte == b'_' { b'-' } else { byte };
        name.len() >= known.len() && known.bytes().zip(name).all(|(a, b)| dashed(a) == dashed(*b))
    };
    let is = |known: &str| name.len() == known.len() && starts_with(known);
    starts_with("x-forwarded-")
        || is("forwarded")
        || is("x-real-ip")
        || is(&options.forwarded_header)
        || options.trusted_headers.iter().any(|trusted| is(trusted))
}
