//! Which rules each node has in force, and how its syncing and saving fare.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tidegate_core::Timestamp;
use tidegate_core::rules::RuleSet;
use tokio::time::timeout;
use tracing::{error, info};

use super::entry::Kind;
use super::publish::parse_rules;
use super::replica::Replica;
use super::{Control, ControlError, STORE_WAIT};
use crate::{Limiter, Settings};

/// What a node tells the fleet about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct NodeStatus {
    /// Its host's name, and a part that is new at each start.
    pub node: String,
    /// Its region.
    pub region: Option<String>,
    /// The regions that it knows of.
    pub regions: Vec<String>,
    /// The version of the published rules that it has in force; `None` for its file's own.
    pub version: Option<u64>,
    /// Equal on nodes that have the same rules and the same `secret`.
    pub digest: String,
    /// Why it could not apply the latest published rules.
    pub error: Option<String>,
}

/// The state of the control plane on this node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Health {
    /// Lasting and temporary client records. Ended ones count for up to a minute more.
    pub records: usize,
    /// Bans. Ended ones count for up to a minute more.
    pub bans: usize,
    /// Why the data folder is failing, if it is.
    pub data_dir_error: Option<ControlError>,
    /// The time since the data folder last held everything; zero if there is none.
    pub data_dir_lag: Duration,
    /// Other nodes that have other rules, or another `secret`.
    pub peers_with_other_rules: usize,
    /// Other nodes that list other regions, and so may disagree on a client's home.
    pub peers_with_other_regions: usize,
    /// Each store that the log is kept in, this region's first.
    pub links: Vec<LinkHealth>,
}

/// How closely this node follows one store's control log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LinkHealth {
    /// The store's name.
    pub store: String,
    /// The time since the two last held the same.
    pub lag: Duration,
    /// Changes that wait to be sent.
    pub backlog: usize,
    /// Why they are not in step, once that has lasted.
    pub error: Option<String>,
}

/// What was last applied, so that nothing is parsed or hashed twice.
#[derive(Default)]
pub(super) struct Followed {
    /// The stamp of the published rules, and the settings that they were read with.
    source: Option<(Option<Timestamp>, Arc<Settings>)>,
    rules: Option<Arc<RuleSet>>,
    status: NodeStatus,
}

impl Replica {
    /// Puts the latest published rules in force, if the settings ask for them.
    pub(super) fn follow_published(&self) {
        let Some(limiter) = self.limiter() else { return };
        let mut followed = self.followed.lock();
        let settings = limiter.settings();
        let (stamp, publication) = self.published().filter(|_| settings.rules_from_store).unzip();
        let is_applied = |(was, with): &(_, Arc<_>)| *was == stamp && Arc::ptr_eq(with, &settings);
        if followed.source.as_ref().is_some_and(is_applied) {
            return;
        }
        let (status, version) = (&mut followed.status, publication.as_ref().map(|p| p.version));
        status.error = None;
        if version.or(status.version).is_some() {
            let rules = publication.map(|publication| parse_rules(&publication.text, &settings));
            let replace = |rules| limiter.replace_rules(rules).map_err(|error| error.to_string());
            match rules.transpose().and_then(replace) {
                Ok(()) if status.version == version => {}
                Ok(()) => {
                    info!(version, "the published rules changed");
                    status.version = version;
                }
                Err(reason) => {
                    error!(
                        version,
                        "the published rules do not fit this node; the old ones stay: {reason}"
                    );
                    status.error = Some(reason);
                }
            }
        }
        followed.source = Some((stamp, limiter.settings()));
    }

    pub(super) fn status(&self) -> NodeStatus {
        let limiter = self.limiter();
        let mut followed = self.followed.lock();
        if let Some(limiter) = &limiter {
            let rules = limiter.rules();
            if !followed.rules.as_ref().is_some_and(|known| Arc::ptr_eq(known, &rules)) {
                let (status, settings) = (&mut followed.status, limiter.settings());
                let host = hostname::get().unwrap_or_default();
                status.node = format!("{}-{:08x}", host.display(), limiter.node_id() as u32);
                status.region.clone_from(&settings.region);
                status.regions = settings.regions.keys().cloned().collect();
                status.digest = digest_of(&rules, limiter);
                followed.rules = Some(rules);
            }
        }
        followed.status.clone()
    }

    /// The other nodes by name, as the stores last showed them.
    fn peers(&self) -> BTreeMap<String, NodeStatus> {
        let peers = self.links().iter().flat_map(|link| link.peers.lock().clone());
        peers.map(|status| (status.node.clone(), status)).collect()
    }
}

fn digest_of(rules: &RuleSet, limiter: &Limiter) -> String {
    let described = rules.rules().iter().map(|rule| (&rule.name, rule.describe()));
    let text = format!("{:?}", Vec::from_iter(described));
    let mut digest = limiter.digester().digest(0, text.as_bytes()).to_string();
    digest.truncate(12);
    digest
}

impl Control {
    /// This node's status.
    pub fn status(&self) -> NodeStatus {
        self.replica.follow_published();
        self.replica.status()
    }

    /// The status of each live node, by name, from every store that answers.
    pub async fn nodes(&self) -> Vec<NodeStatus> {
        let own = self.status();
        let calls = self.replica.links().iter().map(|link| link.call_roll(&own));
        let _ = timeout(STORE_WAIT, join_all(calls)).await;
        let mut nodes = self.replica.peers();
        nodes.insert(own.node.clone(), own);
        nodes.into_values().collect()
    }

    /// How syncing and saving fare.
    pub fn health(&self) -> Health {
        let (replica, table) = (&self.replica, &self.replica.table);
        let (own, peers) = (replica.status(), replica.peers());
        Health {
            records: table.values(Kind::Lasting) + table.values(Kind::Temporary),
            bans: table.values(Kind::Ban),
            data_dir_error: replica.saver.as_ref().and_then(|saver| saver.failure()),
            data_dir_lag: replica.saver.as_ref().map(|saver| saver.lag()).unwrap_or_default(),
            peers_with_other_rules: peers.values().filter(|it| it.digest != own.digest).count(),
            peers_with_other_regions: peers.values().filter(|it| it.regions != own.regions).count(),
            links: replica.links().iter().map(|link| link.health()).collect(),
        }
    }
}
