//! Where a shared store is, and how to reach it.
