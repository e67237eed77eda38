//! The decision API and forward auth.
