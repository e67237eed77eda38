//! Descriptor matching, as envoyproxy/ratelimit does it.
