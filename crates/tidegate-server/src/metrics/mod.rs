//! Prometheus metrics. They are read when scraped from counts that the node keeps anyway, and never
//! name a client.

mod limiter;
mod server;

use std::fmt;

use prometheus_client::collector::Collector;
pub(crate) use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::serve::Node;

/// The node's metrics in the text format.
pub(crate) fn render(node: &Node) -> Result<String, fmt::Error> {
    let mut scrape = Scrape::default();
    limiter::collect(&node.limiter, &mut scrape);
    server::collect(&node.stats, &mut scrape);
    let (mut registry, mut text) = (Registry::with_prefix("tidegate"), String::new());
    registry.register_collector(Box::new(scrape));
    prometheus_text::encode(&mut text, &registry).map(|()| text)
}

#[derive(Debug, Default)]
struct Scrape(Vec<Family>);

/// One metric, with a value for each set of labels.
#[derive(Debug)]
struct Family {
    name: &'static str,
    help: &'static str,
    kind: MetricType,
    series: Vec<(Vec<(&'static str, String)>, f64)>,
}

impl Scrape {
    /// The encoder adds `_total` to the name.
    fn counter(&mut self, name: &'static str, help: &'static str) -> &mut Family {
        self.0.push_mut(Family { name, help, kind: MetricType::Counter, series: Vec::new() })
    }

    fn gauge(&mut self, name: &'static str, help: &'static str) -> &mut Family {
        self.0.push_mut(Family { name, help, kind: MetricType::Gauge, series: Vec::new() })
    }
}

impl Family {
    fn add(&mut self, labels: &[(&'static str, &str)], value: impl Number) -> &mut Self {
        let labels = labels.iter().map(|(name, text)| (*name, (*text).to_owned())).collect();
        self.series.push((labels, value.to_f64()));
        self
    }

    fn set(&mut self, value: impl Number) {
        self.add(&[], value);
    }

    /// One series for each value of `label`.
    fn by<'a>(
        &mut self,
        label: &'static str,
        series: impl IntoIterator<Item = (&'a str, impl Number)>,
    ) {
        for (text, value) in series {
            self.add(&[(label, text)], value);
        }
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for Family { name, help, kind, series } in &self.0 {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for (labels, value) in series {
                let sample = family.encode_family(labels)?;
                match (kind, value.fract() == 0.0) {
                    (MetricType::Counter, true) => ConstCounter::new(*value as u64).encode(sample),
                    (MetricType::Counter, false) => ConstCounter::new(*value).encode(sample),
                    (_, true) => ConstGauge::new(*value as i64).encode(sample),
                    (_, false) => ConstGauge::new(*value).encode(sample),
                }?;
            }
        }
        Ok(())
    }
}

/// What a sample can be made of.
trait Number {
    fn to_f64(self) -> f64;
}

impl Number for u64 {
    fn to_f64(self) -> f64 {
        self as f64
    }
}

impl Number for usize {
    fn to_f64(self) -> f64 {
        self as f64
    }
}

impl Number for bool {
    fn to_f64(self) -> f64 {
        self.into()
    }
}

impl Number for std::time::Duration {
    fn to_f64(self) -> f64 {
        self.as_secs_f64()
    }
}

impl Number for &std::sync::atomic::AtomicU64 {
    fn to_f64(self) -> f64 {
        self.load(std::sync::atomic::Ordering::Relaxed).to_f64()
    }
}
