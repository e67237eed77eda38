//! The tower layer beside tower_governor, in this process.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::hint::black_box;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use axum::body::Body;
use axum::extract::ConnectInfo;
use http::{HeaderValue, Request, Response};
use tidegate::http::{RateLimitLayer, names};
use tidegate::rules::{Rate, Rule};
use tidegate::{Limiter, Settings};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_layer::Layer;
use tower_service::Service;

use super::{Bench, Row};
use crate::report::{Finding, Table, Target, number};

pub(super) const ROWS: &[Row] = &[Row { name: "layer", title: "Tower layer", run }];

const ADDRESSES: u32 = 10_000;

/// No address reaches it, and none recovers between two of its requests.
const PER_HOUR: u32 = 5_000;

/// Requests are made off the clock, in batches that stay in the cache as a fresh one would be.
const BATCH: usize = 32;
const BATCHES_PER_TURN: usize = 8_000;

fn run(bench: &Bench) -> Result<Vec<Finding>> {
    let mut config = GovernorConfigBuilder::default();
    config.period(Duration::from_secs(3600) / PER_HOUR).burst_size(PER_HOUR);
    let config = config.use_headers().finish().context("tower_governor refused its settings")?;
    let mut governor = GovernorLayer::<_, _, Body>::new(config).layer(Application::<0>);
    let rule = Rule::limit("api", Rate::per_hour(PER_HOUR)).with_key("ip".parse()?);
    let limiter = Limiter::new(Settings::with_rules([rule]))?;
    let mut tidegate = RateLimitLayer::new(limiter).layer(Application::<0>);

    let mut turns = [const { Vec::new() }; 4];
    for _ in 0..if bench.quick { 5 } else { 15 } {
        turns[0].push(turn(&mut Application::<0>, 0)?);
        turns[1].push(turn(&mut governor, 2)?);
        turns[2].push(turn(&mut tidegate, 3)?);
        turns[3].push(turn(&mut Application::<3>, 3)?);
    }
    let [bare, theirs, ours, floor] = turns.map(|mut nanos| {
        nanos.sort_by(f64::total_cmp);
        nanos[nanos.len() / 2]
    });
    let lines = [
        ("no layer", bare),
        ("tower_governor", theirs),
        ("Tidegate", ours),
        ("floor: three fixed headers", floor),
    ];
    let lines = lines.map(|(name, nanos)| [name.into(), number(nanos), number(nanos - bare)]);
    println!("{}", Table::new(["", "ns per request", "Added"], lines));
    Ok(vec![Finding {
        what: "against tower_governor".into(),
        figure: Some(theirs / ours),
        unit: "×",
        target: Target::AtLeast(1.5),
    }])
}

/// The nanoseconds that `service` takes for each request. It must allow each, and add `headers`.
#[inline(never)]
fn turn<S, B>(service: &mut S, headers: usize) -> Result<f64>
where
    S: Service<Request<Body>, Response = Response<B>>,
{
    let (cx, mut spent) = (&mut Context::from_waker(Waker::noop()), Duration::ZERO);
    for _ in 0..BATCHES_PER_TURN {
        let requests = (0..BATCH).map(|_| request()).collect::<Result<Vec<_>>>()?;
        let began = Instant::now();
        for request in requests {
            let is_ready = service.poll_ready(cx).is_ready();
            match black_box(&pin!(service.call(request)).poll(cx)) {
                Poll::Ready(Ok(it))
                    if is_ready && it.status() == 200 && it.headers().len() == headers => {}
                _ => bail!("a request was not allowed at once"),
            }
        }
        spent += began.elapsed();
    }
    Ok(spent.as_nanos() as f64 / (BATCH * BATCHES_PER_TURN) as f64)
}

fn request() -> Result<Request<Body>> {
    let address = Ipv4Addr::from_bits(0x0a00_0000 + fastrand::u32(..ADDRESSES));
    let request = Request::get("/").extension(ConnectInfo(SocketAddr::from((address, 4000))));
    Ok(request.header("host", "api.example.com").header("accept", "*/*").body(Body::empty())?)
}

/// Answers at once, with so many of the three headers.
#[derive(Clone)]
struct Application<const HEADERS: usize>;

impl<B, const HEADERS: usize> Service<Request<B>> for Application<HEADERS> {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Ready<Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<B>) -> Self::Future {
        let mut response = Response::new(Body::empty());
        for &name in &[&names::LIMIT, &names::REMAINING, &names::RESET][..HEADERS] {
            response.headers_mut().insert(name, const { HeaderValue::from_static("1") });
        }
        ready(Ok(response))
    }
}
