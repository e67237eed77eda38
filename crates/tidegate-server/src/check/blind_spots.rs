//! Tells the operator of rules that cannot work through an interface that sees only a request's head.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tidegate::rules::Rule;
use tidegate::{Limiter, Timestamp};
use tracing::warn;

/// The rules that have been reported for one interface.
pub(crate) struct BlindSpots {
    interface: &'static str,
    /// The second in which the rules were last looked through. They can change at any time.
    reviewed: AtomicU64,
    reported: Mutex<BTreeSet<String>>,
}

impl BlindSpots {
    pub(crate) const fn new(interface: &'static str) -> Self {
        Self { interface, reviewed: AtomicU64::new(0), reported: Mutex::new(BTreeSet::new()) }
    }

    /// To be called when the interface is used. Each rule is reported once.
    #[inline]
    pub(crate) fn report(&self, limiter: &Limiter, now: Timestamp) {
        let second = now.as_secs();
        if self.reviewed.load(Relaxed) != second {
            self.reviewed.store(second, Relaxed);
            self.review(limiter);
        }
    }

    #[cold]
    fn review(&self, limiter: &Limiter) {
        let mut reported = self.reported.lock();
        for rule in limiter.rules().rules() {
            if let Some(need) = need_of(rule)
                && reported.insert(rule.name.clone())
            {
                warn!(
                    "rule `{}` needs {need}, which {} does not see, so it cannot work there; use \
                     the gateway or the decision API for it",
                    rule.name, self.interface
                );
            }
        }
    }
}

fn need_of(rule: &Rule) -> Option<&'static str> {
    if rule.needs_response() {
        Some("the response")
    } else {
        (rule.reads_body() || rule.weighs_body()).then_some("the request's body")
    }
}
