//! Load shedding by priority.
