//! Decisions as HTTP responses, and the tower layers.
