//! Tickets as text, for callers that finish a request in another call, perhaps on another node.
//!
//! The text is not signed, since nodes need not share a secret. Instead the store holds a marker
//! under the text's digest, which expires and can be taken once. Altered text finds no marker.

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use tidegate_core::meter::Semaphore;
use tidegate_core::op::{Action, Op, Take};
use tidegate_core::{CounterId, Meter, micros};

use super::{Hold, Open, Ticket};
use crate::Limiter;
use crate::limiter::receipt::Receipt;
use crate::limiter::slots;

/// Far more than a ticket of a hundred rules takes.
const MAX_LENGTH: usize = 64 * 1024;

/// Why text gives no ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnsealError {
    /// It was never issued, has expired or was used already.
    #[error("the ticket is unknown, expired or already used")]
    Invalid,
    /// The store that knows of it is down.
    #[error("the store that holds the ticket is unavailable")]
    StoreUnavailable,
}

#[derive(Serialize, Deserialize)]
struct Sealed {
    nonce: [u8; 16],
    /// The store with the marker; `None` for the issuing node's own.
    marker: Option<String>,
    /// Each with the names of its rule and its store.
    holds: Vec<(String, Option<String>, Receipt)>,
}

impl Sealed {
    fn text(holds: &[Hold], marker: Option<String>) -> String {
        let mut nonce = [0; 16];
        // The system gave random numbers when the limiter was built, and does not stop.
        let _ = getrandom::fill(&mut nonce);
        let named = |it: &Hold| {
            (it.rule.name.clone(), it.store.as_ref().map(|it| it.name.clone()), it.receipt)
        };
        let sealed = Self { nonce, marker, holds: holds.iter().map(named).collect() };
        URL_SAFE_NO_PAD.encode(serde_json::to_vec(&sealed).unwrap_or_default())
    }
}

/// Operations on the marker of `text`: a semaphore whose one slot is held while the ticket is valid.
fn on_marker(text: &str, lifetime: u64, action: fn(u64) -> Action) -> Op {
    let digest = blake3::derive_key("tidegate 1 ticket", text.as_bytes());
    let counter = CounterId::from_bytes(std::array::from_fn(|index| digest[index]));
    let slot = u64::from_le_bytes(std::array::from_fn(|index| digest[12 + index])) >> 11;
    Op::new(counter, Meter::Semaphore(Semaphore { limit: 1, lifetime }), action(slot))
}

impl Ticket {
    /// The ticket as text for [`Limiter::unseal`]. Its slots stay taken until then, or until
    /// the settings' `ticket_lifetime` has passed.
    pub async fn seal(mut self) -> String {
        let book = Arc::clone(&self.0.book);
        let (node, lifetime) = (&book.node, book.settings.ticket_lifetime());
        let mark = |text: &str| {
            on_marker(text, micros(lifetime), |slot| Action::Take(Take { slot, ..Take::of(1) }))
        };
        let mut marked = None;
        let holds = &self.0.holds;
        if let Some(store) =
            holds.iter().find_map(|it| it.store.as_ref().filter(|_| it.receipt.is_shared()))
        {
            let text = Sealed::text(holds, Some(store.name.clone()));
            marked = store.call([mark(&text)]).await.ok().map(|_| text);
        }
        let text = marked.unwrap_or_else(|| {
            let text = Sealed::text(holds, None);
            node.local.apply(&mark(&text), node.clock.now());
            text
        });

        let now = node.clock.steady();
        for Hold { receipt, store, .. } in self.0.holds.drain(..).filter(|it| it.receipt.is_slot())
        {
            slots::keep(node, &receipt, store.as_ref(), now, Some(now + lifetime));
        }
        text
    }
}

impl Limiter {
    /// The ticket that [`Ticket::seal`] made `text` of, on any node of the fleet. It works once.
    ///
    /// # Errors
    ///
    /// The text is forged, expired or used, or its store is down.
    pub async fn unseal(&self, text: &str) -> Result<Ticket, UnsealError> {
        let book = self.0.book.load_full();
        let json = Some(text)
            .filter(|it| it.len() <= MAX_LENGTH)
            .and_then(|it| URL_SAFE_NO_PAD.decode(it).ok());
        let sealed: Sealed =
            json.and_then(|it| serde_json::from_slice(&it).ok()).ok_or(UnsealError::Invalid)?;

        // A renewal says whether the marker is there. A miss is remembered for only a moment.
        let take = [|slot| Action::Renew { slot }, |slot| Action::Release { slot }];
        let ops = take.map(|action| on_marker(text, 1_000, action));
        let is_valid = match &sealed.marker {
            Some(name) => {
                let store = book.stores.by_name(name).ok_or(UnsealError::Invalid)?;
                let replies = store.call(ops).await.map_err(|_| UnsealError::StoreUnavailable)?;
                replies.first().is_some_and(|reply| reply.fits)
            }
            None => {
                let mut first = None;
                book.node.local.execute(&ops, true, self.now(), |it| first = first.or(Some(it)));
                first.is_some_and(|reply| reply.fits)
            }
        };
        if !is_valid {
            return Err(UnsealError::Invalid);
        }

        let hold = |(rule, store, receipt): (String, Option<String>, Receipt)| {
            let store = store.and_then(|name| book.stores.by_name(&name).cloned());
            Some(Hold { rule: Arc::clone(&book.policy(&rule)?.rule), store, receipt })
        };
        let holds = sealed.holds.into_iter().filter_map(hold).collect();
        Ok(Ticket(Box::new(Open { book, holds, is_kept: true, calls: None })))
    }
}
