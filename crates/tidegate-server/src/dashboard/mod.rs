//! The dashboard and its playground.
