//! One client has one count however it spells its key, and two clients never share one.

use std::collections::HashSet;

use proptest::prelude::*;
use tidegate::rules::Attributes;
use tidegate::{Digester, Limiter, Settings};

use crate::support::{Rules, Sent, config, get, post, request};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// Each spelling is the client that is named outright as `value`.
#[track_caller]
fn assert_all_are(fields: &str, value: &str, spellings: impl IntoIterator<Item = Sent>) {
    let rules = Rules::one(fields);
    let named = rules.0.client_of(0, &[value], &Digester::stable(b"")).unwrap();
    for spelling in spellings {
        assert_eq!(rules.client(&spelling), named.id, "{spelling:?}");
    }
}

#[test]
fn a_bearer_token_is_the_same_however_the_scheme_is_spelt() {
    let lines = ["Bearer t0k", "bearer t0k", "BEARER \t t0k "];
    assert_all_are("key: bearer", "t0k", lines.map(|line| get("/").with("authorization", line)));
}

#[test]
fn queries_cookies_and_parameters_are_decoded() {
    let queries = ["/?k=a+b", "/?k=a%20b", "/?x=1&%6b=%61+b#frag", "/?k=a+b&k=a%20b"];
    assert_all_are("key: query.k", "a b", queries.map(get));
    let cookies = ["s=ab", "x=1; s=\"ab\"", "s=%61b;y"];
    assert_all_are("key: cookie.s", "ab", cookies.map(|line| get("/").with("cookie", line)));
    let paths = ["/users/Ab", "/USERS/%41b/posts", "//users/x/../Ab;v=2/"];
    assert_all_are("key: param.id, match: { path: '/users/{id}/**' }", "Ab", paths.map(get));
}

#[test]
fn a_body_field_is_found_in_every_encoding() {
    let multipart = "--b\r\nContent-Disposition: form-data; name=\"user\"\r\n\r\nsam\r\n--b--\r\n";
    assert_all_are(
        "key: body.user",
        "sam",
        [
            post(JSON, r#"{"pad":{"user":"x"},"user":"sam"}"#),
            post(JSON, "\u{feff} {\"\\u0075ser\":\"s\\u0061m\"} trailing"),
            post(JSON, r#"{"USER":"sam"}"#),
            post("text/plain", r#"{"user":"sam"}"#),
            post(FORM, "password=x&user=s%61m"),
            post("Multipart/Form-Data; boundary=\"b\"", multipart),
        ],
    );
    let numbers = [r#"{"a":{"id":7}}"#, r#"{"a":{"id":"7"}}"#, r#"{"a":{"id":0.7e1}}"#];
    assert_all_are("key: body.a.id", "7", numbers.map(|body| post(JSON, body)));
}

#[test]
fn a_body_that_hides_its_key_is_refused() {
    let rules = Rules::one("key: body.user");
    let utf16: Vec<u8> = r#"{"user":"sam"}"#.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(rules.status(&post(JSON, utf16)), 415);
    assert_eq!(rules.status(&post(JSON, "\x1f").with("content-encoding", "gzip")), 415);
    assert_eq!(rules.status(&post(JSON, "{}").with("content-encoding", "identity")), 200);
    let padded = |length: usize| post(FORM, format!("{}&user=sam", "x".repeat(length - 9)));
    assert_eq!([1024, 1025].map(|length| rules.status(&padded(length))), [200, 413]);
}

#[test]
fn case_matters_unless_it_is_ignored() {
    let names =
        ["Sam", "sAM", " sam\t", "\u{a0}ſam"].map(|name| post(FORM, format!("user={name}")));
    assert_all_are("key: body.user, ignore_case: true", "sam", names);
    let rules = Rules::one("key: header.x-api-key");
    let [lower, upper] = ["k", "K"].map(|key| rules.client(&get("/").with("x-api-key", key)));
    assert_ne!(lower, upper);
}

#[test]
fn a_key_sent_twice_with_different_values_is_refused() {
    for (key, twice) in [
        ("header.k", get("/").with("k", "a").with("k", "b")),
        ("header.k", get("/").with("k", "").with("k", "b")),
        ("query.k", get("/?k=a&K=b")),
        ("cookie.k", get("/").with("cookie", "k=a").with("cookie", "k=b")),
        ("bearer", get("/").with("authorization", "Bearer a").with("authorization", "bearer b")),
        ("body.k", post(JSON, r#"{"k":"a","k":"b"}"#)),
        ("body.k", post(FORM, r#"{"k":"a","x":"&k=b&"}"#)),
    ] {
        assert_eq!(Rules::one(&format!("key: {key}")).status(&twice), 400, "{twice:?}");
        let shadow = format!("rules: [{{ name: r, limit: 1/m, key: {key}, shadow: true }}]");
        let limiter = Limiter::new(Settings::with_rules(config(&shadow).settings.rules)).unwrap();
        assert!(limiter.check(&twice).now().unwrap().is_allowed(), "{twice:?}");
    }
    assert_all_are("key: header.k", "a", [get("/").with("k", "a").with("k", " a")]);
}

#[test]
fn a_missing_key_falls_back_to_the_address() {
    let rules = Rules::one("key: header.k");
    let here = rules.client(&get("/"));
    assert_eq!(rules.client(&get("/").with("k", "")), here);
    assert_ne!(rules.client(&get("/").at("192.0.2.2")), here);
    assert!(!rules.covers(&Attributes::new()));
    assert_eq!(rules.apply(&Attributes::new()).unwrap().len(), 1, "the skip is reported");

    assert!(!Rules::one("key: header.k, on_missing_key: skip").covers(&get("/")));
    assert_eq!(Rules::one("key: header.k, on_missing_key: deny").status(&get("/")), 400);
}

#[test]
fn a_rule_without_its_key_does_not_stop_the_next() {
    let rules = Rules::of(
        "rules:
          - { name: org, key: header.x-org, on_missing_key: skip, limit: 100/m }
          - { name: address, key: ip, limit: 1/m }",
    );
    let counted = rules.apply(&get("/")).unwrap().into_iter().map(|it| it.client.is_some());
    assert_eq!(counted.collect::<Vec<_>>(), [false, true]);
}

#[test]
fn each_rule_finds_the_client_that_it_would_find_alone() {
    let keys = [
        "key: header.k",
        "key: header.k",
        "key: header.k, ignore_case: true",
        "key: header.absent",
        "key: ip",
        "key: param.id, match: { path: '/{id}/*' }",
        "key: param.id, match: { path: '/*/{id}' }",
    ];
    let rules =
        keys.iter().enumerate().map(|(n, key)| format!("\n- {{ name: r{n}, limit: 1/m, {key} }}"));
    let request = get("/a/b").with("k", "K");
    let together = Rules::of(&format!("rules:{}", rules.collect::<String>())).apply(&request);
    let together: Vec<_> = together.unwrap().iter().map(|it| it.client.unwrap().id).collect();
    assert_eq!(together, keys.map(|key| Rules::one(key).client(&request)));
}

#[test]
fn a_preflight_skips_only_the_rules_whose_key_it_lacks() {
    let preflight = request("OPTIONS", "/").with("access-control-request-method", "PUT");
    assert!(!Rules::one("key: bearer, on_missing_key: deny").covers(&preflight));
    assert!(Rules::one("key: ip").covers(&preflight));
    assert!(Rules::one("key: bearer").covers(&request("OPTIONS", "/")));
    assert!(
        Rules::one("key: bearer").covers(&get("/").with("access-control-request-method", "PUT"))
    );
}

#[test]
fn no_value_lands_on_an_address_or_on_another_attribute() {
    let rules = Rules::one("key: { first_of: [header.a, header.b] }");
    let octets = "::ffff:192.0.2.1".parse::<std::net::Ipv6Addr>().unwrap().octets();
    let requests = [
        get("/"),
        get("/").with("a", "192.0.2.1"),
        get("/").with("b", "192.0.2.1"),
        get("/").with("a", octets),
    ];
    let clients: HashSet<_> = requests.iter().map(|request| rules.client(request)).collect();
    assert_eq!(clients.len(), requests.len());
    assert_eq!(rules.client(&requests[1].clone().with("b", "x")), rules.client(&requests[1]));
}

#[test]
fn counts_follow_the_name_the_algorithm_and_the_key() {
    let id = |rule| Rules::of(&format!("rules: [{{ {rule} }}]")).0.rules()[0].id();
    let before = id("name: a, key: ip, limit: 1/m");
    assert_eq!(before, id("name: a, key: ip, limit: 9/h, match: { path: /x }, shadow: true"));
    assert_ne!(before, id("name: b, key: ip, limit: 1/m"));
    assert_ne!(before, id("name: a, key: bearer, limit: 1/m"));
    assert_ne!(before, id("name: a, key: ip, limit: 1/m, algorithm: fixed_window"));
}

proptest! {
    #[test]
    fn different_tuples_never_share_a_count(text in "[a:,|\\x00\\x01]{3,12}", cuts: [prop::sample::Index; 2]) {
        let rules = Rules::one("key: [user, tenant]");
        let cuts = cuts.map(|cut| 1 + cut.index(text.len() - 1));
        let [one, other] = cuts.map(|cut| {
            rules.client(&Attributes::from_iter([("user", &text[..cut]), ("tenant", &text[cut..])]))
        });
        prop_assert_eq!(one == other, cuts[0] == cuts[1]);
    }
}
