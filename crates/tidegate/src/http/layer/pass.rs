use std::net::IpAddr;
use std::sync::Once;

use http::header::ORIGIN;
use http::{HeaderMap, Request};

use crate::http::HttpRequest;
use crate::http::admit::{Admission, Wait, prepare};
use crate::http::headers::Stamp;
use crate::http::marks::remove_marks;
use crate::settings::answers::Answers;
use crate::{Decision, Limiter, Ruling, Settings, Ticket};

/// What is kept of a decision while the application works.
#[derive(Debug, Default)]
pub(super) struct Pass {
    pub(super) stamp: Stamp,
    pub(super) ticket: Option<Ticket>,
}

impl Pass {
    #[inline]
    pub(super) fn by_shortcut<B>(
        limiter: &Limiter,
        request: &mut Request<B>,
        peer: Option<IpAddr>,
    ) -> Option<Self> {
        let shortcut = limiter.shortcut();
        let Settings { answers, options, .. } = shortcut.settings();
        if answers.has_options() {
            return None;
        }
        let reading = shortcut.pass(&HttpRequest::of(request, peer, options))?;
        remove_marks(request.headers_mut());
        Some(Self { stamp: Stamp::usual(&reading), ticket: None })
    }

    /// Decides on a request. The error is its refusal, or what it has to wait for.
    #[inline(never)]
    pub(super) fn at_once<B>(
        limiter: &Limiter,
        request: &mut Request<B>,
        admission: Admission,
    ) -> Result<Self, Box<Result<Decision, Wait>>> {
        limiter.with_settings(|Settings { answers, options, .. }| {
            match admission.begin(limiter, &HttpRequest::of(request, admission.peer, options)) {
                Ok(decision) if decision.is_allowed() => {
                    Ok(Self::new(answers, decision, admission.peer, request.headers_mut()))
                }
                other => Err(Box::new(other)),
            }
        })
    }

    #[inline]
    pub(super) fn new(
        answers: &Answers,
        decision: Decision,
        peer: Option<IpAddr>,
        request: &mut HeaderMap,
    ) -> Self {
        if peer.is_none() {
            note_missing_peer(&decision);
        }
        prepare(&decision, request);
        Self {
            stamp: Stamp::new(answers, &decision, || request.get(ORIGIN)),
            ticket: decision.ticket,
        }
    }
}

fn note_missing_peer(decision: &Decision) {
    static WARNED: Once = Once::new();

    if let Some(skipped) = decision.verdicts.iter().find(|it| it.ruling == Ruling::Skipped) {
        WARNED.call_once(|| {
            tracing::warn!(
                "rule `{}` is skipped for requests without a key, because their address is \
                 unknown: use axum's `into_make_service_with_connect_info::<SocketAddr>()`, or \
                 `RateLimitLayer::peer_from`",
                skipped.rule.name
            );
        });
    }
}
