//! The engine behind every interface.
//!
//! ```text
//! plan          flight                             conclusion
//! rules → claims → leases, held denials → stores → embedded store and fallback → refunds → decision
//! ```

mod bans;
mod builder;
mod claim;
mod conclusion;
mod draft;
mod flight;
mod handle;
mod node;
mod plain;
mod plan;
mod policy;
mod receipt;
mod records;
mod rulebook;
mod shared;
#[cfg(feature = "http")]
mod shortcut;
mod slots;
mod stats;
mod stores;
mod ticket;
mod upkeep;

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tidegate_core::rules::{Request, Rule, RuleSet, View};
use tidegate_core::{Digester, Timestamp};

pub use self::builder::{BuildError, Builder};
pub use self::flight::Check;
pub use self::handle::{Gist, RuleHandle};
use self::node::Node;
pub use self::plan::{Plan, UnknownRule};
pub use self::records::Directory;
use self::rulebook::Rulebook;
pub use self::stats::{Outcomes, RuleStats, Stats, StoreStats};
pub use self::ticket::{Finish, Ticket, UnsealError};
use crate::Settings;
use crate::control::Control;
use crate::store::SavedCounter;

/// Decides on requests. Clones share their rules and counts.
///
/// ```
/// use tidegate::rules::{Rate, Rule};
/// use tidegate::{Limiter, Settings};
///
/// let rule = Rule::limit("api", Rate::per_minute(2)).with_key("user".parse()?);
/// let limiter = Limiter::new(Settings::with_rules([rule]))?;
///
/// // The embedded store answers at once. With Redis, `.await` the check instead.
/// let allowed = |user| limiter.check_rule("api", user, 1).unwrap().now().unwrap().is_allowed();
/// assert_eq!(["ann", "ann", "ann", "bob"].map(allowed), [true, true, false, true]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Limiter(Arc<Engine>);

/// A [`Limiter`] that is not kept alive by this handle.
#[derive(Clone, Debug)]
pub(crate) struct WeakLimiter(Weak<Engine>);

struct Engine {
    node: Arc<Node>,
    book: ArcSwap<Rulebook>,
    /// The rules that stand in for those of the settings. Locked while the book is replaced.
    published: Mutex<Option<Vec<Rule>>>,
}

impl Limiter {
    /// A limiter on the system's clock. It does not wait for its stores to answer.
    ///
    /// # Errors
    ///
    /// The settings cannot work, or the data folder cannot be read.
    pub fn new(settings: Settings) -> Result<Self, BuildError> {
        Self::builder(settings).build()
    }

    /// Starts to build a limiter with another clock or store.
    pub fn builder(settings: Settings) -> Builder {
        Builder::new(settings)
    }

    /// Runs every rule that covers `request`.
    #[inline]
    pub fn check(&self, request: &impl Request) -> Check {
        let mut plan = self.plan();
        plan.add_request(request, None);
        flight::launch(&mut plan)
    }

    /// Asks one rule for `cost` units on behalf of `client`. A cost of zero only looks.
    ///
    /// # Errors
    ///
    /// No rule has that name.
    #[inline]
    pub fn check_rule(
        &self,
        rule: &str,
        client: impl AsRef<[u8]>,
        cost: u64,
    ) -> Result<Check, UnknownRule> {
        let mut plan = self.plan();
        plan.add_rule(rule, &[client], Some(cost))?;
        Ok(flight::launch(&mut plan))
    }

    /// Starts a decision that needs more than [`check`](Self::check) offers.
    #[inline]
    pub fn plan(&self) -> Plan {
        Plan::new(self.0.book.load())
    }

    /// Whether a rule that may cover `request` needs its body.
    #[inline]
    pub fn needs_body(&self, request: &impl Request) -> bool {
        self.0.book.load().rules.needs_body(request)
    }

    /// Reads `request` as the rules would.
    pub fn with_view<R: Request, T>(
        &self,
        request: &R,
        read: impl FnOnce(&View<'_, R, Directory<'_>>) -> T,
    ) -> T {
        let book = self.0.book.load();
        read(&View::new(request, &book.rules, &Directory::new(&book, self.now())))
    }

    /// Puts new settings in force. Usage is kept.
    ///
    /// # Errors
    ///
    /// The settings cannot work, or differ in one that needs a restart. The old ones stay.
    pub fn reload(&self, settings: Settings) -> Result<(), BuildError> {
        let published = self.0.published.lock();
        if let Some(setting) = self.settings().fixed_difference(&settings) {
            return Err(BuildError::NeedsRestart(setting));
        }
        #[cfg(feature = "jwt")]
        if let (Some(new), Some(old)) = (&settings.jwt, &self.settings().jwt) {
            new.inherit(old);
        }
        let rules = published.clone().filter(|_| settings.rules_from_store);
        self.install(Arc::new(settings), rules)
    }

    /// Puts `rules` in place of those of the settings, or with `None` goes back to them. Rules from
    /// Envoy-format files stay.
    ///
    /// # Errors
    ///
    /// The rules cannot work with these settings. The old ones stay.
    pub(crate) fn replace_rules(&self, rules: Option<Vec<Rule>>) -> Result<(), BuildError> {
        let mut published = self.0.published.lock();
        self.install(self.settings(), rules.clone())?;
        *published = rules;
        Ok(())
    }

    fn install(&self, settings: Arc<Settings>, rules: Option<Vec<Rule>>) -> Result<(), BuildError> {
        let old = self.0.book.load_full();
        let new = Arc::new(old.succeeded_by(settings, rules)?);
        self.0.book.store(Arc::clone(&new));
        old.is_retired.store(true, Relaxed);
        old.stores.iter().for_each(|store| store.surrender_all(&()));
        new.prolong_counters(&old);
        Ok(())
    }

    /// The rules in force.
    pub fn rules(&self) -> Arc<RuleSet> {
        Arc::clone(&self.0.book.load().rules)
    }

    /// The settings in force.
    pub fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.0.book.load().settings)
    }

    /// Reads the settings in force, without touching memory that other threads write.
    #[inline]
    pub fn with_settings<T>(&self, read: impl FnOnce(&Settings) -> T) -> T {
        read(&self.0.book.load().settings)
    }

    /// What turns key values into the digests that stand for clients.
    pub fn digester(&self) -> &Digester {
        &self.0.node.digester
    }

    /// The time by this node's clock.
    #[inline]
    pub fn now(&self) -> Timestamp {
        self.0.node.clock.now()
    }

    /// What tells this limiter from all others, and from itself before a restart.
    pub(crate) fn node_id(&self) -> u64 {
        self.0.node.id
    }

    /// Client records, bans, rule switches and published rules.
    pub fn control(&self) -> &Control {
        &self.0.node.control
    }

    /// Counts since the start, and the state of the stores.
    pub fn stats(&self) -> Stats {
        Stats::of(&self.0.book.load_full())
    }

    /// A handle that does not keep the limiter alive.
    pub(crate) fn downgrade(&self) -> WeakLimiter {
        WeakLimiter(Arc::downgrade(&self.0))
    }

    pub(crate) fn take_changed_counters(&self) -> Vec<SavedCounter> {
        self.0.node.local.take_changed()
    }

    pub(crate) fn restore_counters(&self, counters: Vec<SavedCounter>) {
        let restored = counters.into_iter().map(|counter| self.0.node.local.restore(counter));
        let unreadable = restored.filter(|is_read| !is_read).count();
        if unreadable > 0 {
            tracing::error!(unreadable, "some saved counters cannot be read, and start afresh");
        }
    }
}

impl WeakLimiter {
    /// The limiter, unless it is gone.
    pub(crate) fn upgrade(&self) -> Option<Limiter> {
        self.0.upgrade().map(Limiter)
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").field("node", &self.node_id()).finish_non_exhaustive()
    }
}
