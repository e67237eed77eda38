//! TLS on both sides, and the PROXY protocol.

use std::fs;

use http::{Response, Version};
use tidegate_testkit::{Certificates, Client, Tidegate, Upstream, eventually, full};

use crate::support::{BINARY, GET, Raw, file, gateway, logged, status};

fn listen(proxy: &str) -> String {
    format!("listen: {{ check: off, admin: off, proxy: {{ address: '{{proxy}}', {proxy} }} }}")
}

#[tokio::test]
async fn clients_speak_either_version_over_tls_and_a_renewed_certificate_applies() {
    let (upstream, old, new) = (Upstream::ok(), Certificates::generate(), Certificates::generate());
    let node = Tidegate::builder(BINARY)
        .file("tls/cert.pem", format!("\u{feff}{}", fs::read_to_string(&old.cert).unwrap()))
        .file("tls/key.pem", fs::read(&old.key).unwrap())
        .start(&file(&upstream, &listen("tls: { cert: tls/cert.pem, key: tls/key.pem }")));
    let url = format!("https://{}/", node.proxy);
    let works =
        async |client: &Client| client.get(&url).try_send().await.is_ok_and(|it| it.status == 200);
    let connected = Client::new().trusting(&old).http2();
    assert!(works(&connected).await && works(&Client::new().trusting(&old)).await);
    assert_eq!(upstream.requests()[0].headers["x-forwarded-proto"], "https");
    assert_eq!(Raw::open(node.proxy).await.send(GET).await.status().await, None);

    fs::copy(&new.cert, node.directory().join("tls/cert.pem")).unwrap();
    logged(&node, "cannot use the certificate", 1).await;
    assert!(works(&Client::new().trusting(&old)).await, "half a renewal changes nothing");

    fs::copy(&new.key, node.directory().join("tls/key.pem")).unwrap();
    eventually("the new certificate", async || works(&Client::new().trusting(&new)).await).await;
    assert!(works(&connected).await, "an open connection stays open");
}

#[tokio::test]
async fn a_missing_certificate_stops_the_start_and_is_named() {
    let yaml = file(&Upstream::ok(), &listen("tls: { cert: absent.pem, key: absent.key }"));
    let mut node = Tidegate::builder(BINARY).spawn(&yaml);
    assert!(!node.process.wait().success());
    assert!(node.logs().contains("absent.pem"), "{}", node.logs());
}

#[tokio::test]
async fn an_upstreams_certificate_is_verified() {
    let (theirs, other) = (Certificates::generate(), Certificates::generate());
    let upstream = Upstream::start_tls(&theirs, |_| async { Response::new(full("ok")) });
    let (trusted, untrusted) = (theirs.ca.display(), other.ca.display());
    for (settings, expected) in [
        (format!("tls: {{ ca: {trusted} }}"), 200),
        (format!("tls: {{ ca: {trusted}, server_name: localhost }}, protocol: http2"), 200),
        (format!("tls: {{ ca: {trusted}, server_name: other.test }}"), 502),
        (format!("tls: {{ ca: {untrusted} }}"), 502),
    ] {
        let yaml = format!("upstream: {{ url: '{}', {settings} }}", upstream.url());
        assert_eq!(status(&Tidegate::start(BINARY, &yaml), "/").await, expected, "{settings}");
    }
    let seen = upstream.requests();
    assert_eq!(
        seen.iter().map(|it| it.version).collect::<Vec<_>>(),
        [Version::HTTP_11, Version::HTTP_2]
    );
    assert_eq!(seen[0].headers["host"], upstream.address().to_string());
}

#[tokio::test]
async fn a_proxy_header_names_the_client_and_only_a_trusted_peer_may_send_it() {
    let upstream = Upstream::ok();
    let more = "trusted_proxies: [127.0.0.1]
block: [198.51.100.0/24]
rules: [{ name: api, key: ip, limit: 1/hour }]";
    let node = gateway(&upstream, &format!("{more}\n{}", listen("proxy_protocol: true")));
    let text = |client| format!("PROXY TCP4 {client} 127.0.0.1 4000 80\r\n").into_bytes();
    let binary = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\x02\x01\x7f\0\0\x01\x0f\xa0\0\x50";
    for (peer, header, expected) in [
        (1, text("192.0.2.1"), Some(200)),
        (1, binary.to_vec(), Some(429)),
        (1, text("192.0.2.2"), Some(200)),
        (1, text("198.51.100.1"), None),
        (1, Vec::new(), None),
        (2, text("192.0.2.3"), None),
    ] {
        let mut client = Raw::open_from(peer, node.proxy).await;
        assert_eq!(client.send(&header).await.send(GET).await.status().await, expected);
    }
    assert_eq!(upstream.requests()[0].headers["x-forwarded-for"], "192.0.2.1");
}
