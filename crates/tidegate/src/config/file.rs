//! The top level of the file.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tidegate_core::rules::de::OneOrMany;
use tidegate_core::rules::{Attribute, Cidrs, HeaderName, RuleOptions, Size, Span};

use super::Config;
use super::envoy::EnvoySection;
use super::rule::{Defaults, RuleForm};
use super::serving::{
    AccessLog, Connections, Listen, Log, PriorityRule, Route, Serving, Shed, Timeouts, Upstream,
    Workers,
};
use super::yaml::{Fault, Node};
use crate::settings::answers::{Answers, Cors, IetfHeaders};
use crate::settings::store::{Address, Endpoint, StoreConfig, StoreTls};
use crate::settings::{Secret, Settings};

/// The settings and rules of Tidegate.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Tidegate")]
pub(super) struct File {
    /// The rules. Every one that matches a request applies, and the strictest decides.
    #[schemars(with = "Vec<RuleForm>", skip_serializing)]
    rules: IgnoredAny,
    /// Where the gateway sends requests that fit no route.
    upstream: Option<Upstream>,
    /// The Redis or Valkey that a fleet shares. Default: the embedded store.
    store: Option<StoreConfig>,
    /// The listeners.
    listen: Listen,
    /// Settings for every rule that has none of its own.
    pub(super) defaults: Defaults,
    /// With `store`, the rules are those last published through the admin API.
    rules_from: RulesFrom,
    /// Further stores, which a rule or a tier picks by name.
    stores: BTreeMap<String, StoreConfig>,
    /// Keys the digests that stand for clients. Every node of a fleet needs the same one.
    secret: Option<Secret>,
    /// The most counters that a node holds. Default: 20 million.
    max_keys: Option<NonZero<usize>>,
    /// Where lasting state is kept, or `off`. Default: `tidegate-data`, beside this file.
    data_dir: Option<PathBuf>,
    /// How long a ticket of the decision API can be finished.
    ticket_lifetime: Option<Span>,
    /// Peers whose forwarded address and trusted headers are believed. Default: none.
    trusted_proxies: Cidrs,
    /// Headers that those proxies set themselves. Default: none.
    trusted_headers: OneOrMany<HeaderName>,
    /// The header in which they pass on the client's address. Default: `x-forwarded-for`.
    forwarded_header: Option<HeaderName>,
    /// IPv6 clients are counted by networks of this length. Default: 64.
    ipv6_prefix: Option<u8>,
    /// The largest body that is searched for a field. Default: 1MiB.
    max_body: Option<Size>,
    /// The attribute that names a client's tier, unless its record does.
    tier_from: Option<Attribute>,
    /// Addresses that are refused outright.
    block: Cidrs,
    /// Addresses that no rule applies to.
    exempt: Cidrs,
    /// How bearer tokens are verified.
    #[cfg(feature = "jwt")]
    jwt: Option<super::jwt::JwtForm>,
    /// Which IETF `RateLimit` fields are sent. Default: `off`.
    ietf_headers: IetfHeaders,
    /// The browser applications that may read refusals and rate-limit headers.
    cors: Option<Cors>,
    /// The entry of `regions` that this node is in.
    region: Option<String>,
    /// The store of each region.
    regions: BTreeMap<String, StoreConfig>,
    /// How often regions exchange usage under `scope: global`.
    sync_interval: Option<Span>,
    /// Other upstreams; the first route that fits a request wins.
    routes: Vec<Route>,
    /// How many threads serve connections. Default: the cores available.
    workers: Option<Workers>,
    /// How long clients and upstreams may take.
    timeouts: Timeouts,
    /// How many connections may be open.
    connections: Connections,
    /// What each upstream can take.
    shed: Option<Shed>,
    /// Which requests matter most under overload.
    priorities: Vec<PriorityRule>,
    /// Where the gateway records its requests: a file, or `stdout`.
    access_log: Option<AccessLog>,
    /// The server's own log.
    log: Log,
    /// The Envoy rate limit service.
    envoy: EnvoySection,
}

/// Where the rules in force come from.
#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum RulesFrom {
    /// This file.
    #[default]
    File,
    /// The store, once a set has been published.
    Store,
}

impl File {
    /// Everything but the rules. Reads the files that it names, starting from `directory`.
    pub(super) fn into_config(
        self,
        root: &Node,
        directory: &Path,
        faults: &mut Vec<Fault>,
    ) -> Config {
        let mut note = |key, message: String| {
            faults.push(Fault::new(message).at(root.place_of(&[key])));
        };
        let options = self.options();
        let mut serving = Serving {
            listen: self.listen,
            upstream: self.upstream,
            routes: self.routes,
            workers: self.workers,
            timeouts: self.timeouts,
            connections: self.connections,
            shed: self.shed,
            priorities: self.priorities,
            access_log: self.access_log,
            log: self.log,
        };
        if let Err((key, message)) = serving.resolve(directory, &options) {
            note(key, message);
        }
        let envoy = self.envoy.load(directory).unwrap_or_else(|error| {
            note("envoy", error);
            Default::default()
        });
        #[cfg_attr(not(feature = "jwt"), expect(unused_mut))]
        let mut files = [serving.files(), envoy.files.clone()].concat();
        let data_dir = self.data_dir.unwrap_or_else(|| "tidegate-data".into());
        let mut settings = Settings {
            rules: Vec::new(),
            options,
            store: self.store,
            stores: self.stores,
            secret: self.secret,
            max_keys: self.max_keys.map(NonZero::get),
            data_dir: (data_dir != Path::new("off")).then(|| directory.join(data_dir)),
            rules_from_store: self.rules_from == RulesFrom::Store,
            #[cfg(feature = "jwt")]
            jwt: self.jwt.and_then(|jwt| {
                let verifier = jwt.into_verifier(root, directory, &mut files);
                verifier.map(Into::into).map_err(|fault| faults.push(fault)).ok()
            }),
            answers: Answers { ietf_headers: self.ietf_headers, cors: self.cors },
            region: self.region,
            regions: self.regions,
            sync_interval: self.sync_interval.map(Into::into),
            ticket_lifetime: self.ticket_lifetime.map(Into::into),
        };
        let Settings { store, stores, regions, .. } = &mut settings;
        for store in store.iter_mut().chain(stores.values_mut()).chain(regions.values_mut()) {
            anchor_paths(store, directory);
        }
        Config { settings, serving, warnings: envoy.warnings.clone(), envoy, files }
    }

    fn options(&self) -> RuleOptions {
        let default = RuleOptions::default();
        let name = |header: &HeaderName| header.0.clone();
        RuleOptions {
            tier_from: self.tier_from.clone(),
            block: self.block.clone(),
            exempt: self.exempt.clone(),
            trusted_headers: self.trusted_headers.0.iter().map(name).collect(),
            trusted_proxies: self.trusted_proxies.clone(),
            forwarded_header: self.forwarded_header.as_ref().map_or(default.forwarded_header, name),
            ipv6_prefix: self.ipv6_prefix.unwrap_or(default.ipv6_prefix),
            max_body: self.max_body.map_or(default.max_body, |Size(bytes)| bytes),
        }
    }
}

fn anchor_paths(store: &mut StoreConfig, directory: &Path) {
    let socket = match &mut store.endpoint {
        Endpoint::Single(Address::Unix(path)) => Some(path),
        _ => None,
    };
    let pem_files = store.tls.iter_mut().flat_map(|StoreTls { ca, cert, key }| [ca, cert, key]);
    for path in pem_files.flatten().chain(socket) {
        *path = directory.join(&path);
    }
}
