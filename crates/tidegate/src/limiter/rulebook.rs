//! Everything that a reload replaces, in one piece, so that no decision sees half of a change.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tidegate_core::rules::{Rule, RuleSet};
use tidegate_core::{ClientId, Meter, Timestamp};

use super::BuildError;
use super::node::Node;
use super::plain::plain_meter;
use super::policy::Policy;
use super::stores::Stores;
use crate::Settings;
use crate::control::Switch;

pub(super) struct Rulebook {
    pub(super) node: Arc<Node>,
    pub(super) settings: Arc<Settings>,
    pub(super) rules: Arc<RuleSet>,
    /// One for each rule, in the same order.
    pub(super) policies: Vec<Policy>,
    /// Likewise, for each rule that needs no plan.
    pub(super) plain_meters: Vec<Option<Meter>>,
    pub(super) stores: Stores,
    /// Set once another has taken its place.
    pub(super) is_retired: AtomicBool,
}

impl Rulebook {
    pub(super) fn new(
        node: Arc<Node>,
        settings: Arc<Settings>,
        rules: RuleSet,
        stores: Stores,
        previous: Option<&Self>,
    ) -> Self {
        let policy = |rule: &Arc<Rule>| {
            let namesake = previous.and_then(|book| book.policy(&rule.name));
            Policy::new(rule, namesake.map(|it| Arc::clone(&it.counts)).unwrap_or_default())
        };
        let policies: Vec<_> = rules.rules().iter().map(policy).collect();
        let plain_meters = policies.iter().map(|it| plain_meter(it, &node, &stores)).collect();
        Self {
            node,
            settings,
            rules: Arc::new(rules),
            policies,
            plain_meters,
            stores,
            is_retired: false.into(),
        }
    }

    pub(super) fn succeeded_by(
        &self,
        settings: Arc<Settings>,
        published: Option<Vec<Rule>>,
    ) -> Result<Self, BuildError> {
        let rules = settings.rule_set(published)?;
        let stores = self.stores.reopen(&self.node, &self.settings, &settings)?;
        self.node.local.set_max_keys(settings.max_keys());
        Ok(Self::new(Arc::clone(&self.node), settings, rules, stores, Some(self)))
    }

    /// A counter expires when it has recovered under the rule that last touched it. No store knows
    /// which rule that was, so if any window has grown since `previous`, all are kept for longer.
    pub(super) fn prolong_counters(&self, previous: &Self) {
        let now = self.node.clock.now();
        let grown = |new: &Policy| new.grown_memory(previous.policy(&new.rule.name)?, now);
        if let Some(memory) = self.policies.iter().filter_map(grown).max() {
            self.node.local.prolong(now, now.plus_micros(memory));
            self.stores
                .iter()
                .for_each(|store| store.remote.prolong(Duration::from_micros(memory)));
        }
    }

    /// Whether the rule is a shadow for now; `None` while it is switched off.
    #[inline]
    pub(super) fn shadowing(&self, rule: &Rule, now: Timestamp) -> Option<bool> {
        match self.node.control.switch(&rule.name, now) {
            None => Some(rule.shadow),
            Some(Switch::Disabled) => None,
            Some(switch) => Some(switch == Switch::Shadow),
        }
    }

    /// When the client's ban ends. One that a rule imposed rests while that rule refuses nobody.
    pub(super) fn banned_until(&self, client: ClientId, now: Timestamp) -> Option<Timestamp> {
        let (until, rule) = self.node.control.banned_until(client, now)?;
        let by = rule.and_then(|name| self.policy(&name));
        by.is_none_or(|it| self.shadowing(&it.rule, now) == Some(false)).then_some(until)
    }

    pub(super) fn policy(&self, name: &str) -> Option<&Policy> {
        self.rules.position(name).map(|position| &self.policies[position])
    }
}
