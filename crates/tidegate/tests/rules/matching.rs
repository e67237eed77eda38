//! No spelling of a request escapes a `match`, and none earns an `except`.

use tidegate::rules::{Attributes, View};

use crate::support::{Rules, get, post, request};

#[test]
fn a_path_matches_however_a_backend_might_read_it() {
    let rules = Rules::one("match: { path: /api/login }");
    for target in [
        "/api/login",
        "/api/login?q=1",
        "/api/login#top",
        "/api/login/",
        "//api///login",
        "/API/Login",
        "/api/%6cogin",
        "/api%2Flogin",
        "/api\\login",
        "/api/./login",
        "/static/../api/login",
        "/static/%2e%2e/api/login",
        "/static/..;/api/login",
        "/../../api/login",
        "/api;v=1/login;jsessionid=1",
        "http://example.com/api/login",
    ] {
        assert!(rules.covers(&get(target)), "{target}");
    }
    for target in ["/", "*", "/api", "/api/logins", "/api/login/more", "/x?/api/login"] {
        assert!(!rules.covers(&get(target)), "{target}");
    }
}

#[test]
fn path_patterns() {
    for (pattern, fits, misses) in [
        ("/v1/**", &["/v1", "/v1/", "/v1/a/b", "/v1/../other"][..], &["/v10", "/"][..]),
        ("/v1/*", &["/v1/a", "/v1/a/"], &["/v1", "/v1/a/b"]),
        ("/**/*.json", &["/a.json", "/a/b/c.JSON"], &["/a.json/b"]),
        ("/users/{id}/posts", &["/users/7/posts", "/users/a%2Fb/posts"], &["/users/posts"]),
        ("/café", &["/caf%C3%A9", "/café"], &["/cafe"]),
    ] {
        let rules = Rules::one(&format!("match: {{ path: '{pattern}' }}"));
        fits.iter().for_each(|path| assert!(rules.covers(&get(path)), "{pattern} {path}"));
        misses.iter().for_each(|path| assert!(!rules.covers(&get(path)), "{pattern} {path}"));
    }
}

#[test]
fn an_except_holds_only_if_the_raw_and_the_normalised_path_fit() {
    let rules = Rules::one("except: { path: [/health, /public/**] }");
    for spared in ["/health", "/health?full", "/public/a/b"] {
        assert!(!rules.covers(&get(spared)), "{spared}");
    }
    for counted in
        ["/public/../admin", "/public/%2e%2e/admin", "/admin/../health", "/HEALTH", "//health"]
    {
        assert!(rules.covers(&get(counted)), "{counted}");
    }
}

#[test]
fn get_covers_head_and_methods_have_no_case() {
    let rules = Rules::one("match: { method: [get, PUT] }");
    let covered = ["GET", "HEAD", "put", "POST"].map(|method| rules.covers(&request(method, "/")));
    assert_eq!(covered, [true, true, true, false]);
}

#[test]
fn a_host_matches_without_case_port_or_final_dot() {
    let rules = Rules::one("match: { host: '*.Example.com' }");
    let hosts = ["API.example.com", "api.example.com.:8443", "example.com", "a.example.com.evil"];
    assert_eq!(
        hosts.map(|host| rules.covers(&get("/").with("host", host))),
        [true, true, false, false]
    );
}

#[test]
fn all_fields_must_hold_in_any_of_the_maps() {
    let rules = Rules::one(
        "match: [{ method: POST, path: /a }, { ip: 10.0.0.0/8, header.X-Bot: { regex: '^v[0-9]+$' } }]",
    );
    assert!(rules.covers(&request("POST", "/a")));
    assert!(!rules.covers(&get("/a")));
    assert!(rules.covers(&get("/").at("10.1.2.3").with("x-bot", "v12")));
    assert!(!rules.covers(&get("/").at("10.1.2.3").with("x-bot", "v1b")));
    assert!(!rules.covers(&get("/").with("x-bot", "v12")));
}

#[test]
fn an_empty_value_is_a_missing_one() {
    let rules = Rules::one("match: { header.x-api-key: { present: false } }");
    assert!(rules.covers(&get("/")));
    assert!(rules.covers(&get("/").with("x-api-key", " ")));
    assert!(!rules.covers(&get("/").with("x-api-key", "k")));
}

#[test]
fn a_second_value_neither_escapes_a_match_nor_earns_an_except() {
    let twice = get("/?mode=cheap&mode=dear");
    assert!(Rules::one("match: { query.mode: dear }").covers(&twice));
    assert!(Rules::one("except: { query.mode: cheap }").covers(&twice));
}

#[test]
fn values_are_compared_as_they_were_typed() {
    let rules = Rules::one("match: { query.v: [1.10, 007, no] }");
    let covered =
        ["1.10", "007", "no", "1.1", "7", "false"].map(|v| rules.covers(&get(&format!("/?v={v}"))));
    assert_eq!(covered, [true, true, true, false, false, false]);
}

#[test]
fn a_header_grants_a_favour_only_through_a_trusted_proxy() {
    let rules = Rules::of(
        "trusted_headers: X-Plan\ntier_from: header.x-plan\n\
         rules: [{ name: r, limit: 1/m, except: { header.x-plan: staff } }]",
    );
    let claim = get("/").with("x-plan", "staff");
    assert!(rules.covers(&claim));
    assert_eq!(View::new(&claim, &rules.0, &()).tier(), None);
    let vouched = claim.trusted();
    assert!(!rules.covers(&vouched));
    assert_eq!(View::new(&vouched, &rules.0, &()).tier().as_deref(), Some("staff"));
}

#[test]
fn callers_supply_attributes_of_their_own() {
    let rules = Rules::one("match: { tenant: acme, path: /v1/**, query.full: 1 }");
    let asked = |tenant| Attributes::from_iter([("tenant", tenant), ("path", "/v1/a?full=1")]);
    assert!(rules.covers(&asked("acme")));
    assert!(!rules.covers(&asked("other")));
}

#[test]
fn the_body_is_read_only_for_a_rule_that_needs_it() {
    let rules = Rules::of(
        "rules:
          - { name: login, match: { path: /login }, key: body.user, limit: 1/m }
          - { name: upload, match: { path: /upload }, cost: { per_body_byte: 1 }, limit: 1/m }",
    );
    assert!(rules.0.needs_body(&get("/LOGIN/")));
    assert!(!rules.0.needs_body(&get("/other")));
    assert!(rules.0.needs_body(&get("/upload").with("transfer-encoding", "chunked")));
    assert!(!rules.0.needs_body(&get("/upload").with("content-length", "5")));
}

#[test]
fn a_cost_comes_from_the_request_within_its_minimum() {
    let rules = Rules::one("cost: { from: body.n, default: 50, min: 2, per_body_byte: 0.25 }");
    let cost = |body: &str| rules.apply(&post("application/json", body)).map(|found| found[0].cost);
    assert_eq!(cost(r#"{"n":100}"#), Ok(103));
    assert_eq!(cost(r#"{"n":"1.2"}"#), Ok(5));
    assert_eq!(cost("{}"), Ok(51));
    assert_eq!(cost("n=0"), Ok(2));
    assert!(cost(r#"{"n":1e300}"#).unwrap() > 1_000_000_000_000);
    for bad in [r#"{"n":-5}"#, r#"{"n":"lots"}"#, "n=NaN"] {
        assert_eq!(cost(bad).unwrap_err().code(), "invalid_cost", "{bad}");
    }
}
