//! Tidegate, with its default settings but for the listeners and the store's timeout.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;
use tidegate_testkit::redis::Cluster;
use tidegate_testkit::{Certificates, Client};

use super::peers::upstream;
use super::{Contender, Deployment, Parts, WINDOW_SECONDS};
use crate::load::grpc::Grpc;
use crate::load::http::Http;
use crate::load::{KEY, block_on, client};
use crate::machine::on_server_cores;

pub(crate) const BATCH_SIZE: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Interface {
    Check,
    Batch,
    Grpc,
    Gateway,
}

#[derive(Clone, Copy)]
pub(crate) enum Store {
    Embedded,
    Redis,
    /// Three shards.
    Cluster,
}

#[derive(Clone)]
pub(crate) struct Tidegate {
    pub(crate) name: String,
    pub(crate) binary: PathBuf,
    pub(crate) interface: Interface,
    pub(crate) store: Store,
    /// The fields of the rule `api` beside its name and key. `$limit` and `$rate` stand for the limit.
    pub(crate) rule: String,
    /// Appended to the file: further rules, then further top-level keys.
    pub(crate) more: String,
    pub(crate) refuses_at_the_limit: bool,
    pub(crate) workers: usize,
    pub(crate) tls: bool,
    /// Added to the length of the client's key.
    pub(crate) key_padding: usize,
    /// How many of the clients get a record.
    pub(crate) records: u64,
}

impl Tidegate {
    pub(crate) fn new(binary: PathBuf, interface: Interface, store: Store) -> Self {
        Self {
            name: "Tidegate".to_owned(),
            binary,
            interface,
            store,
            rule: "limit: $rate".to_owned(),
            more: String::new(),
            refuses_at_the_limit: true,
            workers: 1,
            tls: false,
            key_padding: 0,
            records: 0,
        }
    }

    pub(crate) fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    pub(crate) fn with_rule(self, fields: &str) -> Self {
        Self { rule: fields.to_owned(), ..self }
    }

    fn key(&self) -> &'static str {
        if self.interface == Interface::Gateway { "header.x-api-key" } else { "user" }
    }

    fn rules_file(
        &self,
        limit: u64,
        parts: &mut Parts,
        tls: Option<&Certificates>,
    ) -> Result<String> {
        let mut file = "listen:\n  check: {check}\n  admin: {admin}\n".to_owned();
        if self.interface == Interface::Gateway {
            file += &match tls {
                Some(Certificates { cert, key, .. }) => {
                    format!(
                        "  proxy:\n    address: {{proxy}}\n    tls: {}\n",
                        json!({"cert": cert, "key": key})
                    )
                }
                None => "  proxy: {proxy}\n".to_owned(),
            };
            file += &format!("upstream: http://{}\n", upstream(parts)?);
        }
        if let Some(url) = self.start_store(parts)? {
            // Redis shares the node's core here, and a late call would be decided without it.
            file += &format!("store: {}\n", json!({"url": url, "timeout": "2s"}));
        }
        file += &format!(
            "rules:\n  - {{ name: api, key: {}, {} }}\n{}",
            self.key(),
            self.rule,
            self.more
        );
        Ok(file
            .replace("$rate", &format!("$limit/{WINDOW_SECONDS}s"))
            .replace("$limit", &limit.to_string()))
    }

    fn start_store(&self, parts: &mut Parts) -> Result<Option<String>> {
        Ok(match self.store {
            Store::Embedded => None,
            Store::Redis => Some(parts.start_redis()?),
            Store::Cluster => {
                let cluster = on_server_cores(1, || Ok(Cluster::start(3)))?;
                let url = cluster.url();
                parts
                    .processes
                    .extend(cluster.members.iter().map(|member| ("Redis", member.process().id())));
                parts.keep(cluster);
                Some(url)
            }
        })
    }

    fn import_records(&self, admin: SocketAddr) -> Result<()> {
        const RECORDS_PER_CALL: u64 = 50_000;
        for first in (0..self.records).step_by(RECORDS_PER_CALL as usize) {
            let record = |number| {
                let value = format!("key-{number:0width$}", width = KEY.len());
                format!("{}\n", json!({"attribute": self.key(), "value": value, "tier": "pro"}))
            };
            let lines: String =
                (first..self.records.min(first + RECORDS_PER_CALL)).map(record).collect();
            let call = Client::new().post(format!("http://{admin}/v1/clients"));
            let reply =
                block_on(call.header("content-type", "application/x-ndjson").body(lines).send());
            ensure!(reply.status == 200, "the import of client records failed: {reply:?}");
        }
        Ok(())
    }
}

impl Contender for Tidegate {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn refuses_at_the_limit(&self) -> bool {
        self.refuses_at_the_limit
    }

    fn start(&self, limit: u64) -> Result<Deployment> {
        ensure!(
            self.binary.is_file(),
            "{} is missing: build it, or pass --tidegate",
            self.binary.display()
        );
        let mut parts = Parts::default();
        let certificates = self.tls.then(Certificates::generate);
        let file = self.rules_file(limit, &mut parts, certificates.as_ref())?;
        // By default a node has a worker for each core that it may use.
        let node = on_server_cores(self.workers, || {
            Ok(tidegate_testkit::Tidegate::start(&self.binary, &file))
        })?;
        self.import_records(node.admin)?;

        let (proxy, check) = (node.proxy, node.check);
        parts.processes.insert(0, ("Tidegate", node.process.id()));
        parts.admin = Some(node.admin);
        parts.keep(node);

        let client = client(self.key_padding);
        let question = json!({"rule": "api", "client": client});
        let http = match (self.interface, certificates) {
            (Interface::Grpc, _) => return Ok(parts.driven_by(Grpc::new(check, client))),
            (Interface::Check, _) => Http::post(check, "/v1/check", &question),
            (Interface::Batch, _) => {
                Http::post(check, "/v1/check/batch", &json!({"checks": vec![question; BATCH_SIZE]}))
                    .decisions_in_body(BATCH_SIZE)
            }
            (Interface::Gateway, None) => Http::api_call_by(proxy, &client),
            (Interface::Gateway, Some(certificates)) => {
                let connector = Arc::new(certificates.client_config()).into();
                parts.keep(certificates);
                Http::api_call_by(proxy, &client).over_tls(connector)
            }
        };
        Ok(parts.driven_by(http))
    }
}
