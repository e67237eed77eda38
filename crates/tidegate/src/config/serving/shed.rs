//! `shed` and `priorities`.

use std::num::NonZero;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use tidegate_core::shed::{Capacity, Priority};

use super::limits::positive;
use crate::rules::{Condition, Percent};

/// What one upstream can take from this node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shed {
    /// The most requests in flight.
    pub capacity: NonZero<u32>,
    /// The average time to answer above which the upstream counts as overloaded.
    #[serde(default, deserialize_with = "latency")]
    #[schemars(with = "Option<String>")]
    pub latency: Option<Duration>,
    /// The share of the capacity kept for critical requests. Default: 20% if any are, else 0.
    #[serde(default, deserialize_with = "reserve")]
    #[schemars(with = "Option<String>")]
    pub reserve: Option<Percent>,
}

impl Shed {
    const DEFAULT_RESERVE: Percent = Percent::new(20);

    /// These settings in whole requests. A reserve is at least one.
    pub fn capacity(&self, priorities: &[PriorityRule]) -> Capacity {
        let any_critical = priorities.iter().any(|rule| rule.priority == Priority::Critical);
        let share = self.reserve.or(any_critical.then_some(Self::DEFAULT_RESERVE));
        let in_flight = self.capacity.get();
        let reserve = match share.filter(|share| !share.is_zero()) {
            Some(share) => u32::try_from(share.of(in_flight.into())).unwrap_or(in_flight).max(1),
            None => 0,
        };
        Capacity { in_flight, reserve, latency: self.latency }
    }
}

fn latency<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    positive(deserializer).map(Some)
}

fn reserve<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Percent>, D::Error> {
    match Percent::deserialize(deserializer)? {
        share if share < Percent::new(100) => Ok(Some(share)),
        _ => {
            Err(D::Error::custom("`reserve` must be under 100%, to leave room for other requests"))
        }
    }
}

/// Gives some requests a priority other than `normal`.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PriorityRule {
    /// Which requests.
    #[serde(rename = "match")]
    #[schemars(with = "serde_json::Value")]
    pub condition: Condition,
    /// `critical`, `normal` or `background`.
    #[schemars(with = "String", extend("enum" = Priority::ALL.map(Priority::as_str)))]
    pub priority: Priority,
}
