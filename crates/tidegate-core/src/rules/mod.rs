//! Rules: which requests they cover, and whom they count.
//!
//! A [`RuleSet`] holds checked and indexed [`Rule`]s. A [`View`] reads one [`Request`] through it,
//! and gives the [`Client`] and the cost under each rule that matches.

mod allowance;
mod attribute;
mod cidrs;
mod claims;
mod client;
mod condition;
mod cost;
pub mod de;
mod describe;
mod index;
mod invalid;
mod key;
mod options;
mod parse;
mod request;
mod response;
mod rule;
#[cfg(feature = "schema")]
mod schema;
mod set;
mod units;
mod unreachable;
mod validate;
mod view;

pub use jiff::tz::TimeZone;

pub use self::allowance::Allowance;
pub use self::attribute::{Attribute, HeaderName, Source};
pub use self::cidrs::Cidrs;
pub use self::claims::Claims;
pub use self::client::Client;
pub use self::condition::Condition;
pub use self::cost::{Cost, CostFormula, Factor, parse_cost};
pub use self::invalid::Invalid;
pub use self::key::{Key, OnMissingKey};
pub use self::options::RuleOptions;
pub use self::parse::{ParseError, is_slip, nearest};
pub use self::request::{Attributes, Request, client_address, parse_address};
pub use self::response::{ChargeWhen, Settle, Statuses};
pub use self::rule::{Ban, OnStoreError, Rule, Scope, Tier};
pub use self::set::RuleSet;
pub use self::units::{Count, Percent, Period, Quota, Rate, Size, Span};
pub use self::validate::{RuleError, mistakes};
pub use self::view::{Explanation, Lookup, Match, View};

fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
