//! The layer in real servers, over loopback.

#[expect(dead_code, reason = "the test brings its own `main`")]
#[path = "../../examples/axum.rs"]
mod example;

use std::convert::Infallible;
use std::net::Ipv4Addr;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tidegate::http::RateLimitLayer;
use tidegate_testkit::Client;
use tokio::net::TcpListener;
use tonic::Code;
use tonic::transport::server::{TcpConnectInfo, TcpIncoming};
use tonic::transport::{Endpoint, Server};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::ServiceBuilder;

use crate::limiter;

const ONE_EACH: &str = "rules: [{ name: api, key: ip, limit: 1/minute }]";

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[tokio::test]
async fn the_axum_example_stops_guesses_but_not_its_user() {
    let (listener, url) = listen().await;
    tokio::spawn(example::serve(listener));
    let hello = Client::new().get(&url).send().await;
    assert_eq!((hello.text(), hello.number("x-ratelimit-remaining")), ("hello\n", 19));

    let login = async |client: Client, password| {
        let call = client.post(format!("{url}/login"));
        let call = call.header("content-type", "application/x-www-form-urlencoded");
        call.body(format!("username=ann&password={password}")).send().await.status
    };
    for (password, status) in [("sesame", 204), ("a", 401), ("b", 401), ("c", 401), ("d", 429)] {
        assert_eq!(login(Client::new(), password).await, status);
    }
    assert_eq!(login(Client::new().source(Ipv4Addr::new(127, 0, 0, 2)), "sesame").await, 204);
}

#[tokio::test]
async fn hyper_counts_by_the_address_that_it_is_given() {
    let (listener, url) = listen().await;
    let layer = RateLimitLayer::new(limiter(ONE_EACH));
    tokio::spawn(async move {
        while let Ok((stream, peer)) = listener.accept().await {
            let service = ServiceBuilder::new()
                .map_request(move |mut request: Request<_>| {
                    request.extensions_mut().insert(peer);
                    request
                })
                .layer(layer.clone())
                .service_fn(|_| async {
                    Ok::<_, Infallible>(Response::new(Full::new(Bytes::new())))
                });
            let service = TowerToHyperService::new(service);
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    for (last_byte, status) in [(1, 200), (2, 200), (1, 429)] {
        let client = Client::new().source(Ipv4Addr::new(127, 0, 0, last_byte));
        assert_eq!(client.get(&url).send().await.status, status);
    }
}

#[tokio::test]
async fn a_tonic_client_gets_a_grpc_status() {
    let (listener, url) = listen().await;
    let layer = RateLimitLayer::new(limiter(ONE_EACH))
        .peer_from(|extensions| extensions.get::<TcpConnectInfo>()?.remote_addr());
    let (_reporter, health) = tonic_health::server::health_reporter();
    let server = Server::builder().layer(layer).add_service(health);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));

    let mut client = HealthClient::new(Endpoint::new(url).unwrap().connect().await.unwrap());
    let first = client.check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(first.metadata().get("x-ratelimit-remaining").unwrap(), "0");

    let refusal = client.check(HealthCheckRequest::default()).await.unwrap_err();
    assert_eq!(
        (refusal.code(), refusal.message()),
        (Code::ResourceExhausted, "rate_limit_exceeded: api")
    );
    assert_eq!(refusal.metadata().get("grpc-retry-pushback-ms").unwrap(), "60000");
}
