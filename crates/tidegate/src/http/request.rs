//! An HTTP request as rules see it.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::header::HOST;
use http::request::Parts;
use http::{Extensions, HeaderMap, HeaderValue, Method, Uri};

use crate::rules::{Attributes, Request, RuleOptions, client_address};

/// An HTTP request as rules see it: give it to [`Limiter::check`](crate::Limiter::check).
///
/// [`Attributes`] among its extensions supply further attributes, such as `user`.
#[derive(Clone, Copy)]
pub struct HttpRequest<'a> {
    method: &'a Method,
    uri: &'a Uri,
    headers: &'a HeaderMap,
    extensions: &'a Extensions,
    peer: Option<IpAddr>,
    options: &'a RuleOptions,
    body: Option<&'a [u8]>,
}

impl<'a> HttpRequest<'a> {
    /// The request that came from `peer`, which is the client unless `options` trusts it as a proxy.
    pub fn new(head: &'a Parts, peer: Option<IpAddr>, options: &'a RuleOptions) -> Self {
        let Parts { method, uri, headers, extensions, .. } = head;
        Self { method, uri, headers, extensions, peer, options, body: None }
    }

    /// Like [`new`](Self::new), for a request that has not been taken apart.
    #[inline]
    pub fn of<B>(
        request: &'a http::Request<B>,
        peer: Option<IpAddr>,
        options: &'a RuleOptions,
    ) -> Self {
        let (method, uri, headers) = (request.method(), request.uri(), request.headers());
        Self { method, uri, headers, extensions: request.extensions(), peer, options, body: None }
    }

    /// Adds the body, for rules that read `body.NAME`.
    #[must_use]
    pub fn with_body(self, body: &'a [u8]) -> Self {
        Self { body: Some(body), ..self }
    }

    #[inline]
    fn note_untrusted_forwarding(&self, peer: IpAddr) {
        static LOGGED: AtomicBool = AtomicBool::new(false);

        // Comparing a few names' lengths is quicker than hashing one.
        let header = self.options.forwarded_header.as_str();
        if !LOGGED.load(Relaxed)
            && self.headers.keys().any(|name| name.as_str() == header)
            && !LOGGED.swap(true, Relaxed)
        {
            tracing::warn!(
                "ignoring `{header}` from {peer}; if that is your proxy, add it to \
                 `trusted_proxies`, or all its clients share one address's limit"
            );
        }
    }
}

impl Request for HttpRequest<'_> {
    #[inline]
    fn ip(&self) -> Option<IpAddr> {
        let peer = self.peer?.to_canonical();
        if !self.options.trusted_proxies.contains(peer) {
            self.note_untrusted_forwarding(peer);
            return Some(peer);
        }
        let lines = self.headers.get_all(self.options.forwarded_header.as_str());
        Some(client_address(peer, lines.into_iter().map(HeaderValue::as_bytes), self.options).0)
    }

    fn method(&self) -> Option<&str> {
        Some(self.method.as_str())
    }

    fn host(&self) -> Option<&str> {
        self.uri.host().or_else(|| self.headers.get(HOST)?.to_str().ok())
    }

    fn target(&self) -> Option<&str> {
        self.uri.path_and_query().map(|target| target.as_str())
    }

    fn header(&self, lowercase_name: &str) -> impl Iterator<Item = &[u8]> {
        self.headers.get_all(lowercase_name).into_iter().map(HeaderValue::as_bytes)
    }

    fn supplied(&self, attribute: &str) -> Option<&[u8]> {
        self.extensions.get::<Attributes<'static>>()?.supplied(attribute)
    }

    fn body(&self) -> Option<&[u8]> {
        self.body
    }

    fn is_trusted(&self) -> bool {
        self.peer.is_some_and(|peer| self.options.trusted_proxies.contains(peer.to_canonical()))
    }
}
