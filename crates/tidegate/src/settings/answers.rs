//! How decisions are worded to clients.
