//! Puts a limiter together.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tidegate_core::Digester;
use tidegate_core::rules::RuleError;
use tokio::runtime::Handle;

use super::node::Node;
use super::rulebook::Rulebook;
use super::stores::Stores;
use super::{Engine, Limiter, upkeep};
use crate::control::{Control, ControlError};
use crate::insight::Insight;
use crate::store::{Embedded, Remote};
use crate::{Clock, Settings};

/// Why settings were not put in force.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// A rule or a setting cannot work.
    #[error(transparent)]
    Invalid(#[from] RuleError),
    /// A store cannot be used as it is described.
    #[error("store `{name}`: {reason}")]
    Store {
        /// Its name: `default` for the main one.
        name: String,
        /// What is wrong.
        reason: String,
    },
    /// The data folder cannot be read.
    #[error(transparent)]
    Control(#[from] ControlError),
    /// A reload changed a setting that is fixed while the limiter runs.
    #[error("a change to `{0}` needs a restart")]
    NeedsRestart(&'static str),
    /// The settings need background tasks.
    #[error("a data folder needs a tokio runtime; build inside one, or set `data_dir: off`")]
    NoRuntime,
    /// The system refused a thread or random numbers.
    #[error("the limiter cannot start: {0}")]
    System(#[from] std::io::Error),
}

/// Builds a [`Limiter`].
#[must_use]
pub struct Builder {
    settings: Settings,
    clock: Option<Clock>,
    remotes: BTreeMap<String, Arc<dyn Remote>>,
    insight: Option<Arc<Insight>>,
    seed: Option<u64>,
}

impl Builder {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, clock: None, remotes: BTreeMap::new(), insight: None, seed: None }
    }

    /// Reads the time from `clock`.
    pub fn clock(self, clock: Clock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Uses `remote` as the store of this name: `default`, or one in `stores` or `regions`.
    pub fn remote(mut self, name: impl Into<String>, remote: Arc<dyn Remote>) -> Self {
        self.remotes.insert(name.into(), remote);
        self
    }

    /// Feeds every verdict to `insight`.
    pub fn insight(self, insight: Arc<Insight>) -> Self {
        Self { insight: Some(insight), ..self }
    }

    /// Makes a test repeatable. Each limiter in it needs a seed of its own.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Builds the limiter. It does not wait for its stores to answer.
    ///
    /// # Errors
    ///
    /// The settings cannot work, or the data folder cannot be read.
    pub fn build(self) -> Result<Limiter, BuildError> {
        let Self { settings, clock, remotes, insight, seed } = self;
        let rules = settings.rule_set(None)?;
        if settings.data_dir.is_some() && Handle::try_current().is_err() {
            return Err(BuildError::NoRuntime);
        }
        let is_fleet = settings.main_store().is_some() || !remotes.is_empty();
        let has_stable_digests = is_fleet
            || !settings.stores.is_empty()
            || settings.data_dir.is_some()
            || settings.secret.is_some()
            || insight.is_some();
        let [id, first, second] = random_numbers(seed)?;
        let clock = clock.unwrap_or_else(Clock::system);
        let node = Arc::new(Node {
            id: id as u64,
            digester: if has_stable_digests {
                Digester::stable(settings.secret.as_ref().map_or("", |it| it.expose()).as_bytes())
            } else {
                Digester::local([first, second])
            },
            has_stable_digests,
            local: Arc::new(Embedded::new(
                settings.max_keys(),
                settings.data_dir.is_some() && !is_fleet,
            )),
            sweeper: upkeep::Rotor::new(clock.steady()),
            control: Control::new(&settings, clock.clone())?,
            clock,
            insight,
            tenancies: Default::default(),
            totals: Default::default(),
            serial: 0.into(),
        });

        let (stores, logs) = Stores::open(&node, &settings, remotes)?;
        let book = Rulebook::new(Arc::clone(&node), Arc::new(settings), rules, stores, None);
        let engine =
            Engine { node, book: ArcSwap::from_pointee(book), published: Mutex::default() };
        let limiter = Limiter(Arc::new(engine));
        limiter.control().start(limiter.downgrade(), logs);
        upkeep::start(&limiter)?;
        Ok(limiter)
    }
}

fn random_numbers(seed: Option<u64>) -> std::io::Result<[u128; 3]> {
    let mut bytes = [[0; 16]; 3];
    match seed {
        Some(seed) => {
            let mut hasher = blake3::Hasher::new();
            hasher.update(&seed.to_le_bytes()).finalize_xof().fill(bytes.as_flattened_mut());
        }
        None => getrandom::fill(bytes.as_flattened_mut()).map_err(std::io::Error::other)?,
    }
    Ok(bytes.map(u128::from_le_bytes))
}
