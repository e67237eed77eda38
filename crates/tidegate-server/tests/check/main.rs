//! The `check` listener, and the gateways and callers that use it.

mod callers;
mod decision_api;
mod envoy_files;
mod envoy_rules;
mod forward_auth;
mod fronts;
mod gateways;
mod grpc;
mod listener;
mod same_decisions;
mod support;
