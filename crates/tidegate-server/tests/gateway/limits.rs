//! Clients that are slow, idle, too many or send too much. Each is turned away, and others are still served.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use http::{Request, Response};
use tempfile::TempDir;
use tidegate_testkit::{Client, Process, Upstream, eventually, free_address, full};
use tokio::net::TcpStream;

use crate::frames::{END_HEADERS, END_STREAM, HEADERS, POST, RST_STREAM, frame};
use crate::support::{BINARY, GET, Raw, gateway, holding, logged, peak_memory, status};

#[tokio::test]
async fn a_head_must_arrive_in_time_however_it_trickles() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "timeouts: { header: 500ms }");
    for address in [node.proxy, node.check, node.admin] {
        assert_eq!(Raw::open(address).await.until_closed().await, "");
    }
    for (address, earlier, its_end) in [
        (node.proxy, "", ""),
        (node.proxy, GET, "\r\n\r\nok"),
        (node.check, "", ""),
        (node.check, "GET /healthcheck HTTP/1.1\r\nhost: api\r\n\r\n", "\r\n\r\nOK"),
        (node.admin, "", ""),
        (node.admin, "HEAD /healthz HTTP/1.1\r\nhost: api\r\n\r\n", "\r\n\r\n"),
    ] {
        let mut client = Raw::open(address).await;
        client.send(earlier).await.until(its_end).await;
        client.send("GET / HTTP/1.1\r\nhost: api\r\nx-slow: ").await;
        eventually("the close", async || {
            client.0.try_write(b"x").is_err_and(|it| it.kind() != std::io::ErrorKind::WouldBlock)
        })
        .await;
    }
    assert_eq!(upstream.hits(), 1);
}

#[tokio::test]
async fn a_body_that_stalls_gets_408_and_a_slow_upstream_is_not_the_clients_fault() {
    let (slow, permits) = holding();
    let reading = Upstream::ok();
    let route = format!("routes: [{{ match: {{ path: /held }}, upstream: '{}' }}]", slow.url());
    let timeouts = "timeouts: { client: 300ms, header: 500ms, idle: 500ms }";
    let node = gateway(&reading, &format!("{timeouts}\n{route}"));
    let waiting = tokio::spawn(Client::new().post(node.proxy_url("/held")).body("x").send());
    for _ in 0..3 {
        let request = "POST / HTTP/1.1\r\nhost: api\r\ncontent-length: 10\r\n\r\nhalf";
        assert_eq!(Raw::open(node.proxy).await.send(request).await.status().await, Some(408));
    }
    permits.add_permits(1);
    assert_eq!(waiting.await.unwrap().status, 200);
}

#[tokio::test]
async fn idle_connections_are_closed() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "timeouts: { idle: 300ms, header: 1h }");
    let answers = Raw::open(node.proxy).await.send(GET).await.until_closed().await;
    assert!(answers.ends_with("ok"), "{answers}");

    let socket = TcpStream::connect(node.proxy).await.unwrap();
    let (mut sender, connection) = h2::client::handshake(socket).await.unwrap();
    let connection = tokio::spawn(connection);
    let request = Request::get(node.proxy_url("/")).body(()).unwrap();
    assert_eq!(sender.send_request(request, true).unwrap().0.await.unwrap().status(), 200);
    eventually("the close", async || connection.is_finished()).await;
}

#[tokio::test]
async fn an_address_is_held_to_its_cap_and_a_blocked_one_gets_no_connection() {
    let upstream = Upstream::ok();
    let more = "connections: { per_address: 2 }\nblock: [127.0.0.9]\nexempt: [127.0.0.8]";
    let node = gateway(&upstream, more);
    let mut open = Vec::new();
    for (host, is_served) in
        [(2, true), (2, true), (2, false), (3, true), (9, false), (8, true), (8, true), (8, true)]
    {
        let mut client = Raw::open_from(host, node.proxy).await;
        assert_eq!(client.send(GET).await.status().await, is_served.then_some(200), "{host}");
        open.push(client);
    }
    open.clear();
    eventually("room again", async || {
        Raw::open_from(2, node.proxy).await.send(GET).await.status().await == Some(200)
    })
    .await;
}

#[tokio::test]
async fn http2_streams_are_capped_and_a_flood_of_resets_leaves_nothing_behind() {
    let (upstream, _permits) = holding();
    let node = gateway(&upstream, "rules: [{ name: slots, key: ip, concurrent: 5 }]");
    assert_eq!(status(&node, "/").await, 200);
    let before = peak_memory(&node);
    let socket = TcpStream::connect(node.proxy).await.unwrap();
    let (mut sender, connection) = h2::client::handshake(socket).await.unwrap();
    let connection = tokio::spawn(connection);
    eventually("the settings", async || sender.current_max_send_streams() == 200).await;
    for round in 0..5000 {
        let Ok(ready) = sender.ready().await else { break };
        sender = ready;
        let request = Request::get(node.proxy_url("/held")).body(()).unwrap();
        let Ok((_, mut stream)) = sender.send_request(request, true) else { break };
        tokio::task::yield_now().await;
        stream.send_reset(h2::Reason::CANCEL);
        if round % 500 == 0 {
            let other = Client::new().source([127, 0, 0, 2]);
            assert_eq!(other.get(node.proxy_url("/")).send().await.status, 200);
        }
    }
    connection.abort();
    eventually("the slots to come back", async || {
        let reply = Client::new().get(node.proxy_url("/")).send().await;
        reply.status == 200 && reply.number("x-ratelimit-remaining") == 4
    })
    .await;
    assert!(peak_memory(&node) - before < 32);
}

#[tokio::test]
async fn too_many_resets_at_once_close_that_connection_alone() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "");
    let resets = |count: u32| -> Vec<u8> {
        let begin = |stream| frame(HEADERS, END_HEADERS | END_STREAM, stream, POST);
        let cancel = |stream| frame(RST_STREAM, 0, stream, &[0, 0, 0, 8]);
        (0..count).flat_map(|it| [begin(it * 2 + 1), cancel(it * 2 + 1)].concat()).collect()
    };
    for (address, most) in [(node.proxy, 20), (node.check, 256), (node.admin, 20)] {
        let mut within = Raw::open_http2(address).await;
        assert!(within.send(resets(most)).await.answers_ping().await);
        let mut past = Raw::open_http2(address).await;
        let farewell = past.send(resets(most + 1)).await.until_closed().await;
        assert!(farewell.ends_with("too_many_resets"), "{farewell:?}");
        assert!(within.answers_ping().await);
    }
    assert_eq!(status(&node, "/").await, 200);
}

#[tokio::test]
async fn huge_headers_get_431_on_every_listener_in_both_versions() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "");
    for url in [node.proxy_url("/"), node.check_url("/healthcheck"), node.admin_url("/healthz")] {
        for client in [Client::new(), Client::new().http2()] {
            for (length, expected) in [(35_000, 431), (30_000, 200)] {
                let value = "x".repeat(length);
                let call = client.get(&url).header("a", &value).header("b", &value);
                assert_eq!(call.send().await.status, expected, "{url}");
            }
        }
    }
    assert_eq!(upstream.hits(), 2);
}

#[tokio::test]
async fn deep_json_is_refused_in_a_call_and_hides_no_field_from_a_rule() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "rules: [{ name: login, key: body.user, limit: 1/30d }]");
    let client = Client::new();
    for (open, close) in [("[", "]"), (r#"{"a":"#, "}")] {
        let deep = format!("{}1{}", open.repeat(100_000), close.repeat(100_000));
        for (call, field) in [
            (client.post(node.check_url("/json")), "hitsAddend"),
            (client.post(node.admin_url("/v1/bans")), "value"),
            (client.post(node.admin_url("/v1/clients")), "limits"),
        ] {
            let reply = call.json(format!(r#"{{"{field}":{deep}}}"#)).send().await;
            assert_eq!(reply.status, 400, "{reply:?}");
        }
        let post = async |body| client.post(node.proxy_url("/")).json(body).send().await.status;
        assert_eq!(post(format!(r#"{{"user":"{close}"}}"#)).await, 200);
        assert_eq!(post(format!(r#"{{"a":{deep},"user":"{close}"}}"#)).await, 429);
        assert_eq!(post(format!(r#"{{"user":{deep},"user":"{close}"}}"#)).await, 429);
    }
}

#[tokio::test]
async fn connections_past_the_cap_are_refused_and_health_is_still_reported() {
    let upstream = Upstream::ok();
    let node = gateway(&upstream, "connections: { max: 4, per_address: 100 }");
    let mut open = Vec::new();
    eventually("four connections", async || {
        let mut client = Raw::open(node.proxy).await;
        open.extend(client.send(GET).await.status().await.map(|_| client));
        open.len() == 4
    })
    .await;
    assert_eq!(Raw::open(node.proxy).await.send(GET).await.status().await, None);
    logged(&node, "`connections.max`", 1).await;
    assert_eq!(Client::new().get(node.admin_url("/healthz")).send().await.status, 200);
    assert_eq!(open[0].send(GET).await.status().await, Some(200));
}

fn with_few_descriptors(yaml: &str) -> (Process, SocketAddr, TempDir) {
    let (folder, address) = (tempfile::tempdir().unwrap(), free_address());
    let listen = format!("listen: {{ proxy: '{address}', check: off, admin: off }}");
    std::fs::write(folder.path().join("t.yaml"), format!("{yaml}\nworkers: 1\n{listen}")).unwrap();
    let script = r#"ulimit -n 100 && exec "$0" serve --config t.yaml"#;
    let mut node =
        Process::spawn(Command::new("sh").args(["-c", script, BINARY]).current_dir(&folder));
    node.wait_for_port(address);
    (node, address, folder)
}

/// By default the caps keep descriptors from running out. With a higher cap they do run out.
#[tokio::test]
async fn few_descriptors_stop_neither_open_connections_nor_recovery() {
    let upstream = Upstream::ok();
    for (cap, warning) in [("", "`connections.max`"), ("max: 1000", "cannot accept")] {
        let yaml = format!(
            "upstream: {}\ntimeouts: {{ pool: 1h }}\nconnections: {{ per_address: 1000, {cap} }}",
            upstream.url()
        );
        let (node, address, _folder) = with_few_descriptors(&yaml);
        let mut early = Raw::open(address).await;
        assert_eq!(early.send(GET).await.status().await, Some(200));
        let mut flood = Vec::new();
        for _ in 0..150 {
            flood.push(Raw::open_from(2, address).await);
        }
        eventually(warning, async || node.logs().contains(warning)).await;
        assert_eq!(early.send(GET).await.status().await, Some(200));
        tokio::time::sleep(Duration::from_millis(200)).await;
        assert!(node.logs().lines().count() < 10, "{}", node.logs());

        flood.clear();
        eventually("recovery", async || {
            Raw::open(address).await.send(GET).await.status().await == Some(200)
        })
        .await;
    }
}

#[tokio::test]
async fn a_lack_of_descriptors_is_a_503_and_not_the_upstreams_fault() {
    // So that each request needs a new connection.
    let upstream = Upstream::start(|_| async {
        Response::builder().header("connection", "close").body(full("")).unwrap()
    });
    for host in ["127.0.0.1", "localhost"] {
        let (node, address, _folder) = with_few_descriptors(&format!(
            "upstream: http://{host}:{}\nconnections: {{ max: 1000, per_address: 1000 }}",
            upstream.address().port()
        ));
        let mut early = Raw::open(address).await;
        let mut flood = Vec::new();
        for _ in 0..150 {
            flood.push(Raw::open_from(2, address).await);
        }
        eventually("a 503", async || early.send(GET).await.status().await == Some(503)).await;
        assert!(!node.logs().contains("failing"), "{}", node.logs());
    }
}
