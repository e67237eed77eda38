//! The `RateLimit` fields of draft-ietf-httpapi-ratelimit-headers.

use std::fmt::Write;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::headers::Figures;
use super::names;
use crate::rules::Allowance;
use crate::settings::answers::IetfHeaders;
use crate::{Decision, Reading, Ruling, Verdict};

static DRAFT_6_NAMES: [&HeaderName; 3] =
    [&names::IETF_LIMIT, &names::IETF_REMAINING, &names::IETF_RESET];

#[derive(Debug)]
pub(super) struct Fields {
    policy: String,
    state: State,
}

#[derive(Debug)]
enum State {
    Separate(Figures),
    List(String),
}

impl Fields {
    #[inline]
    pub(super) fn of(decision: &Decision, dialect: IetfHeaders) -> Option<Self> {
        match dialect {
            IetfHeaders::Off => None,
            IetfHeaders::Draft6 => Self::separate(decision),
            IetfHeaders::Draft10 => Self::list(decision, ['r', 't']),
            IetfHeaders::Draft12 => Self::list(decision, ['a', 'w']),
        }
    }

    fn separate(decision: &Decision) -> Option<Self> {
        let verdict = decision.headline()?;
        let reading @ &Reading { limit, remaining, .. } = verdict.reading.as_ref()?;
        let policy = match reading.window {
            Some(window) => format!("{limit};w={}", whole_seconds(window)),
            None => limit.to_string(),
        };
        let reset = seconds_left(decision, verdict, reading);
        Some(Self { policy, state: State::Separate(Figures { limit, remaining, reset }) })
    }

    fn list(decision: &Decision, [units, time]: [char; 2]) -> Option<Self> {
        decision.headline()?;
        let (mut policy, mut state) = (String::new(), String::new());
        for verdict in decision.verdicts.iter().filter(|verdict| !verdict.shadow) {
            let Some(reading) = &verdict.reading else { continue };
            for list in [&mut policy, &mut state] {
                push_name(list, &verdict.rule.name);
            }
            _ = write!(policy, ";q={}", reading.limit);
            _ = write!(state, ";{units}={}", reading.remaining);
            if let Allowance::Concurrent(_) = verdict.rule.allowance {
                policy.push_str(r#";qu="concurrent-requests""#);
                continue;
            }
            if let Some(window) = reading.window {
                _ = write!(policy, ";w={}", whole_seconds(window));
            }
            _ = write!(state, ";{time}={}", seconds_left(decision, verdict, reading));
        }
        (!policy.is_empty()).then_some(Self { policy, state: State::List(state) })
    }

    pub(super) fn for_each(&self, mut write: impl FnMut(&HeaderName, &[u8])) {
        write(&names::POLICY, self.policy.as_bytes());
        match &self.state {
            State::Separate(figures) => figures
                .named(DRAFT_6_NAMES)
                .for_each(|(name, n)| write(name, itoa::Buffer::new().format(n).as_bytes())),
            State::List(list) => write(&names::RATELIMIT, list.as_bytes()),
        }
    }

    /// Lists are appended, so that the application's own policies stay.
    pub(super) fn write(self, headers: &mut HeaderMap) {
        let line =
            |name: &HeaderName, list| Some((name.clone(), HeaderValue::try_from(list).ok()?));
        let state = match self.state {
            State::Separate(figures) => {
                figures.write(DRAFT_6_NAMES, headers);
                None
            }
            State::List(list) => line(&names::RATELIMIT, list),
        };
        for (name, list) in line(&names::POLICY, self.policy).into_iter().chain(state) {
            headers.append(name, list);
        }
    }
}

/// Starts a list member with a Structured Field string, which holds only printable ASCII.
fn push_name(list: &mut String, name: &str) {
    list.push_str(if list.is_empty() { "\"" } else { ", \"" });
    list.extend(super::marks::printable(name));
    list.push('"');
}

/// A refusing rule names the time of the retry, which must not come before this.
fn seconds_left(decision: &Decision, verdict: &Verdict, reading: &Reading) -> u64 {
    whole_seconds(match verdict.ruling {
        Ruling::Over { retry_after: Some(wait) } => wait,
        _ => reading.reset_at.saturating_since(decision.at),
    })
}

fn whole_seconds(duration: Duration) -> u64 {
    tidegate_core::secs_ceil(duration).max(1)
}
