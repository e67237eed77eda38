//! One request, from end to end: route, shed, limit, forward.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::header::ORIGIN;
use http::request::Parts;
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use tidegate::Decision;
use tidegate::http::{
    Headroom, HttpRequest, RequestBody, ResponseBody, admit, on_response, report_head,
};
use tidegate_core::shed::Priority;

use super::access_log::{Entry, Logged};
use super::balancer::Balancer;
use super::download::Download;
use super::exchange::Exchange;
use super::failure::Failure;
use super::headers::{self, Peer};
use super::pool::Pool;
use super::{Gateway, Plan, tunnel};
use crate::serve::Node;
use crate::serve::http::TimedBody;

type Answer = Response<ResponseBody<Download>>;

/// One thread's gateway under one [`Plan`].
pub(super) struct Proxy {
    pub(super) plan: Arc<Plan>,
    node: Arc<Node>,
    /// One for each of the plan's upstreams.
    balancers: Vec<Balancer>,
}

/// A request that has a way forward.
struct Routed {
    upstream: usize,
    priority: Priority,
    headroom: Headroom,
    websocket: Option<OnUpgrade>,
}

impl Proxy {
    pub(super) fn new(gateway: &Gateway) -> Rc<Self> {
        let plan = gateway.plan.load_full();
        let timeouts = plan.config.serving.timeouts;
        let pool =
            |server: &Arc<_>| Pool::new(Arc::clone(server), timeouts, gateway.census.clone());
        let upstreams = plan.upstreams.iter();
        let balancers = upstreams.map(|it| Balancer::new(it.servers.iter().map(pool).collect()));
        Rc::new(Self { balancers: balancers.collect(), plan, node: gateway.node.clone() })
    }

    pub(super) fn sweep(&self) {
        self.balancers.iter().for_each(Balancer::sweep);
    }

    pub(super) async fn respond(
        self: Rc<Self>,
        request: Request<Incoming>,
        peer: Rc<Peer>,
    ) -> Response<Logged<ResponseBody<Download>>> {
        let (mut head, body) = request.into_parts();
        let (limiter, settings) = (&self.node.limiter, &self.plan.config.settings);
        let routed = self.route(&mut head, &peer);
        let mut entry =
            self.plan.access_log.as_ref().map(|log| {
                log.begin(&HttpRequest::new(&head, Some(peer.address), &settings.options))
            });
        let routed = match routed {
            Ok(routed) => routed,
            Err(failure) => return Logged::wrap(own(self.failed(failure, &head)), entry),
        };

        let admitted = admit(limiter, &mut head, body, Some(peer.address), routed.headroom).await;
        let (mut decision, body) = match admitted {
            Ok(admitted) => admitted,
            Err(refused) => {
                if let (Some(entry), Some(decision)) = (&mut entry, &refused.decision) {
                    entry.note_refusal(decision);
                }
                return Logged::wrap(own(refused.response), entry);
            }
        };

        peer.introduce(&mut head, &settings.options);
        let mut answer = match self.forward(routed, &head, body, &mut decision, &mut entry).await {
            Ok(answer) => answer,
            Err(failure) => {
                let response = self.failed(failure, &head);
                if let Some(mut ticket) = decision.ticket.take() {
                    report_head(&mut ticket, response.status(), response.headers());
                    ticket.finish().await;
                }
                own(response)
            }
        };
        settings.answers.write_headers(&decision, head.headers.get(ORIGIN), answer.headers_mut());
        Logged::wrap(answer, entry)
    }

    /// Shedding comes before the rules, so that a request that is shed costs its client nothing.
    fn route(&self, head: &mut Parts, peer: &Peer) -> Result<Routed, Failure> {
        let (limiter, options) = (&self.node.limiter, &self.plan.config.settings.options);
        let websocket = headers::accept(head, options)?;
        let request = HttpRequest::new(head, Some(peer.address), options);
        let (upstream, priority) = self.plan.route(limiter, &request).ok_or(Failure::NoRoute)?;
        let headroom = match &self.plan.upstreams[upstream].gate {
            Some(gate) => gate.room(priority, limiter.now()).ok_or_else(|| self.shed(priority))?,
            None => Headroom::Unknown,
        };
        Ok(Routed { upstream, priority, headroom, websocket })
    }

    async fn forward(
        &self,
        Routed { upstream, priority, websocket, .. }: Routed,
        head: &Parts,
        body: RequestBody<Incoming>,
        decision: &mut Decision,
        entry: &mut Option<Box<Entry>>,
    ) -> Result<Answer, Failure> {
        let (limiter, timeouts) = (&self.node.limiter, &self.plan.config.serving.timeouts);
        // Capacity is taken only now: a request that is refused or delayed must hold none.
        let gate = self.plan.upstreams[upstream].gate.as_ref();
        let permit = gate.and_then(|gate| gate.enter(priority, limiter.now()));
        if gate.is_some() && permit.is_none() {
            // Others have taken the room meanwhile. The charge and its figures are void.
            decision.verdicts.clear();
            if let Some(ticket) = decision.ticket.take() {
                ticket.abandon();
            }
            return Err(self.shed(priority));
        }

        let mut exchange = Exchange::new(head, timeouts);
        let outcome = exchange.run(&self.balancers[upstream], body).await;
        if let Some(permit) = &permit
            && matches!(outcome, Ok(_) | Err(Failure::NoAnswer))
            && let Some(time) = exchange.time_to_answer()
        {
            permit.record(time, limiter.now());
        }
        let (mut response, hold) = outcome?;
        if let Some(entry) = entry {
            entry.note_upstream(&hold.visit.0.server.health);
        }
        headers::relay(&mut response, websocket.is_some())?;

        let mut ticket = decision.ticket.take();
        if let Some(client) = websocket.filter(|_| response.status().is_informational()) {
            if let Some(ticket) = &mut ticket {
                report_head(ticket, response.status(), response.headers());
            }
            let tunnel = tunnel::run(client, hyper::upgrade::on(&mut response), timeouts.stream);
            let entry = Entry::with_status(entry.take(), StatusCode::SWITCHING_PROTOCOLS);
            tokio::task::spawn_local(async move {
                let _until_it_closes = (ticket, entry);
                tunnel.await;
            });
            return Ok(response.map(|_| ResponseBody::default()));
        }
        let download = |body| Download::new(TimedBody::new(body, timeouts.stream), hold, permit);
        Ok(on_response(ticket, response.map(download)).await.map(ResponseBody::from))
    }

    fn shed(&self, priority: Priority) -> Failure {
        self.node.stats.shed(priority).fetch_add(1, Relaxed);
        Failure::Overloaded
    }

    fn failed(&self, failure: Failure, head: &Parts) -> Response<Bytes> {
        failure.response(&self.plan.config.settings.answers, head)
    }
}

fn own(response: Response<Bytes>) -> Answer {
    response.map(ResponseBody::from)
}
