//! The gateway's part of the file, made ready for use.

use std::sync::Arc;

use anyhow::Context;
use tidegate::config::Config;
use tidegate::config::serving::{self, HostHeader, PriorityRule, Protocol, Serving, UpstreamUrl};
use tidegate::http::HttpRequest;
use tidegate::{Limiter, rules::Condition};
use tidegate_core::shed::Priority;

use super::UpstreamHealth;
use super::access_log::AccessLog;
use super::dial::Dialer;
use super::load::Gate;
use crate::serve::Node;

/// Where requests go under one version of the file.
pub(crate) struct Plan {
    pub(super) config: Arc<Config>,
    /// In the order of [`Serving::upstreams`].
    pub(super) upstreams: Vec<Upstream>,
    pub(super) access_log: Option<Arc<AccessLog>>,
}

pub(super) struct Upstream {
    pub(super) servers: Vec<Arc<Server>>,
    /// Present if the upstream is protected by `shed`.
    pub(super) gate: Option<Gate>,
}

pub(super) struct Server {
    pub(super) url: UpstreamUrl,
    pub(super) protocol: Protocol,
    pub(super) host: HostHeader,
    pub(super) dialer: Dialer,
    pub(super) health: Arc<UpstreamHealth>,
}

impl Plan {
    /// What is known of a server's health and of an upstream's load carries over from `previous`.
    pub(super) fn new(
        config: Arc<Config>,
        node: &Arc<Node>,
        previous: Option<&Self>,
    ) -> anyhow::Result<Self> {
        let previous = previous.map_or(&[][..], |plan| &plan.upstreams);
        let mut upstreams = Vec::new();
        for settings in config.serving.upstreams() {
            let known = upstreams.iter().chain(previous).collect::<Vec<_>>();
            upstreams.push(Upstream::new(settings, &config.serving, &known)?);
        }
        let access_log = config.serving.access_log.as_ref();
        let access_log = access_log.map(|to| AccessLog::open(to, node.clone())).transpose()?;
        Ok(Self { config, upstreams, access_log })
    }

    /// Each server's health, once however many routes lead to it.
    pub(super) fn health(&self) -> Vec<Arc<UpstreamHealth>> {
        let servers = self.upstreams.iter().flat_map(|upstream| &upstream.servers);
        let mut all: Vec<_> = servers.map(|server| server.health.clone()).collect();
        all.sort_by(|one, other| one.url.cmp(&other.url));
        all.dedup_by(|one, other| one.url == other.url);
        all
    }

    /// The position of a request's upstream, if it has one, and the request's priority.
    pub(super) fn route(
        &self,
        limiter: &Limiter,
        request: &HttpRequest<'_>,
    ) -> Option<(usize, Priority)> {
        let Serving { routes, priorities, upstream, .. } = &self.config.serving;
        let fallback = upstream.as_ref().map(|_| routes.len());
        if routes.is_empty() && priorities.is_empty() {
            return Some((fallback?, Priority::Normal));
        }
        limiter.with_view(request, |view| {
            let fits = |condition: &Condition| view.matches(condition);
            let position = routes.iter().position(|route| fits(&route.condition)).or(fallback)?;
            // No spelling of a request gains it a favour, and none spares it a demotion.
            let applies = |rule: &&PriorityRule| match rule.priority {
                Priority::Critical | Priority::Normal => view.grants(&rule.condition),
                Priority::Background => fits(&rule.condition),
            };
            let priority = priorities.iter().find(applies).map(|rule| rule.priority);
            Some((position, priority.unwrap_or_default()))
        })
    }
}

impl Upstream {
    fn new(
        settings: &serving::Upstream,
        serving: &Serving,
        known: &[&Self],
    ) -> anyhow::Result<Self> {
        let server = |url: &UpstreamUrl| {
            let mut servers = known.iter().flat_map(|upstream| &upstream.servers);
            let health = servers.find(|server| server.url == *url).map(|it| it.health.clone());
            let usual_host = if url.is_tls() { HostHeader::Upstream } else { HostHeader::Client };
            anyhow::Ok(Arc::new(Server {
                url: url.clone(),
                protocol: settings.protocol,
                host: settings.host.unwrap_or(usual_host),
                dialer: Dialer::new(url, &settings.tls).context(format!("upstream {url}"))?,
                health: health.unwrap_or_else(|| Arc::new(UpstreamHealth::new(url))),
            }))
        };
        let gate = settings.shed.or(serving.shed).map(|shed| {
            let twins = known.iter().filter(|upstream| upstream.consists_of(&settings.servers));
            let twin = twins.filter_map(|upstream| upstream.gate.as_ref()).next();
            Gate::new(shed.capacity(&serving.priorities), twin)
        });
        Ok(Self { servers: settings.servers.iter().map(server).collect::<Result<_, _>>()?, gate })
    }

    fn consists_of(&self, urls: &[UpstreamUrl]) -> bool {
        self.servers.iter().map(|server| &server.url).eq(urls)
    }
}
