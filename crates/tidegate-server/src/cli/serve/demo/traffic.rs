//! Sample clients, so that the dashboard has something to show.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http::header::HOST;
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tidegate::control::{ClientRecord, NewRecord};
use tidegate::rules::Attribute;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

use crate::serve::Node;

const KEY: &str = "header.x-api-key";

/// A client whose rate swings between `calm` and `peak` requests a second, once in `period` seconds.
struct Sample {
    name: &'static str,
    path: &'static str,
    tier: Option<&'static str>,
    calm: f64,
    peak: f64,
    period: f64,
}

#[rustfmt::skip]
static SAMPLES: [Sample; 6] = [
    Sample { name: "steady",  path: "/v1/orders",   tier: None,        calm: 2.0, peak: 2.5,  period: 13.0 },
    Sample { name: "mobile",  path: "/v1/profile",  tier: None,        calm: 0.5, peak: 5.0,  period: 29.0 },
    Sample { name: "partner", path: "/v1/orders",   tier: Some("pro"), calm: 6.0, peak: 12.0, period: 47.0 },
    Sample { name: "scraper", path: "/v1/products", tier: None,        calm: 2.0, peak: 30.0, period: 40.0 },
    Sample { name: "search",  path: "/v1/search",   tier: None,        calm: 0.5, peak: 4.0,  period: 23.0 },
    Sample { name: "cron",    path: "/v1/reports",  tier: None,        calm: 0.3, peak: 1.0,  period: 60.0 },
];

/// Labels each sample client, and has it call the gateway until the node drains.
pub(super) async fn start(node: &Arc<Node>, gateway: SocketAddr) -> anyhow::Result<()> {
    let records = SAMPLES.iter().map(|sample| sample.record(node));
    node.limiter.control().put_records(records.collect::<anyhow::Result<_>>()?).await?;
    for (number, sample) in (1..).zip(&SAMPLES) {
        let node = node.clone();
        tokio::spawn(async move {
            if let Err(error) = sample.call(&node, gateway, number).await
                && !node.drain.is_started()
            {
                tracing::warn!("the sample client `{}` stopped: {error:#}", sample.name);
            }
        });
    }
    Ok(())
}

impl Sample {
    fn key(&self) -> String {
        format!("sample-{}", self.name)
    }

    fn record(&self, node: &Node) -> anyhow::Result<NewRecord> {
        let attribute: Attribute = KEY.parse()?;
        let client = node.limiter.rules().client_id(
            &attribute,
            self.key().as_bytes(),
            node.limiter.digester(),
        );
        let label = Some(format!("sample: {}", self.name).into());
        let record = ClientRecord { label, tier: self.tier.map(Box::from), ..Default::default() };
        Ok(NewRecord { attribute, client, record, lasts: None })
    }

    async fn call(&self, node: &Node, gateway: SocketAddr, number: u8) -> anyhow::Result<()> {
        let socket = TcpStream::connect(gateway).await?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        let started = Instant::now();
        while !node.drain.is_started() {
            let request = Request::get(self.path)
                .header(HOST, gateway.to_string())
                .header("x-api-key", self.key())
                // From the range that is set aside for examples.
                .header("x-forwarded-for", format!("203.0.113.{number}"));
            sender.ready().await?;
            sender.send_request(request.body(Empty::<Bytes>::new())?).await?.collect().await?;
            sleep(self.pause_at(started.elapsed())).await;
        }
        Ok(())
    }

    fn pause_at(&self, elapsed: Duration) -> Duration {
        let swell = (std::f64::consts::PI * elapsed.as_secs_f64() / self.period).cos().powi(4);
        Duration::from_secs_f64(1.0 / (self.calm + (self.peak - self.calm) * swell))
    }
}
