//! Words the limiter's decisions as Envoy's answer.

use http::HeaderName;
use smallvec::SmallVec;
use tidegate::config::Config;
use tidegate::envoy::{PerUnit, Unit};
use tidegate::http::{for_each_mark, refusal_body};
use tidegate::{Decision, Outcome, Reading, Ruling, Timestamp, Verdict};

use super::files::FileLimit;
use super::metadata;
use super::proto::{
    DescriptorStatus, Duration, HeaderValue, OK, OVER_LIMIT, RateLimit, RateLimitRequest,
    RateLimitResponse,
};

/// The descriptor whose status a verdict goes into.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    /// This one, by its limit in an Envoy-format file.
    File(usize),
    /// This one, by one of Tidegate's own rules.
    Descriptor(usize),
    /// All of them.
    All,
}

/// One for each verdict of a decision.
pub(super) type Owners = SmallVec<[Owner; 2]>;

/// The decisions that one call needed, as one.
pub(super) struct Judgement {
    pub(super) decision: Decision,
    pub(super) owners: Owners,
}

impl Judgement {
    pub(super) fn new() -> Self {
        Self {
            decision: Decision::new(Outcome::Allowed, Timestamp::EPOCH),
            owners: SmallVec::new(),
        }
    }

    /// Takes over the outcome of a check.
    pub(super) fn add(&mut self, mut decision: Decision, owners: Owners) {
        // A request that is refused outright has no verdicts.
        self.owners.extend(owners.into_iter().take(decision.verdicts.len()));
        if !self.decision.verdicts.is_empty() {
            decision.verdicts.insert_many(0, self.decision.verdicts.drain(..));
        }
        self.decision = decision;
    }

    /// Keeps the readings after a refund or a late charge.
    pub(super) fn add_adjustment(&mut self, mut decision: Decision, owners: Owners) {
        decision.outcome = Outcome::Allowed;
        decision.verdicts.iter_mut().for_each(|verdict| verdict.ruling = Ruling::Within);
        self.add(decision, owners);
    }

    /// Whatever stops a request is `OVER_LIMIT`: after an error, Envoy would let it through.
    pub(super) fn into_response(
        self,
        call: &RateLimitRequest,
        limits: &[Option<FileLimit<'_>>],
        config: &Config,
    ) -> RateLimitResponse {
        let (decision, section) = (&self.decision, &config.envoy.section);
        let limit_of = |position| limits.get(position).and_then(Option::as_ref);
        let statuses =
            (0..call.descriptors.len()).map(|position| self.status(position, limit_of(position)));
        let mut response = RateLimitResponse {
            overall_code: code(!decision.is_allowed()),
            statuses: statuses.collect(),
            ..RateLimitResponse::default()
        };
        for_each_mark(decision, |name, value| {
            response.request_headers_to_add.push(header(name, value))
        });
        if section.response_headers {
            let headers = &mut response.response_headers_to_add;
            config
                .settings
                .answers
                .for_each_header(decision, |name, value| headers.push(header(name, value)));
            if let Some(body) = refusal_body(decision) {
                headers.push(header(&http::header::CONTENT_TYPE, b"application/json"));
                response.raw_body = body;
            }
        }
        if section.dynamic_metadata {
            let passed =
                response.statuses.iter().zip(limits).filter(|(status, _)| status.code == OK);
            let passed = passed.filter_map(|(_, limit)| limit.as_ref()?.configured());
            response.dynamic_metadata = Some(metadata::describe(call, passed));
        }
        response
    }

    /// Describes a limit that the descriptor is over, or else the one with the least remaining.
    fn status(&self, position: usize, limit: Option<&FileLimit<'_>>) -> DescriptorStatus {
        let at = self.decision.at;
        let statuses =
            self.decision.verdicts.iter().zip(&self.owners).filter_map(|(verdict, owner)| {
                match *owner {
                    Owner::File(owner) if owner == position => {
                        Some(file_status(verdict, limit?, at))
                    }
                    Owner::Descriptor(owner) if owner == position => rule_status(verdict, at),
                    Owner::All => rule_status(verdict, at),
                    _ => None,
                }
            });
        let most_telling = statuses.min_by_key(|status| {
            let wait = status.duration_until_reset.as_ref().map(|wait| wait.seconds);
            (status.code == OK, status.limit_remaining, std::cmp::Reverse(wait))
        });
        most_telling.unwrap_or_else(|| {
            let is_unlimited = limit.is_some_and(|limit| limit.rate().is_none());
            let limit_remaining = if is_unlimited { u32::MAX } else { 0 };
            DescriptorStatus { code: OK, limit_remaining, ..DescriptorStatus::default() }
        })
    }
}

fn file_status(verdict: &Verdict, limit: &FileLimit<'_>, at: Timestamp) -> DescriptorStatus {
    let configured = limit.configured();
    let is_over = matches!(verdict.ruling, Ruling::Over { .. })
        && !configured.is_some_and(|it| it.shadow_mode);
    let (Some(reading), Some(PerUnit { requests, unit })) = (&verdict.reading, limit.rate()) else {
        return DescriptorStatus { code: code(is_over), ..DescriptorStatus::default() };
    };
    // The end of the window, even for a count that is still at zero.
    let window = unit.window().as_secs();
    let seconds = window - at.as_secs() % window;
    let name = configured.map(|limit| limit.name.clone()).unwrap_or_default();
    DescriptorStatus {
        code: code(is_over),
        current_limit: Some(RateLimit { requests_per_unit: requests, unit: unit as i32, name }),
        limit_remaining: remaining(reading),
        duration_until_reset: Some(Duration { seconds }),
    }
}

fn rule_status(verdict: &Verdict, at: Timestamp) -> Option<DescriptorStatus> {
    let (is_over, retry_after) = match verdict.ruling {
        _ if verdict.shadow => return None,
        Ruling::Over { retry_after } => (true, retry_after),
        _ => (false, None),
    };
    let Some(reading) = &verdict.reading else {
        return is_over
            .then(|| DescriptorStatus { code: OVER_LIMIT, ..DescriptorStatus::default() });
    };
    // Envoy can state a limit only in its own units. Other limits are left to our headers.
    let current_limit = reading.window.and_then(Unit::from_window).and_then(|unit| {
        let requests_per_unit = reading.limit.try_into().ok()?;
        Some(RateLimit { requests_per_unit, unit: unit as i32, name: verdict.rule.name.clone() })
    });
    // Envoy makes its own `Retry-After` of this, and drops any fraction.
    let wait = retry_after.unwrap_or_else(|| reading.reset_at.saturating_since(at));
    let seconds = tidegate_core::secs_ceil(wait);
    Some(DescriptorStatus {
        code: code(is_over),
        current_limit,
        limit_remaining: remaining(reading),
        duration_until_reset: Some(Duration { seconds }),
    })
}

fn code(is_over: bool) -> i32 {
    if is_over { OVER_LIMIT } else { OK }
}

fn remaining(reading: &Reading) -> u32 {
    reading.remaining.try_into().unwrap_or(u32::MAX)
}

fn header(name: &HeaderName, value: &[u8]) -> HeaderValue {
    HeaderValue {
        key: name.as_str().to_owned(),
        value: String::from_utf8_lossy(value).into_owned(),
    }
}
