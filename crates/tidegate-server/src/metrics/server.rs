//! Listeners, upstreams and reloads.

use std::sync::atomic::Ordering::Relaxed;

use tidegate::config::serving::Role;
use tidegate_core::shed::Priority;

use super::Scrape;
use crate::serve::ServerStats;

pub(super) fn collect(stats: &ServerStats, scrape: &mut Scrape) {
    let version = [("version", env!("CARGO_PKG_VERSION"))];
    scrape.gauge("build_info", "Always 1.").add(&version, true);

    let listeners = Role::ALL.map(|role| (role.as_str(), stats.connections(role)));
    scrape
        .gauge("connections_open", "Connections open now.")
        .by("listener", listeners.map(|(name, connections)| (name, &connections.open)));
    scrape
        .counter("connections_accepted", "Connections accepted.")
        .by("listener", listeners.map(|(name, connections)| (name, &connections.accepted)));
    scrape
        .counter("connections_refused", "Connections closed as blocked, not allowed or over a cap.")
        .by("listener", listeners.map(|(name, connections)| (name, &connections.refused)));
    scrape.gauge("tasks", "Tasks alive on the workers.").set(stats.tasks());

    let upstreams = stats.upstreams.load();
    let each = || upstreams.iter().map(|upstream| (upstream.url.as_str(), upstream));
    scrape
        .gauge("upstream_up", "0 while an upstream sits out.")
        .by("upstream", each().map(|(url, upstream)| (url, upstream.is_up())));
    scrape
        .gauge("upstream_in_flight", "Requests that an upstream is working on.")
        .by("upstream", each().map(|(url, upstream)| (url, &upstream.in_flight)));
    scrape
        .counter("upstream_failures", "Failed connections, and broken, late or 502 to 504 answers.")
        .by("upstream", each().map(|(url, upstream)| (url, &upstream.failures)));
    scrape
        .counter("shed_requests", "Requests turned away from an overloaded upstream.")
        .by("priority", Priority::ALL.map(|priority| (priority.as_str(), stats.shed(priority))));

    scrape
        .counter("reloads", "Changes to the file.")
        .by("outcome", [("applied", &stats.reloads_applied), ("refused", &stats.reloads_refused)]);
    scrape
        .gauge("file_refused", "1 while the file on disk is one that was refused.")
        .set(stats.last_reload_failed.load(Relaxed));
    scrape
        .counter("access_log_dropped_lines", "Lines that the access log could not keep up with.")
        .set(&stats.access_log_lines_dropped);
}
