//! Who may use the `check` and `admin` listeners, which can spend and grant allowance.

use std::net::IpAddr;

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::header::WWW_AUTHENTICATE;
use http::{HeaderValue, Response, StatusCode};
use subtle::ConstantTimeEq;
use tidegate::config::serving::Listener;

/// Carries the token where `Authorization` is taken, as it is in a forward-auth subrequest.
const TOKEN_HEADER: &str = "x-tidegate-token";

/// A listener's token or, without one, its defence against web pages in the operator's browser.
///
/// Each method takes a function that finds a request header by its lowercase name.
pub(crate) struct Guard {
    listener: ArcSwap<Listener>,
}

/// Why a [`Guard`] turned a request away.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("send this listener's token as `Authorization: Bearer` or `X-Tidegate-Token`")]
    Token,
    #[error("unknown Host: use an address or localhost, or add the name to the listener's `hosts`")]
    Host,
    #[error("requests from other web sites are refused")]
    CrossSite,
}

impl Guard {
    pub(super) fn new(listener: Listener) -> Self {
        Self { listener: ArcSwap::from_pointee(listener) }
    }

    /// Open connections feel the change too, so a withdrawn token stops working at once.
    pub(super) fn update(&self, listener: Listener) {
        self.listener.store(listener.into());
    }

    /// The full check, for an API call.
    pub(crate) fn admit<'a>(
        &self,
        header: impl Fn(&str) -> Option<&'a [u8]>,
    ) -> Result<(), Refusal> {
        let listener = self.listener.load();
        if listener.token.is_some() {
            return check_token(&listener, header);
        }
        let (host, origin) = (header("host"), header("origin"));
        // Off loopback, services have names of their own, so only browsers are held to the list.
        if listener.is_loopback() || origin.is_some() {
            check_host(&listener, host)?;
        }
        let same_origin = origin.is_none_or(|origin| is_origin_of(origin, host));
        let same_site = matches!(header("sec-fetch-site"), None | Some(b"same-origin" | b"none"));
        if same_origin && same_site { Ok(()) } else { Err(Refusal::CrossSite) }
    }

    /// For a forward-auth subrequest, whose `Origin` is that of the gateway's client. The caller
    /// must require a header that a page from another origin cannot set.
    pub(crate) fn admit_forwarded<'a>(
        &self,
        header: impl Fn(&str) -> Option<&'a [u8]>,
    ) -> Result<(), Refusal> {
        let listener = self.listener.load();
        if listener.token.is_none() && listener.is_loopback() {
            return check_host(&listener, header("host"));
        }
        check_token(&listener, header)
    }

    /// The token alone, for gRPC, which a page cannot send.
    pub(crate) fn authenticate<'a>(
        &self,
        header: impl Fn(&str) -> Option<&'a [u8]>,
    ) -> Result<(), Refusal> {
        check_token(&self.listener.load(), header)
    }
}

fn check_token<'a>(
    listener: &Listener,
    header: impl Fn(&str) -> Option<&'a [u8]>,
) -> Result<(), Refusal> {
    let Some(token) = &listener.token else { return Ok(()) };
    let offered = header(TOKEN_HEADER).or_else(|| {
        let (scheme, token) = header("authorization")?.split_at_checked("bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"bearer ").then_some(token)
    });
    match offered {
        Some(offered) if offered.trim_ascii().ct_eq(token.expose().as_bytes()).into() => Ok(()),
        _ => Err(Refusal::Token),
    }
}

/// DNS rebinding needs a name that the attacker's server resolves, so it needs one with a dot.
fn check_host(listener: &Listener, host: Option<&[u8]>) -> Result<(), Refusal> {
    let Some(host) = host else { return Ok(()) };
    let host = str::from_utf8(host).map_err(|_| Refusal::Host)?;
    let name = host.split_once(':').map_or(host, |(name, _port)| name);
    let known = host.starts_with('[')
        || !name.contains('.')
        || name.parse::<IpAddr>().is_ok()
        || name.ends_with(".localhost")
        || listener.hosts.iter().any(|known| known.eq_ignore_ascii_case(name));
    if known { Ok(()) } else { Err(Refusal::Host) }
}

fn is_origin_of(origin: &[u8], host: Option<&[u8]>) -> bool {
    let authority = origin.strip_prefix(b"http://").or_else(|| origin.strip_prefix(b"https://"));
    authority.zip(host).is_some_and(|(authority, host)| authority.eq_ignore_ascii_case(host))
}

impl Refusal {
    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::Token => StatusCode::UNAUTHORIZED,
            Self::Host | Self::CrossSite => StatusCode::FORBIDDEN,
        }
    }

    /// The `error` field of the answer.
    pub(crate) fn code(self) -> &'static str {
        match self {
            Self::Token => "unauthorized",
            Self::Host => "unknown_host",
            Self::CrossSite => "cross_site_request",
        }
    }

    pub(crate) fn response(self) -> Response<Bytes> {
        let mut response = super::http::error(self.status(), self.code(), self);
        if self == Self::Token {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
