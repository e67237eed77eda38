//! Redis servers: one alone, a cluster, and a primary watched by Sentinel.
