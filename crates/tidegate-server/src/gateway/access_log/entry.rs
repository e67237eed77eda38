//! One request's line.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use serde::Serialize;
use tidegate::http::{HttpRequest, error_of};
use tidegate::rules::{Attribute, Request, Source, View};
use tidegate::{ClientId, Decision, Directory, Limiter};

use super::AccessLog;
use crate::gateway::UpstreamHealth;

/// What nginx logs for a client that hung up before its answer.
const CLIENT_LEFT: u16 = 499;

static HOST: LazyLock<Attribute> = LazyLock::new(|| "host".parse().expect("a built-in attribute"));

/// Written when it is dropped, so however the request ends.
pub(in crate::gateway) struct Entry {
    log: Arc<AccessLog>,
    started: Instant,
    line: Line,
}

#[derive(Default, Serialize)]
struct Line {
    time: String,
    ip: Option<IpAddr>,
    method: Option<String>,
    host: Option<String>,
    /// Without the query, which often holds secrets.
    path: Option<String>,
    status: u16,
    bytes: u64,
    duration_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attributes: BTreeMap<String, Option<ClientId>>,
}

impl AccessLog {
    pub(in crate::gateway) fn begin(self: &Arc<Self>, request: &HttpRequest<'_>) -> Box<Entry> {
        let path = request.target().and_then(|target| target.split('?').next());
        let limiter = &self.node.limiter;
        let (host, redacted, attributes) = limiter.with_view(request, |view| {
            let host = view.value(&HOST).ok().flatten();
            let host = host.map(|host| String::from_utf8_lossy(&host).into_owned());
            (host, view.redacted_path(limiter.digester()), key_digests(limiter, view))
        });
        let line = Line {
            time: format!("{:.6}", jiff::Timestamp::now()),
            ip: request.ip(),
            method: request.method().map(str::to_owned),
            host,
            path: redacted.or_else(|| path.map(str::to_owned)),
            status: CLIENT_LEFT,
            attributes,
            ..Line::default()
        };
        Box::new(Entry { log: self.clone(), started: Instant::now(), line })
    }
}

/// A digest of each value that a rule counts by: enough for a replay to tell clients apart.
fn key_digests(
    limiter: &Limiter,
    view: &View<'_, HttpRequest<'_>, Directory<'_>>,
) -> BTreeMap<String, Option<ClientId>> {
    let (rules, digester) = (limiter.rules(), limiter.digester());
    let mut digests = BTreeMap::new();
    let candidates = view.candidates().filter_map(|position| rules.rules().get(position));
    for attribute in candidates.flat_map(|rule| rule.key.attributes()) {
        let has_own_field = matches!(
            attribute.source(),
            Source::Ip | Source::Method | Source::Host | Source::Path | Source::Param
        );
        // The body has not been read.
        if !has_own_field && attribute.source() != Source::Body {
            let client = view.client_by(attribute, digester).ok().flatten();
            digests.insert(attribute.to_string(), client.map(|client| client.id));
        }
    }
    digests
}

impl Entry {
    pub(in crate::gateway) fn note_refusal(&mut self, decision: &Decision) {
        self.line.error = error_of(decision);
        self.line.rule = decision.headline().map(|verdict| verdict.rule.name.clone());
    }

    pub(in crate::gateway) fn note_upstream(&mut self, server: &UpstreamHealth) {
        self.line.upstream = Some(server.url.clone());
    }

    pub(in crate::gateway) fn with_status(
        mut entry: Option<Box<Self>>,
        status: StatusCode,
    ) -> Option<Box<Self>> {
        entry.as_mut()?.line.status = status.as_u16();
        entry
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.line.duration_ms = self.started.elapsed().as_micros() as f64 / 1000.0;
        if let Ok(mut line) = serde_json::to_vec(&self.line) {
            line.push(b'\n');
            self.log.write(line);
        }
    }
}

pin_project_lite::pin_project! {
    /// A response body that keeps its request's line open, and counts its bytes.
    pub(in crate::gateway) struct Logged<B> {
        #[pin]
        body: B,
        entry: Option<Box<Entry>>,
    }
}

impl<B> Logged<B> {
    pub(in crate::gateway) fn wrap(
        response: Response<B>,
        entry: Option<Box<Entry>>,
    ) -> Response<Self> {
        let entry = Entry::with_status(entry, response.status());
        response.map(|body| Self { body, entry })
    }
}

impl<B: Body<Data = Bytes>> Body for Logged<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        let frame = ready!(this.body.poll_frame(cx));
        if let (Some(entry), Some(Ok(frame))) = (this.entry, &frame) {
            entry.line.bytes += frame.data_ref().map_or(0, |data| data.len() as u64);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
