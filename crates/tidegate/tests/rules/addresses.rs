//! Whose address a request has.

use tidegate::rules::{View, client_address};

use crate::support::{Rules, config, get};

fn client(settings: &str, peer: &str, lines: &[&str]) -> String {
    let options = config(settings).settings.options;
    let lines = lines.iter().map(|line| line.as_bytes());
    client_address(peer.parse().unwrap(), lines, &options).0.to_string()
}

#[test]
fn a_forwarded_address_counts_only_from_a_trusted_proxy() {
    assert_eq!(client("rules: []", "10.0.0.1", &["192.0.2.7"]), "10.0.0.1");
    assert_eq!(client("trusted_proxies: private", "203.0.113.1", &["192.0.2.7"]), "203.0.113.1");
    assert_eq!(
        client("trusted_proxies: loopback", "::ffff:127.0.0.1", &["192.0.2.7"]),
        "192.0.2.7"
    );
}

#[test]
fn it_is_read_from_the_right_and_without_its_port() {
    for (lines, expected) in [
        (&["198.51.100.9, 192.0.2.7, 10.0.0.2"][..], "192.0.2.7"),
        (&["198.51.100.9", "192.0.2.7,", "10.0.0.2"], "192.0.2.7"),
        (&["10.0.0.9, 192.0.2.7"], "192.0.2.7"),
        (&["192.0.2.7:4001"], "192.0.2.7"),
        (&["[2001:db8::1]:4001"], "2001:db8::1"),
        (&["::ffff:192.0.2.7"], "192.0.2.7"),
        (&["198.51.100.9, unknown, 10.0.0.2"], "10.0.0.2"),
        (&["10.0.0.3, 10.0.0.2"], "10.0.0.3"),
        (&[], "10.0.0.1"),
    ] {
        assert_eq!(
            client("trusted_proxies: [10.0.0.0/8]", "10.0.0.1", lines),
            expected,
            "{lines:?}"
        );
    }
}

#[test]
fn the_standard_forwarded_header_can_be_used_instead() {
    let settings = "trusted_proxies: private\nforwarded_header: Forwarded";
    let line = r#"for=198.51.100.9, proto=https;For="[2001:db8::1]:4001", for=10.0.0.2"#;
    assert_eq!(client(settings, "10.0.0.1", &[line]), "2001:db8::1");
}

#[test]
fn ipv6_is_counted_by_network_and_mapped_ipv4_as_ipv4() {
    let same = |rules: &Rules, a, b| rules.client(&get("/").at(a)) == rules.client(&get("/").at(b));
    let rules = Rules::one("key: ip");
    assert!(same(&rules, "2001:db8:0:1::1", "2001:db8:0:1:ffff::2"));
    assert!(!same(&rules, "2001:db8:0:1::1", "2001:db8:0:2::1"));
    assert!(same(&rules, "::ffff:192.0.2.7", "192.0.2.7"));
    assert!(!same(&rules, "::ffff:192.0.2.7", "::ffff:192.0.2.8"));

    let wider = Rules::of("ipv6_prefix: 48\nrules: [{ name: r, key: ip, limit: 1/m }]");
    assert!(same(&wider, "2001:db8:0:1::1", "2001:db8:0:2::1"));
}

#[test]
fn block_and_exempt_take_networks() {
    let rules = Rules::of(
        "block: [203.0.113.0/24, '2001:db8::/32']\nexempt: 198.51.100.7\n\
         rules: [{ name: r, limit: 1/m }]",
    );
    let is_blocked = |ip| View::new(&get("/").at(ip), &rules.0, &()).is_blocked();
    assert_eq!(
        ["203.0.113.255", "::ffff:203.0.113.1", "2001:db8::1", "203.0.114.0"].map(is_blocked),
        [true, true, true, false]
    );
    assert!(!rules.covers(&get("/").at("198.51.100.7")));
    assert!(rules.covers(&get("/").at("198.51.100.8")));
}
