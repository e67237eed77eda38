//! The shared stores of one set of settings, and which of them counts a client.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidegate_core::rules::Scope;
use tidegate_core::{ClientId, RuleId};

use super::BuildError;
use super::node::Node;
use super::shared::Shared;
use crate::Settings;
use crate::control::LogStore;
use crate::settings::store::StoreConfig;
use crate::store::Remote;

/// The name of the main store where there are no regions.
const DEFAULT: &str = "default";

/// A position in [`Stores`].
pub(super) type StoreIndex = u32;

/// The position of this region's main store, if there is one.
pub(super) const MAIN: StoreIndex = 0;

type Logs = Vec<(String, Arc<dyn LogStore>)>;
type Connection = (Arc<dyn Remote>, Option<Arc<dyn LogStore>>);

/// The main store if there is one, then those of the other regions, then the named ones.
#[derive(Default)]
pub(super) struct Stores {
    all: Vec<Arc<Shared>>,
    /// How many are main stores, here or in another region.
    main: usize,
    /// By region, in the same order, what its claim to a client is drawn from.
    lots: Vec<u64>,
}

impl Stores {
    /// Connects to each store that is not among `given`. The main ones also hold the control log.
    pub(super) fn open(
        node: &Node,
        settings: &Settings,
        mut given: BTreeMap<String, Arc<dyn Remote>>,
    ) -> Result<(Self, Logs), BuildError> {
        let (mut stores, mut logs) = (Self::default(), Logs::new());
        let here = settings.region.as_deref().unwrap_or(DEFAULT);
        let main = match given.remove(DEFAULT).or_else(|| given.remove(here)) {
            Some(remote) => Some((remote, None)),
            None => settings.main_store().map(|config| connect(node, here, config)).transpose()?,
        };
        let mut add = |name: &str, (remote, log): Connection, interval| {
            logs.extend(log.map(|log| (name.to_owned(), log)));
            stores.all.push(Shared::new(node, name, remote, interval));
            stores.lots.push(RuleId::of(name.as_bytes()).low_bits());
            stores.main += 1;
        };
        if let Some(connection) = main {
            add(here, connection, None);
        }
        for (name, config) in settings.other_regions() {
            let given = given.remove(name).map(|remote| Ok((remote, None)));
            let connection = given.unwrap_or_else(|| connect(node, name, &config))?;
            add(name, connection, Some(settings.sync_interval()));
        }
        stores.add_named(node, settings, |name| {
            given.remove(name).map(|remote| Shared::new(node, name, remote, None))
        })?;
        Ok((stores, logs))
    }

    /// The stores after a reload from `old`, which keeps each connection that it can.
    pub(super) fn reopen(
        &self,
        node: &Node,
        old: &Settings,
        new: &Settings,
    ) -> Result<Self, BuildError> {
        if !new.stores.is_empty() && !node.has_stable_digests {
            return Err(BuildError::NeedsRestart("stores"));
        }
        let mut stores =
            Self { all: self.all[..self.main].to_vec(), lots: self.lots.clone(), ..*self };
        stores.add_named(node, new, |name| {
            self.by_name(name).filter(|_| old.stores.get(name) == new.stores.get(name)).cloned()
        })?;
        Ok(stores)
    }

    fn add_named(
        &mut self,
        node: &Node,
        settings: &Settings,
        mut existing: impl FnMut(&str) -> Option<Arc<Shared>>,
    ) -> Result<(), BuildError> {
        for (name, config) in &settings.stores {
            self.all.push(match existing(name) {
                Some(store) => store,
                None => Shared::new(node, name, connect(node, name, config)?.0, None),
            });
        }
        Ok(())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Shared>> {
        self.all.iter()
    }

    pub(super) fn get(&self, index: StoreIndex) -> &Arc<Shared> {
        &self.all[index as usize]
    }

    pub(super) fn by_name(&self, name: &str) -> Option<&Arc<Shared>> {
        self.position(name).map(|index| self.get(index))
    }

    /// The stores of the other regions.
    pub(super) fn abroad(&self) -> &[Arc<Shared>] {
        self.all.get(1..self.main).unwrap_or_default()
    }

    /// Where a client is counted: `None` is the embedded store.
    #[inline]
    pub(super) fn choose(
        &self,
        named: Option<&str>,
        scope: Scope,
        client: ClientId,
        pinned_home: Option<&str>,
    ) -> Option<StoreIndex> {
        match (named, scope) {
            (Some(name), _) => self.position(name),
            (None, Scope::Home) => {
                let pinned = pinned_home.and_then(|name| self.position(name));
                pinned
                    .filter(|&index| (index as usize) < self.main)
                    .or_else(|| self.home_of(client))
            }
            (None, _) => (self.main > 0).then_some(MAIN),
        }
    }

    fn position(&self, name: &str) -> Option<StoreIndex> {
        (0..).zip(&self.all).find(|(_, store)| store.name == name).map(|(index, _)| index)
    }

    /// Rendezvous hashing: the region that draws highest wins, so a new one takes only its share.
    /// Nodes of different versions must agree, so the draw can never change.
    fn home_of(&self, client: ClientId) -> Option<StoreIndex> {
        let draw = |lot: u64| {
            let product = u128::from(lot ^ client.low_bits()) * 0x9e37_79b9_7f4a_7c15;
            (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xbf58_476d_1ce4_e5b9)
        };
        (0..).zip(&self.lots).max_by_key(|(_, lot)| draw(**lot)).map(|(index, _)| index)
    }
}

#[cfg(feature = "redis")]
fn connect(node: &Node, name: &str, config: &StoreConfig) -> Result<Connection, BuildError> {
    match crate::redis::RedisStore::connect(config, node.id) {
        Ok(store) => Ok((Arc::clone(&store) as _, Some(store))),
        Err(error) => Err(BuildError::Store { name: name.into(), reason: error.to_string() }),
    }
}

#[cfg(not(feature = "redis"))]
fn connect(_: &Node, name: &str, _: &StoreConfig) -> Result<Connection, BuildError> {
    let reason = "this build lacks the `redis` feature".into();
    Err(BuildError::Store { name: name.into(), reason })
}
