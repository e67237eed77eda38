//! The parts of the file that concern the server and not the limiter.

mod limits;
mod listen;
mod log;
mod shed;
mod upstream;

use std::num::NonZero;
use std::path::{Path, PathBuf};

pub use self::limits::{Connections, Timeouts, Workers};
pub use self::listen::{Listen, Listener, ListenerTls, Role};
pub use self::log::{AccessLog, Log, LogFormat, LogLevel};
pub use self::shed::{PriorityRule, Shed};
pub use self::upstream::{HostHeader, Protocol, Route, Upstream, UpstreamTls, UpstreamUrl};
use crate::rules::{Condition, RuleOptions, Source};

/// How the server listens, and where the gateway sends requests. Each field is a top-level key.
#[derive(Debug, Clone, Default)]
pub struct Serving {
    /// The listeners.
    pub listen: Listen,
    /// Where requests go that fit no route.
    pub upstream: Option<Upstream>,
    /// Other upstreams; the first route that fits a request wins.
    pub routes: Vec<Route>,
    /// How many threads serve connections.
    pub workers: Option<Workers>,
    /// How long clients and upstreams may take.
    pub timeouts: Timeouts,
    /// How many connections may be open.
    pub connections: Connections,
    /// What each upstream can take, unless it has a `shed` of its own.
    pub shed: Option<Shed>,
    /// Which requests matter most under overload; the first that fits a request wins.
    pub priorities: Vec<PriorityRule>,
    /// Where the gateway records its requests.
    pub access_log: Option<AccessLog>,
    /// The server's own log.
    pub log: Log,
}

/// The top-level key to point at, and what is wrong there.
type Mistake = (&'static str, String);

impl Serving {
    /// Makes paths relative to `directory`, and checks the settings against each other.
    pub(super) fn resolve(
        &mut self,
        directory: &Path,
        options: &RuleOptions,
    ) -> Result<(), Mistake> {
        for path in self.tls_files_mut() {
            *path = directory.join(&path);
        }
        if let Some(AccessLog::File(path)) = &mut self.access_log {
            *path = directory.join(&path);
        }
        self.check_listeners(options)?;
        self.check_gateway(options)
    }

    /// The certificates and keys, whose changes are applied like those of the file itself.
    pub(super) fn files(&self) -> Vec<PathBuf> {
        self.clone().tls_files_mut().map(std::mem::take).collect()
    }

    /// A listener's settings, unless it is off. The gateway is off without an upstream.
    pub fn listener(&self, role: Role) -> Option<&Listener> {
        match role {
            Role::Proxy => self.upstreams().next().and(self.listen.proxy.as_ref()),
            Role::Check => self.listen.check.as_ref(),
            Role::Admin => self.listen.admin.as_ref(),
        }
    }

    /// The routes' upstreams, and then the default one.
    pub fn upstreams(&self) -> impl Iterator<Item = &Upstream> {
        self.routes.iter().map(|route| &route.upstream).chain(&self.upstream)
    }

    /// The number of workers: as set, or else the cores available.
    pub fn worker_count(&self) -> NonZero<usize> {
        let cores = || std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN);
        self.workers.map_or_else(cores, |Workers(count)| count)
    }

    pub(super) fn sheds(&self) -> bool {
        self.shed.is_some() || self.upstreams().any(|upstream| upstream.shed.is_some())
    }

    fn tls_files_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let Listen { proxy, check, admin } = &mut self.listen;
        let listeners = [proxy, check, admin].into_iter().flatten();
        let upstreams = self.routes.iter_mut().map(|route| &mut route.upstream);
        let client_files = upstreams.chain(&mut self.upstream).flat_map(|upstream| {
            let UpstreamTls { ca, cert, key, .. } = &mut upstream.tls;
            [ca, cert, key].into_iter().flatten()
        });
        listeners
            .filter_map(|listener| listener.tls.as_mut())
            .flat_map(|tls| [&mut tls.cert, &mut tls.key])
            .chain(client_files)
    }

    fn check_listeners(&self, options: &RuleOptions) -> Result<(), Mistake> {
        let mistake = |message| Err(("listen", message));
        let mut seen: Vec<(Role, &Listener)> = Vec::new();
        for role in Role::ALL {
            let Some(listener) = self.listener(role) else { continue };
            if listener.proxy_protocol && options.trusted_proxies.is_empty() {
                return mistake(format!(
                    "`{role}` takes PROXY headers only from `trusted_proxies`, which is empty; \
                     list your load balancers there"
                ));
            }
            if let Some((other, _)) = seen.iter().find(|(_, other)| other.overlaps(listener)) {
                let port = listener.address.port();
                return mistake(format!(
                    "`{other}` and `{role}` both listen on port {port}; give one of them another \
                     port, or turn it `off`"
                ));
            }
            seen.push((role, listener));
        }
        if seen.is_empty() {
            return mistake("nothing would listen: set an `upstream`, or turn `check` on".into());
        }
        Ok(())
    }

    fn check_gateway(&self, options: &RuleOptions) -> Result<(), Mistake> {
        for route in &self.routes {
            check_needs_no_body("routes", &route.condition)?;
        }
        for PriorityRule { condition, .. } in &self.priorities {
            check_needs_no_body("priorities", condition)?;
            options.check_favour(condition).map_err(|error| ("priorities", error.to_string()))?;
        }
        if !self.sheds() && !self.priorities.is_empty() {
            let message = "priorities only matter under overload; say what that is with \
                           `shed: { capacity: 100 }`";
            return Err(("priorities", message.into()));
        }
        let gateway_keys = [("shed", self.sheds()), ("access_log", self.access_log.is_some())];
        match gateway_keys.into_iter().find(|(_, is_set)| *is_set) {
            Some((key, _)) if self.upstreams().next().is_none() => {
                Err((key, format!("`{key}` is for the gateway: set an `upstream`")))
            }
            _ => Ok(()),
        }
    }
}

fn check_needs_no_body(key: &'static str, condition: &Condition) -> Result<(), Mistake> {
    match condition.attributes().find(|attribute| attribute.source() == Source::Body) {
        Some(field) => {
            Err((key, format!("`{key}` apply before the body is read, so not by `{field}`")))
        }
        None => Ok(()),
    }
}
