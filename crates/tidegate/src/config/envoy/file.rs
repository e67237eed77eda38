//! The YAML of envoyproxy/ratelimit.

use serde::Deserialize;
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

/// A map at any level of a file.
///
/// That service checks keys against one list for all levels, so a file in use may well have a known
/// key in the wrong place, where it does nothing. Such a file loads here too, with a warning.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map such as `key: user`")]
pub(super) struct Fields {
    pub domain: Option<String>,
    pub descriptors: Option<Vec<Spanned<Fields>>>,

    pub key: Option<String>,
    pub value: Option<String>,
    pub rate_limit: Option<Box<Spanned<Fields>>>,
    pub shadow_mode: Option<bool>,
    pub quota_mode: Option<bool>,
    pub share_threshold: Option<bool>,
    pub detailed_metric: Option<bool>,
    pub value_to_metric: Option<bool>,
    pub metadata: Option<Map<String, Value>>,

    pub unit: Option<Spanned<String>>,
    pub requests_per_unit: Option<u32>,
    pub unlimited: Option<bool>,
    pub name: Option<String>,
    pub replaces: Option<Vec<Spanned<Fields>>>,
}

/// Where in a file a map stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Level {
    Top,
    Descriptor,
    RateLimit,
    Replaces,
}

impl Level {
    pub(super) fn place(self) -> &'static str {
        match self {
            Self::Top => "at the top of the file",
            Self::Descriptor => "in a descriptor",
            Self::RateLimit => "in `rate_limit`",
            Self::Replaces => "in `replaces`",
        }
    }
}

impl Fields {
    /// The keys that mean nothing at `level`, each with the level where it belongs.
    pub(super) fn misplaced(&self, level: Level) -> impl Iterator<Item = (&'static str, Level)> {
        use Level::{Descriptor, RateLimit, Replaces, Top};
        let keys = [
            ("domain", self.domain.is_some(), Top),
            ("descriptors", self.descriptors.is_some() && level != Top, Descriptor),
            ("key", self.key.is_some(), Descriptor),
            ("value", self.value.is_some(), Descriptor),
            ("rate_limit", self.rate_limit.is_some(), Descriptor),
            ("shadow_mode", self.shadow_mode.is_some(), Descriptor),
            ("quota_mode", self.quota_mode.is_some(), Descriptor),
            ("share_threshold", self.share_threshold.is_some(), Descriptor),
            ("detailed_metric", self.detailed_metric.is_some(), Descriptor),
            ("value_to_metric", self.value_to_metric.is_some(), Descriptor),
            ("metadata", self.metadata.is_some(), Descriptor),
            ("unit", self.unit.is_some(), RateLimit),
            ("requests_per_unit", self.requests_per_unit.is_some(), RateLimit),
            ("unlimited", self.unlimited.is_some(), RateLimit),
            ("name", self.name.is_some() && level != Replaces, RateLimit),
            ("replaces", self.replaces.is_some(), RateLimit),
        ];
        let strays = keys.into_iter().filter(move |&(_, given, home)| given && home != level);
        strays.map(|(key, _, home)| (key, home))
    }
}
