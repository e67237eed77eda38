//! The headers that tell a client where it stands.

use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::cors::Grant;
use super::ietf::Fields;
use super::{names, number};
use crate::settings::answers::{Answers, IetfHeaders};
use crate::{Decision, Reading};

static X_NAMES: [&HeaderName; 3] = [&names::LIMIT, &names::REMAINING, &names::RESET];

impl Answers {
    /// Whether an admitted request's response gets more than the three usual headers.
    #[inline]
    pub(super) fn has_options(&self) -> bool {
        self.ietf_headers != IetfHeaders::Off || self.cors.is_some()
    }

    /// Adds the rate-limit headers to a response. `origin` is the request's `Origin` header.
    ///
    /// Figures that the response already has are kept if they leave the client less.
    pub fn write_headers(
        &self,
        decision: &Decision,
        origin: Option<&HeaderValue>,
        headers: &mut HeaderMap,
    ) {
        Stamp::new(self, decision, || origin).apply(headers);
    }

    /// Gives `write` each header of [`write_headers`](Self::write_headers) apart from CORS.
    pub fn for_each_header(&self, decision: &Decision, mut write: impl FnMut(&HeaderName, &[u8])) {
        let mut digits = itoa::Buffer::new();
        if let Some(figures) = Figures::of(decision) {
            figures.named(X_NAMES).for_each(|(name, n)| write(name, digits.format(n).as_bytes()));
        }
        if let Some(seconds) = decision.retry_after_secs() {
            write(&RETRY_AFTER, digits.format(seconds).as_bytes());
        }
        if let Some(fields) = Fields::of(decision, self.ietf_headers) {
            fields.for_each(write);
        }
    }
}

/// A limit, what remains of it and its reset, which only make sense together.
#[derive(Clone, Copy, Debug)]
pub(super) struct Figures {
    pub(super) limit: u64,
    pub(super) remaining: u64,
    pub(super) reset: u64,
}

impl Figures {
    #[inline]
    fn of(decision: &Decision) -> Option<Self> {
        decision.headline()?.reading.as_ref().map(Self::read)
    }

    #[inline]
    fn read(reading: &Reading) -> Self {
        Self {
            limit: reading.limit,
            remaining: reading.remaining,
            reset: reading.reset_at.as_secs_ceil(),
        }
    }

    pub(super) fn named(self, names: [&HeaderName; 3]) -> impl Iterator<Item = (&HeaderName, u64)> {
        names.into_iter().zip([self.limit, self.remaining, self.reset])
    }

    #[inline]
    pub(super) fn write(self, [limit, remaining, reset]: [&HeaderName; 3], to: &mut HeaderMap) {
        let their_limit = to.insert(limit, number::value_of(self.limit));
        if let Some(theirs) = to.insert(remaining, number::value_of(self.remaining))
            && number::read(&theirs).is_some_and(|theirs| theirs < self.remaining)
        {
            to.insert(remaining, theirs);
            match their_limit {
                Some(theirs) => to.insert(limit, theirs),
                None => to.remove(limit),
            };
        } else {
            to.insert(reset, number::value_of(self.reset));
        }
    }
}

/// The headers of a response that has yet to come: much less to carry than the decision.
#[derive(Debug, Default)]
pub(super) struct Stamp {
    figures: Option<Figures>,
    rare: Option<Box<Rare>>,
}

#[derive(Debug)]
struct Rare {
    retry_after: Option<u64>,
    ietf: Option<Fields>,
    cors: Option<Grant>,
}

impl Stamp {
    #[inline]
    pub(super) fn usual(reading: &Reading) -> Self {
        Self { figures: Some(Figures::read(reading)), rare: None }
    }

    #[inline]
    pub(super) fn new<'a>(
        answers: &Answers,
        decision: &Decision,
        origin: impl FnOnce() -> Option<&'a HeaderValue>,
    ) -> Self {
        let (figures, is_refusal) = (Figures::of(decision), !decision.is_allowed());
        let rare = (is_refusal || answers.has_options() && figures.is_some()).then(|| {
            Box::new(Rare {
                retry_after: decision.retry_after_secs(),
                ietf: Fields::of(decision, answers.ietf_headers),
                cors: Grant::new(answers, origin(), is_refusal),
            })
        });
        Self { figures, rare }
    }

    #[inline]
    pub(super) fn apply(self, headers: &mut HeaderMap) {
        if let Some(figures) = self.figures {
            figures.write(X_NAMES, headers);
        }
        let Some(rare) = self.rare else { return };
        if let Some(seconds) = rare.retry_after {
            headers.insert(RETRY_AFTER, number::value_of(seconds));
        }
        if let Some(fields) = rare.ietf {
            fields.write(headers);
        }
        if let Some(grant) = rare.cors {
            grant.write(headers);
        }
    }
}
