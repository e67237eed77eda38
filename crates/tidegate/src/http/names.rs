//! The names of the headers that Tidegate writes.

use http::HeaderName;

/// `X-RateLimit-Limit`: the limit of the rule that is nearest to it.
pub static LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
/// `X-RateLimit-Remaining`: the units left under that rule.
pub static REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
/// `X-RateLimit-Reset`: the Unix second at which its allowance is whole again.
pub static RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");

/// `X-RateLimit-Flagged`, to the application: the `flag` rules that a request is over.
pub static FLAGGED: HeaderName = HeaderName::from_static("x-ratelimit-flagged");
/// `X-RateLimit-Overage`, to the application: the rules whose `soft` or `elastic` margin it used.
pub static OVERAGE: HeaderName = HeaderName::from_static("x-ratelimit-overage");

pub(super) static RATELIMIT: HeaderName = HeaderName::from_static("ratelimit");
pub(super) static POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
pub(super) static IETF_LIMIT: HeaderName = HeaderName::from_static("ratelimit-limit");
pub(super) static IETF_REMAINING: HeaderName = HeaderName::from_static("ratelimit-remaining");
pub(super) static IETF_RESET: HeaderName = HeaderName::from_static("ratelimit-reset");
