//! Sends one request to an upstream and waits for the head of its response.

use std::error::Error;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Poll, ready};
use std::time::Duration;

use h2::Reason;
use http::header::{CONTENT_TYPE, UPGRADE};
use http::request::Parts;
use http::{Response, Version};
use hyper::body::Incoming;
use tidegate::config::serving::{Protocol, Timeouts};
use tidegate::http::RequestBody;
use tokio::time::{Instant, Sleep};

use super::balancer::{Balancer, Tried};
use super::download::Hold;
use super::failure::Failure;
use super::headers;
use super::plan::Server;
use super::pool::Sent;
use super::upload::{Phase, Progress, Upload};

pub(super) struct Exchange<'a> {
    head: &'a Parts,
    timeouts: &'a Timeouts,
    started: Instant,
    upload: Option<Progress>,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(head: &'a Parts, timeouts: &'a Timeouts) -> Self {
        Self { head, timeouts, started: Instant::now(), upload: None }
    }

    /// A server that cannot be reached has seen nothing, so the request moves on to the next. One
    /// that closes a pooled connection is asked once more, if the request cannot run twice. One
    /// that declines it is asked once more, and then the next.
    pub(super) async fn run(
        &mut self,
        balancer: &Balancer,
        body: RequestBody<Incoming>,
    ) -> Result<(Response<Incoming>, Hold), Failure> {
        let (mut body, upload) = Upload::new(body, self.head.version);
        self.upload = upload;
        let (mut tried, mut is_retry) = (Tried::default(), false);
        loop {
            let visit = balancer.pick(&mut tried).ok_or(Failure::Unreachable)?.visit();
            let (pool, server) = (&visit.0, &visit.0.server);
            let version = self.version_for(server);
            let pooled = if is_retry { None } else { pool.reuse(version) };
            let mut connection = match pooled {
                Some(connection) => connection,
                // Boxed, or every request's future would be as large as a TLS handshake.
                None => match Box::pin(pool.connect(version)).await {
                    Err(Failure::Unreachable) => continue,
                    outcome => outcome?,
                },
            };
            let request = headers::for_upstream(self.head, server, version, body)?;
            let (response, timer) = connection.send(request);
            let mut error = match self.wait(response, timer, server).await {
                Ok(Ok(response)) => {
                    match response.status().as_u16() {
                        502..=504 => server.health.note_failure(response.status()),
                        _ => server.health.note_success(),
                    }
                    return Ok((response, Hold { visit, connection, upload: self.upload.clone() }));
                }
                Ok(Err(_)) if self.phase().0 == Phase::Broken => {
                    return Err(Failure::Malformed("the body broke off"));
                }
                Ok(Err(error)) => error,
                Err(failure) => {
                    // The silence may be that of the whole connection.
                    if failure == Failure::NoAnswer {
                        pool.retire(&connection);
                    }
                    return Err(failure);
                }
            };
            let unsent = error.take_message().map(|request| request.into_body());
            let error = error.into_error();
            if let Some(refusal) = refusal_in(&error) {
                if refusal.is_go_away() {
                    pool.retire(&connection);
                }
                // No copy of a body is kept.
                if self.upload.is_some() {
                    return Err(Failure::BadAnswer);
                }
                if !is_retry {
                    tried.forgive_last();
                }
                (body, is_retry) = (Upload::default(), true);
                continue;
            }
            let is_repeatable = self.head.method.is_idempotent() && self.upload.is_none();
            match unsent.or_else(|| (is_repeatable && !is_retry).then(Upload::default)) {
                Some(again) if connection.is_reused => (body, is_retry) = (again, true),
                _ => {
                    server.health.note_failure(anyhow::Error::from(error));
                    return Err(Failure::BadAnswer);
                }
            }
            tried.forgive_last();
        }
    }

    /// How long the upstream has had the whole request, which a slow upload cannot stretch.
    pub(super) fn time_to_answer(&self) -> Option<Duration> {
        let (phase, since) = self.phase();
        (phase == Phase::Sent).then(|| since.elapsed())
    }

    fn version_for(&self, server: &Server) -> Version {
        let is_http2 = match server.protocol {
            Protocol::Auto => self.is_grpc(),
            Protocol::Http1 => false,
            Protocol::Http2 => !self.head.headers.contains_key(UPGRADE),
        };
        if is_http2 { Version::HTTP_2 } else { Version::HTTP_11 }
    }

    /// gRPC-Web is left out: it is made for HTTP/1.1.
    fn is_grpc(&self) -> bool {
        self.head.version == Version::HTTP_2
            && self.head.headers.get(CONTENT_TYPE).is_some_and(|kind| {
                let suffix = kind.as_bytes().strip_prefix(b"application/grpc");
                suffix.is_some_and(|suffix| !suffix.starts_with(b"-"))
            })
    }

    fn phase(&self) -> (Phase, Instant) {
        self.upload.as_ref().map_or((Phase::Sent, self.started), Progress::get)
    }

    /// Waits until there is a response, or the side whose turn it is has been silent for too long.
    async fn wait(
        &self,
        response: impl Future<Output = Sent>,
        mut timer: Pin<&mut Sleep>,
        server: &Server,
    ) -> Result<Sent, Failure> {
        let Timeouts { client, response: upstream, stream, .. } = *self.timeouts;
        // The turn may pass to the other side while the timer runs.
        let next_look = client.min(upstream);
        timer.as_mut().reset(self.started + next_look);
        let mut response = pin!(response);
        poll_fn(|cx| {
            if let Poll::Ready(sent) = response.as_mut().poll(cx) {
                return Poll::Ready(Ok(sent));
            }
            loop {
                ready!(timer.as_mut().poll(cx));
                let (phase, since) = self.phase();
                let patience = match phase {
                    // A stream of calls is quiet between its messages.
                    Phase::AwaitingClient if self.is_grpc() => stream,
                    Phase::AwaitingClient => client,
                    _ => upstream,
                };
                let (deadline, now) = (since + patience, Instant::now());
                if now < deadline {
                    timer.as_mut().reset(deadline.min(now + next_look));
                } else if phase == Phase::AwaitingClient {
                    return Poll::Ready(Err(Failure::ClientTooSlow));
                } else {
                    server.health.note_failure("it did not answer within `timeouts.response`");
                    return Poll::Ready(Err(Failure::NoAnswer));
                }
            }
        })
        .await
    }
}

/// An HTTP/2 server's word that it has not begun a request, which is no fault of the server's.
fn refusal_in(error: &hyper::Error) -> Option<&h2::Error> {
    let error = error.source()?.downcast_ref::<h2::Error>()?;
    let declined = if error.is_go_away() { Reason::NO_ERROR } else { Reason::REFUSED_STREAM };
    (error.is_remote() && error.reason() == Some(declined)).then_some(error)
}
