//! A request as rules see it, and how each attribute is read from it.

mod address;
mod attributes;
pub(super) mod body;
pub(super) mod fields;
pub(super) mod path;

use std::net::IpAddr;

pub use address::{client_address, parse_address};
pub use attributes::Attributes;

/// What an interface knows of a request. Every method is cheap, and by default knows nothing.
pub trait Request {
    /// The client's address.
    fn ip(&self) -> Option<IpAddr> {
        None
    }

    /// The method.
    fn method(&self) -> Option<&str> {
        None
    }

    /// The host as it was sent, perhaps with a port.
    fn host(&self) -> Option<&str> {
        None
    }

    /// The path and query as they were sent.
    fn target(&self) -> Option<&str> {
        None
    }

    /// Every line of a header.
    fn header(&self, _lowercase_name: &str) -> impl Iterator<Item = &[u8]> {
        std::iter::empty()
    }

    /// An attribute that was given outright, such as `user` or `body.username`.
    ///
    /// It wins over reading the query, cookies, token or body. For the address, method, host,
    /// path and headers it stands in when their own method gives nothing.
    fn supplied(&self, _attribute: &str) -> Option<&[u8]> {
        None
    }

    /// The body, if it was read. Of one longer than `max_body`, the first `max_body + 1` bytes do.
    fn body(&self) -> Option<&[u8]> {
        None
    }

    /// Whether it came through a trusted proxy or caller, so that `trusted_headers` count.
    fn is_trusted(&self) -> bool {
        false
    }
}
