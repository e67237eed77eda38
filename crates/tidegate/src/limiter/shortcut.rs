//! Lets a request through on its one plain rule, for a caller that needs only the figures.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::Guard;
use tidegate_core::op::Reply;
use tidegate_core::rules::{Match, Request, View};

use super::rulebook::Rulebook;
use super::{Directory, Limiter};
use crate::{Reading, Settings};

/// The rules in force, for one request.
pub(crate) struct Shortcut(Guard<Arc<Rulebook>>);

impl Limiter {
    #[inline]
    pub(crate) fn shortcut(&self) -> Shortcut {
        Shortcut(self.0.book.load())
    }
}

impl Shortcut {
    #[inline]
    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Admits a request that is within the one rule that can cover it. Any other is left untouched,
    /// for [`Limiter::check`].
    #[inline]
    pub(crate) fn pass(&self, request: &impl Request) -> Option<Reading> {
        let book = &**self.0;
        if book.stores.iter().next().is_some() || book.rules.needs_body(request) {
            return None;
        }
        let now = book.node.clock.now();
        let directory = Directory::new(book, now);
        let view = View::new(request, &book.rules, &directory);
        let mut candidates = view.candidates();
        let (Some(rule), None) = (candidates.next(), candidates.next()) else { return None };
        let meter = book.plain_meters[rule].as_ref()?;
        if view.is_blocked() || !book.policies[rule].rule.tiers.is_empty() {
            return None;
        }
        let Match { client, cost, .. } = view.apply(rule, &book.node.digester).ok()??;
        let Reply { fits, remaining, reset_at, .. } =
            book.take_plainly(rule, client?.id, cost, now)?;
        let window = meter.window().map(Duration::from_micros);
        fits.then_some(Reading { limit: meter.limit(), remaining, window, reset_at })
    }
}
