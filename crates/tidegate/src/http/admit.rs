//! What happens to a request before it reaches the application.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, RANGE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body::Body;

use super::{HttpRequest, RequestBody, cors, mark_request};
use crate::rules::Settle;
use crate::settings::answers::Answers;
use crate::{Check, Decision, Limiter, Outcome, Ticket};

/// How long a client may take to send a body that a rule reads: 1 MiB at 35 kB a second.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// A request that must not go on.
#[derive(Debug)]
pub struct Refused {
    /// What to answer.
    pub response: Response<Bytes>,
    /// Absent if the body that a rule needs did not arrive.
    pub decision: Option<Decision>,
}

/// How loaded the application is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Headroom {
    /// Nobody measures it. `elastic` rules admit their overage.
    Unknown,
    /// `elastic` rules admit their overage. The decision has a ticket to abandon if it is shed.
    Spare,
    /// Like `Spare`, but `elastic` rules admit no overage.
    Tight,
}

/// Decides on a request, and readies it for the application if it may go on.
///
/// It reads the body if a rule needs it, asks the limiter and waits out any delay. Dropping the
/// future during that wait refunds the request.
///
/// # Errors
///
/// The response to give instead, if the request is refused.
pub async fn admit<B: Body<Data = Bytes> + Unpin>(
    limiter: &Limiter,
    head: &mut Parts,
    body: B,
    peer: Option<IpAddr>,
    headroom: Headroom,
) -> Result<(Decision, RequestBody<B>), Box<Refused>> {
    let admission = Admission { peer, headroom };
    let begun = limiter.with_settings(|settings| {
        admission.begin(limiter, &HttpRequest::new(head, peer, &settings.options))
    });
    let (decision, body) = match begun {
        Ok(decision) => (decision, RequestBody::unread(body)),
        Err(wait) => admission.resume(limiter, wait, head, body).await?,
    };
    if !decision.is_allowed() {
        return Err(limiter.with_settings(|settings| refuse(&settings.answers, decision, head)));
    }
    prepare(&decision, &mut head.headers);
    Ok((decision, body))
}

/// The steps of [`admit`], apart, so that a request that waits for nothing needs no future.
#[derive(Clone, Copy, Debug)]
pub(super) struct Admission {
    pub(super) peer: Option<IpAddr>,
    pub(super) headroom: Headroom,
}

/// What a request has to wait for.
pub(super) enum Wait {
    Body,
    Store(Box<Check>),
    Delay(Delayed),
}

impl Admission {
    #[inline]
    pub(super) fn begin(
        self,
        limiter: &Limiter,
        request: &HttpRequest<'_>,
    ) -> Result<Decision, Wait> {
        if limiter.needs_body(request) {
            return Err(Wait::Body);
        }
        match self.check(limiter, request).now() {
            Ok(decision) if decision.delay.is_zero() => Ok(decision),
            Ok(decision) => Err(Wait::Delay(Delayed(Some(Box::new(decision))))),
            Err(check) => Err(Wait::Store(Box::new(check))),
        }
    }

    pub(super) async fn resume<B: Body<Data = Bytes> + Unpin>(
        self,
        limiter: &Limiter,
        wait: Wait,
        head: &Parts,
        body: B,
    ) -> Result<(Decision, RequestBody<B>), Box<Refused>> {
        let (check, body) = match wait {
            Wait::Delay(delayed) => return Ok((delayed.wait().await, RequestBody::unread(body))),
            Wait::Store(check) => (check, RequestBody::unread(body)),
            Wait::Body => {
                let body = Box::pin(read_body(limiter, head, body)).await?;
                let check = limiter.with_settings(|settings| {
                    let request = HttpRequest::new(head, self.peer, &settings.options);
                    Box::new(self.check(limiter, &request.with_body(body.start())))
                });
                (check, body)
            }
        };
        Ok((wait_out(check.await).await, body))
    }

    #[inline]
    fn check(self, limiter: &Limiter, request: &HttpRequest<'_>) -> Check {
        let mut plan = limiter.plan();
        plan.spare_capacity(self.headroom != Headroom::Tight);
        plan.revocable(self.headroom != Headroom::Unknown).add_request(request, None);
        plan.check()
    }
}

async fn read_body<B: Body<Data = Bytes> + Unpin>(
    limiter: &Limiter,
    head: &Parts,
    body: B,
) -> Result<RequestBody<B>, Box<Refused>> {
    let settings = limiter.settings();
    let reading = RequestBody::read_ahead(body, settings.options.max_body);
    let (status, error, message) = match tokio::time::timeout(BODY_TIMEOUT, reading).await {
        Ok(Some(body)) => return Ok(body),
        Ok(None) => (StatusCode::BAD_REQUEST, "incomplete_body", "the request body broke off"),
        Err(_) => (StatusCode::REQUEST_TIMEOUT, "body_timeout", "the request body took too long"),
    };
    let response = settings.answers.error(head, status, error, message);
    Err(Box::new(Refused { response, decision: None }))
}

/// Waits out a decision's delay, if it has one. Dropping the future meanwhile refunds the request.
pub async fn wait_out(decision: Decision) -> Decision {
    if decision.delay.is_zero() { decision } else { Delayed(Some(Box::new(decision))).wait().await }
}

/// A decision whose request is being held back. It is refunded if the client does not wait.
pub(super) struct Delayed(Option<Box<Decision>>);

impl Delayed {
    async fn wait(mut self) -> Decision {
        if let Some(decision) = &self.0 {
            Box::pin(tokio::time::sleep(decision.delay)).await;
        }
        *self.0.take().expect("only this and `drop` take the decision")
    }
}

impl Drop for Delayed {
    fn drop(&mut self) {
        if let Some(ticket) = self.0.take().and_then(|decision| decision.ticket) {
            ticket.abandon();
        }
    }
}

/// Readies the headers of a request that was allowed.
#[inline]
pub(super) fn prepare(decision: &Decision, headers: &mut HeaderMap) {
    mark_request(decision, headers);
    if decision.ticket.as_ref().is_some_and(reads_response_body) {
        // Either would let a client hide the figure from `settle`.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.remove(RANGE);
    }
}

fn reads_response_body(ticket: &Ticket) -> bool {
    ticket.rules().any(|rule| matches!(rule.settle, Some(Settle::Json(_))))
}

pub(super) fn refuse(answers: &Answers, decision: Decision, head: &Parts) -> Box<Refused> {
    let may_retry = !matches!(decision.outcome, Outcome::Blocked | Outcome::Invalid(_));
    let preflight = cors::pass_preflight(answers, head).filter(|_| may_retry);
    let response = preflight.or_else(|| answers.refusal(&decision, head)).unwrap_or_default();
    Box::new(Refused { response, decision: Some(decision) })
}
