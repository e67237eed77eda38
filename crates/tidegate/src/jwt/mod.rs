//! Verifies bearer tokens, so that rules can use their claims.
