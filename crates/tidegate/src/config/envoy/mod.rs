//! Files in the format of envoyproxy/ratelimit.
