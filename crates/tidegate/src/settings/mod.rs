//! What a limiter is built from.

pub mod answers;
mod mistakes;
mod secret;
pub mod store;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use tidegate_core::rules::{Rule, RuleError, RuleOptions, RuleSet};

use self::answers::Answers;
pub use self::secret::Secret;
use self::store::StoreConfig;

/// The timeout of another region's store, unless it is set: a round trip to the far side of the
/// world, and some to spare.
const LINK_TIMEOUT: Duration = Duration::from_millis(500);

/// Everything that a [`Limiter`](crate::Limiter) is told. By default it has no rules, counts in
/// memory and keeps nothing on disk.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The rules.
    pub rules: Vec<Rule>,
    /// Who is trusted, and how requests are read.
    pub options: RuleOptions,
    /// The store that the fleet shares. Without it, or `regions`, the limiter counts alone.
    pub store: Option<StoreConfig>,
    /// Further stores, which a rule or a tier picks by name.
    pub stores: BTreeMap<String, StoreConfig>,
    /// The key of the digests that stand for clients.
    pub secret: Option<Secret>,
    /// The most counters to hold in memory: 20 million unless set.
    pub max_keys: Option<usize>,
    /// Where client records, bans, published rules and long-lived counters are kept.
    pub data_dir: Option<PathBuf>,
    /// Whether published rules stand in for `rules`.
    pub rules_from_store: bool,
    /// Verifies the tokens that `jwt.CLAIM` is read from.
    #[cfg(feature = "jwt")]
    pub jwt: Option<std::sync::Arc<crate::jwt::Verifier>>,
    /// What responses say.
    pub answers: Answers,
    /// Where this node is: one of `regions`.
    pub region: Option<String>,
    /// The store of every region. If `store` is set too, it is how this node reaches its own.
    pub regions: BTreeMap<String, StoreConfig>,
    /// How often `global` rules send their usage to the other regions: every 500 ms unless set.
    pub sync_interval: Option<Duration>,
    /// How long a sealed ticket is valid: five minutes unless set.
    pub ticket_lifetime: Option<Duration>,
}

impl Settings {
    /// The defaults, with these rules.
    pub fn with_rules(rules: impl IntoIterator<Item = Rule>) -> Self {
        Self { rules: rules.into_iter().collect(), ..Self::default() }
    }

    /// The same settings, counting in a shared store.
    #[must_use]
    pub fn with_store(self, store: StoreConfig) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Everything that cannot work, in the rules and beside them.
    pub fn mistakes(&self) -> Vec<RuleError> {
        let mut found = tidegate_core::rules::mistakes(&self.rules, &self.options);
        found.extend(mistakes::find(self, &self.rules));
        found
    }

    /// The store that this node counts in, unless a rule says otherwise.
    pub(crate) fn main_store(&self) -> Option<&StoreConfig> {
        self.store.as_ref().or_else(|| self.regions.get(self.region.as_ref()?))
    }

    /// The rules in force if `published` stand in for all but those of Envoy-format files.
    pub(crate) fn rule_set(&self, published: Option<Vec<Rule>>) -> Result<RuleSet, RuleError> {
        let keeps_own = published.is_none();
        let mut rules = published.unwrap_or_default();
        rules.extend(self.rules.iter().filter(|rule| keeps_own || rule.envoy).cloned());
        match mistakes::find(self, &rules).into_iter().next() {
            Some(mistake) => Err(mistake),
            None => RuleSet::new(rules, self.options.clone()),
        }
    }

    pub(crate) fn other_regions(&self) -> impl Iterator<Item = (&str, StoreConfig)> {
        let others = self.regions.iter().filter(|(name, _)| Some(*name) != self.region.as_ref());
        others.map(|(name, store)| {
            (name.as_str(), store.clone().with_timeout(store.timeout.unwrap_or(LINK_TIMEOUT)))
        })
    }

    pub(crate) fn verifies_tokens(&self) -> bool {
        #[cfg(feature = "jwt")]
        return self.jwt.is_some();
        #[cfg(not(feature = "jwt"))]
        false
    }

    pub(crate) fn max_keys(&self) -> usize {
        self.max_keys.unwrap_or(20_000_000)
    }

    pub(crate) fn sync_interval(&self) -> Duration {
        self.sync_interval.unwrap_or(Duration::from_millis(500))
    }

    pub(crate) fn ticket_lifetime(&self) -> Duration {
        self.ticket_lifetime.unwrap_or(Duration::from_secs(300))
    }

    /// A setting that differs from `other`'s and cannot change while a limiter runs.
    pub(crate) fn fixed_difference(&self, other: &Self) -> Option<&'static str> {
        let differences = [
            ("store", self.store != other.store),
            ("secret", self.secret != other.secret),
            ("data_dir", self.data_dir != other.data_dir),
            ("region", self.region != other.region),
            ("regions", self.regions != other.regions),
            ("sync_interval", self.sync_interval() != other.sync_interval()),
        ];
        differences.into_iter().find_map(|(name, differs)| differs.then_some(name))
    }
}
