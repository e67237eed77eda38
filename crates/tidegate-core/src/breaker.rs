//! The circuit breaker in front of each store shard.
