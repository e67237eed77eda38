//! A node's own account of what it did.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use tidegate_testkit::Client;

use crate::load::block_on;

pub(crate) struct Metrics(String);

impl Metrics {
    pub(crate) fn scrape(admin: SocketAddr) -> Result<Self> {
        let reply = block_on(Client::new().get(format!("http://{admin}/metrics")).send());
        ensure!(reply.status == 200, "/metrics answered {}", reply.status);
        Ok(Self(reply.text().to_owned()))
    }

    pub(crate) fn decisions(&self) -> Result<u64> {
        self.sum("tidegate_decisions_total")
    }

    pub(crate) fn fallback_decisions(&self) -> Result<u64> {
        self.sum("tidegate_fallback_decisions_total")
    }

    /// The total over all labels.
    pub(crate) fn sum(&self, name: &str) -> Result<u64> {
        let series = self.0.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        let values: Vec<f64> =
            series.filter_map(|line| line.rsplit(' ').next()?.parse().ok()).collect();
        ensure!(!values.is_empty(), "/metrics has no {name}");
        Ok(values.iter().sum::<f64>() as u64)
    }
}
