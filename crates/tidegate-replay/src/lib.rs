//! Runs access logs through Tidegate rules.
