//! Which rules each node has in force, and how its syncing and saving fare.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tidegate_core::Timestamp;
use tidegate_core::rules::RuleSet;
use tracing::{error, info};

use super::entry::Kind;
use super::publish::parse_rules;
use super::replica::Replica;
use super::{Control, ControlError};
use crate::{Limiter, Settings};

/// What a node tells the fleet about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct NodeStatus {
    /// Its name.
    pub node: String,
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
                followed.status.node = limiter.node_id().to_string();
                followed.status.digest = digest_of(&rules, limiter);
                followed.rules = Some(rules);
            }
        }
        followed.status.clone()
    }
}

fn digest_of(rules: &RuleSet, limiter: &Limiter) -> String {
    let text = format!("{:?}", rules.rules());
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
        let rolls = join_all(self.replica.links().iter().map(|link| link.store.statuses())).await;
        let others = rolls.iter().flatten().flatten().flat_map(|text| serde_json::from_str(text));
        let by_name = others.chain([self.status()]).map(|status| (status.node.clone(), status));
        by_name.collect::<BTreeMap<_, _>>().into_values().collect()
    }

    /// How syncing and saving fare.
    pub fn health(&self) -> Health {
        let (replica, table) = (&self.replica, &self.replica.table);
        Health {
            records: table.values(Kind::Lasting) + table.values(Kind::Temporary),
            bans: table.values(Kind::Ban),
            data_dir_error: replica.saver.as_ref().and_then(|saver| saver.failure()),
            links: replica.links().iter().map(|link| link.health()).collect(),
        }
    }
}
