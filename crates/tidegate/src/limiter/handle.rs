//! One rule, asked over and over by code that needs only the gist of the answer.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use thread_local::ThreadLocal;
use tidegate_core::op::NEVER;

use super::rulebook::Rulebook;
use super::stats::{Event, Total};
use super::{Check, Limiter, UnknownRule};
use crate::{Decision, Ruling};

/// The quickest way to ask one rule. It follows reloads, and allows all while the rule is gone.
///
/// ```
/// use tidegate::rules::{Rate, Rule};
/// use tidegate::{Gist, Limiter, Settings};
///
/// let rule = Rule::limit("api", Rate::per_minute(10)).with_key("user".parse()?);
/// let api = Limiter::new(Settings::with_rules([rule]))?.rule("api")?;
/// assert!(matches!(api.check_now("ann", 4), Ok(Gist::Allowed { remaining: Some(6), .. })));
/// assert!(matches!(api.check_now("ann", 7), Ok(Gist::Refused { retry_after: Some(_) })));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct RuleHandle {
    limiter: Limiter,
    name: Box<str>,
    bookmarks: ThreadLocal<RefCell<Bookmark>>,
}

/// The short form of a [`Decision`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Gist {
    /// The request may go ahead.
    Allowed {
        /// What the client has left, if it has a limit and that is known.
        remaining: Option<u64>,
        /// How long to wait first.
        delay: Duration,
    },
    /// It may not.
    Refused {
        /// How long until it may. Absent if waiting will not help.
        retry_after: Option<Duration>,
    },
}

/// One thread's own reference to the rules, so that a check writes to nothing but its counter.
struct Bookmark {
    book: Arc<Rulebook>,
    /// The rule's position, if it is a bare rate on the embedded store.
    plain: Option<usize>,
}

impl Limiter {
    /// A handle on the rule of this name.
    ///
    /// # Errors
    ///
    /// There is none.
    pub fn rule(&self, name: &str) -> Result<RuleHandle, UnknownRule> {
        self.plan().position(name)?;
        Ok(RuleHandle { limiter: self.clone(), name: name.into(), bookmarks: ThreadLocal::new() })
    }
}

impl RuleHandle {
    /// Asks for `cost` units on behalf of `client`, without waiting.
    ///
    /// # Errors
    ///
    /// The full check, to be awaited, if a shared store must be asked or the rule needs to hear of
    /// the response. Neither happens with a plain rate on the embedded store.
    #[inline]
    pub fn check_now(&self, client: impl AsRef<[u8]>, cost: u64) -> Result<Gist, Box<Check>> {
        let client = client.as_ref();
        let mut bookmark = self.bookmarks.get_or(|| self.bookmark().into()).borrow_mut();
        if bookmark.book.is_retired.load(Relaxed) {
            *bookmark = self.bookmark();
        }
        bookmark.take(client, cost).map_or_else(|| self.check_in_full(client, cost), Ok)
    }

    #[cold]
    fn bookmark(&self) -> Bookmark {
        let book = self.limiter.0.book.load_full();
        let plain = book.rules.position(&self.name).filter(|&at| book.plain_meters[at].is_some());
        Bookmark { book, plain }
    }

    #[inline(never)]
    fn check_in_full(&self, client: &[u8], cost: u64) -> Result<Gist, Box<Check>> {
        let Ok(check) = self.limiter.check_rule(&self.name, client, cost) else {
            return Ok(Gist::Allowed { remaining: None, delay: Duration::ZERO });
        };
        let decision = check.now()?;
        match decision.ticket.as_ref().and_then(|ticket| ticket.rules().next()) {
            Some(_) => Err(Box::new(Check::made(decision))),
            None => Ok(Gist::from(&decision)),
        }
    }
}

impl Bookmark {
    #[inline]
    fn take(&self, client: &[u8], cost: u64) -> Option<Gist> {
        let (book, node) = (&*self.book, &*self.book.node);
        let position = self.plain?;
        let client = book.rules.client_of(position, &[client], &node.digester).ok()?;
        let reply = book.take_plainly(position, client.id, cost, node.clock.now())?;
        if !reply.fits {
            book.policies[position].counts.add(Event::Refused);
            node.totals.add(Total::Limited);
        }
        Some(match reply.wait {
            _ if reply.fits => {
                Gist::Allowed { remaining: Some(reply.remaining), delay: Duration::ZERO }
            }
            NEVER => Gist::Refused { retry_after: None },
            wait => Gist::Refused { retry_after: Some(Duration::from_micros(wait)) },
        })
    }
}

impl From<&Decision> for Gist {
    fn from(decision: &Decision) -> Self {
        let headline = decision.headline();
        if decision.is_allowed() {
            let remaining = headline.and_then(|verdict| Some(verdict.reading?.remaining));
            return Self::Allowed { remaining, delay: decision.delay };
        }
        let retry_after = match headline.map(|verdict| verdict.ruling) {
            Some(Ruling::Over { retry_after }) => retry_after,
            _ => decision.retry_after_secs().map(Duration::from_secs),
        };
        Self::Refused { retry_after }
    }
}

impl Gist {
    /// Whether the request may go ahead.
    pub fn is_allowed(&self) -> bool {
        matches!(self, Self::Allowed { .. })
    }
}

impl fmt::Debug for RuleHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RuleHandle").field(&self.name).finish()
    }
}
