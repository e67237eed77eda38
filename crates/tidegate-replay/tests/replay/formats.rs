//! The same requests give the same result in every format.

use serde_json::json;
use tidegate_replay::Format;

use super::*;

/// [`TWO_A_MINUTE`], but only if the method, the path and the query are read too.
const BY_REQUEST: &str = "rules:
  - { name: items, match: { method: GET, path: /v1/items, query.page: '2' }, key: ip, limit: 2/minute, algorithm: fixed_window }";
const TARGET: &str = "/v1/items?page=2";

#[track_caller]
fn assert_reads(format: Format, log: String) {
    let report = run(BY_REQUEST, log);
    assert_is_the_traffic(&report, 0);
    assert_eq!(report.logs[0].format, Some(format));
}

fn with_port(client: &str) -> String {
    std::net::SocketAddr::new(client.parse().unwrap(), 50_123).to_string()
}

#[test]
fn common_and_combined() {
    assert_reads(Format::Combined, traffic(combined));
    assert_reads(Format::Combined, traffic(combined).replace(r#" "-" "curl/8.5.0""#, ""));
    assert_reads(
        Format::Combined,
        traffic(|at, client| format!("api.example:443 {}", combined(at, client))),
    );
}

#[test]
fn nginx_json() {
    let log = traffic(|at, client| {
        let time = time(at, "%d/%b/%Y:%T +0000");
        format!(
            r#"{{"time_local":"{time}","remote_addr":"{client}","request":"GET {TARGET} HTTP/1.1","http_user_agent":"a\x22b"}}"#
        )
    });
    assert_reads(Format::Json, log);
}

#[test]
fn caddy_json() {
    let log = traffic(|at, client| {
        let request = json!({"remote_ip": client, "method": "GET", "uri": TARGET, "headers": {"Accept": ["*/*"]}});
        json!({"level": "info", "ts": (START + at) as f64 + 0.5, "request": request, "duration": 0.25}).to_string()
    });
    assert_reads(Format::Caddy, log);
}

#[test]
fn traefik_json() {
    let log = traffic(|at, client| {
        json!({"ClientAddr": with_port(client), "RequestMethod": "GET", "RequestPath": TARGET, "StartUTC": iso(at), "time": iso(at + 30)})
            .to_string()
    });
    assert_reads(Format::Traefik, log);
}

#[test]
fn envoy_json() {
    let log = traffic(|at, client| {
        json!({"start_time": iso(at), "method": "GET", "path": TARGET, "downstream_remote_address": with_port(client), "user_agent": null})
            .to_string()
    });
    assert_reads(Format::Envoy, log);
}

#[test]
fn csv_with_any_separator() {
    for separator in [",", ";", "\t", "|"] {
        let rows =
            traffic(|at, client| [&time(at, "%F %T"), client, "GET", TARGET].join(separator));
        assert_reads(
            Format::Csv,
            ["Timestamp", "Client IP", "Method", "URL\n"].join(separator) + &rows,
        );
    }
}

#[test]
fn csv_with_the_date_apart_from_the_time() {
    let rows = traffic(|at, client| format!("{},{client}", time(at, "%d.%m.%Y,%T")));
    assert_is_the_traffic(&run(TWO_A_MINUTE, format!("date,time,c-ip\n{rows}")), 0);
}

#[test]
fn fields_under_other_names() {
    let log = traffic(|at, client| json!({"when": iso(at), "peer": {"who": client}}).to_string());
    assert_is_the_traffic(
        &run_with(TWO_A_MINUTE, log, &with_fields(&["time=when", "ip=peer.who"])),
        0,
    );
}

#[test]
fn a_mapping_that_does_nothing_is_refused() {
    let log = format!("time,ip\n{},192.0.2.1", iso(0));
    for (field, message) in
        [("ip=peer", "the log has no field `peer`"), ("usr=ip", "no rule reads `usr`")]
    {
        let error =
            try_replay(TWO_A_MINUTE, &[&log], &with_fields(&[field])).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_host_name_is_a_key_like_any_other() {
    let report = run(TWO_A_MINUTE, traffic(combined).replace("192.0.2.1", "crawler.example"));
    assert_eq!(most_refused(&report), [("crawler.example", 2)]);
}

#[test]
fn a_forwarded_address_counts_only_behind_a_trusted_proxy() {
    let log = traffic(|at, client| format!(r#"{} "{client}""#, combined(at, "10.0.0.1")));
    assert_is_the_traffic(&run(&format!("trusted_proxies: [10.0.0.0/8]\n{TWO_A_MINUTE}"), &log), 0);
    assert_eq!(most_refused(&run(TWO_A_MINUTE, &log)), [("10.0.0.1", 3)]);
}
