//! A wrong file is refused with the place and the likely fix.

use tidegate::config::Config;

use crate::support::parse;

#[track_caller]
fn refusal(yaml: &str) -> String {
    parse(yaml).expect_err(yaml).to_string()
}

#[test]
fn reports_each_mistake_with_its_place_and_an_excerpt() {
    let yaml = "\
upsteam: http://127.0.0.1:3000
rules:
  - name: é
    key: haeder.x-api-key
    limt: 100/minute
  - { name: é, limit: 5/1M }
";
    let expected = "\
conf/test.yaml:1:1: unknown key `upsteam`; did you mean `upstream`?
    1 | upsteam: http://127.0.0.1:3000
      | ^
conf/test.yaml:4:10: unknown attribute `haeder.x-api-key`; did you mean `header.x-api-key`?
    4 |     key: haeder.x-api-key
      |          ^
conf/test.yaml:5:5: unknown key `limt`; did you mean `limit`?
    5 |     limt: 100/minute
      |     ^
conf/test.yaml:6:23: `M` could mean minutes or months; write `min` for minutes, or `month` in a `quota`
    6 |   - { name: é, limit: 5/1M }
      |                       ^";
    assert_eq!(refusal(yaml), expected);
    assert_eq!(refusal(&format!("\u{feff}{}", yaml.replace('\n', "\r\n"))), expected);
}

#[test]
fn refuses_a_rule_that_cannot_work() {
    for (line, reason) in [
        ("algorithm: token_buckt", "did you mean `token_bucket`"),
        ("quota: 5/day", "only one of"),
        ("key:", "`key` has no value"),
        ("key: metod", "did you mean `method`"),
        ("key: ｉｐ", "not an attribute"),
        ("key:\u{a0}ip", "no-break space"),
        ("match: { path: /users/{id} }", "brackets of its own in quotes"),
        ("key: param.id", "needs `{id}`"),
        ("key: { firstof: [ip] }", "did you mean `first_of`"),
        ("match: { path: v1 }", "starts with `/`"),
        ("match: { path: '/users/:id' }", "as `{id}`"),
        ("match: { path: { regex: '(' } }", "not a regular expression"),
        ("match: { ip: 10.0.0.0/33 }", "not an address"),
        ("match: /v1/**", "a map of attributes"),
        ("except: { header.x-internal: yes }", "add `x-internal` to `trusted_headers`"),
        ("except: {}", "every request"),
        ("ban: { after: 5/m, for: 1h }", "lock everybody out"),
        ("ban: { after: 5/m }", "`for` is missing"),
        ("tiers: { pro: 5/month }", "does not fit a `limit` rule"),
        ("timezone: Europe/Berln", "did you mean `Europe/Berlin`"),
        ("tolerance: 5", "with `%`"),
        ("burst: 0", "at least 1"),
        ("shadow: maybe", "`true` or `false`"),
        ("store: nowhere", "nowhere"),
        ("limit: 2/s", "uplicate"),
        ("cost: ${UNSET}", "`UNSET` is not set"),
        ("cost: ${A-1}", "write a variable as"),
    ] {
        let message = refusal(&format!("rules:\n  - name: r\n    limit: 1/s\n    {line}\n"));
        assert!(message.starts_with("conf/test.yaml:4:") && message.contains(reason), "{message}");
    }
}

#[test]
fn refuses_a_file_that_cannot_work() {
    for (yaml, reason) in [
        ("", "is empty"),
        ("# nothing yet\n\n", "is empty"),
        ("rules:\n", "`rules` has no value"),
        ("rules: { name: a }", "`rules` is a list"),
        ("- name: a", "expected a map with keys such as `rules`"),
        ("rules: [{ limit: 1/s }]", "needs a `name`"),
        ("rules: [{ name: a }]", "needs one of"),
        ("rules: [{ name: a, limit:1/s }]", "a colon and a space after `limit`"),
        ("rules: [{ name: a, limit: 1,000/s }]", "in quotes"),
        ("rules:\n- { name: a, limit: 1/s }\n- { name: a, limit: 2/s }", ":3:5: another rule has"),
        ("rules:\n\t- name: a", "spaces, not tabs"),
        ("rules:\n- match: { host: *.example.com }", "in quotes"),
        ("rules:\n  - name: a\n   limit: 1/s", "check the indentation"),
        ("```yaml\nrules: []\n```", "Markdown"),
        ("rules: []\n---\nrules: []", "document"),
        ("tier_from: header.x-plan", ":1:1: any client can send"),
        ("tier_from: query.plan", "choose its tier"),
        ("trusted_proxies: [privat]", "did you mean `private`"),
        ("ipv6_prefix: 300", "too large"),
        ("max_keys: 0", "1 or more"),
        ("listen: { admin: '0.0.0.0:9000' }", "add a `token`"),
        ("jwt: { issuer: me }", "needs a `secret`"),
        ("jwt: { keys: missing.pem }", "cannot read conf/missing.pem"),
        ("jwt: { jwks_url: 'http://id.example.com/keys' }", "use `https`"),
    ] {
        assert!(refusal(yaml).contains(reason), "{yaml}: {}", refusal(yaml));
    }
}

#[test]
fn never_shows_a_secret() {
    for yaml in [
        "store: redis://app:hunter2@cache:port",
        "stor: redis://:hunter2@cache",
        "upstream: redis://:hun/ter2@cache",
        "store: { url: 'redis://cache', password: hunter2, timout: 1s }",
        "store: { url: 'redis://cache', password: 'a, hunter2', timout: 1s }",
        "store:\n  url: redis://cache\n  pasword: a, hunter2",
        "store:\n  url: redis://cache\n  password:hunter2",
        "store: { url: 'redis://cache', password:hunter2 }",
        "store:\n  url: redis://cache\n  password: *hunter2",
        "store:\n  url: redis://cache\n  password: !hunter2",
        "store:\n  url: redis://cache\n  password: @hunter2",
        "secret: [hunter2]",
        "secrte: ${UNSET:-hunter2}",
        "listen: { admin: { token: hunter2, adress: 1 } }",
    ] {
        let message = refusal(yaml);
        assert!(!message.contains("ter2"), "{message}");
    }
    assert!(refusal("secret: ${UNSET}").contains("| secret: ${UNSET}"));
}

#[test]
fn refuses_what_is_too_large_or_too_deep() {
    let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned();
    for n in 1..12 {
        bomb += &format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(8));
    }
    assert!(refusal(&bomb).contains("alias"));
    assert!(refusal(&format!("rules: {}", "[".repeat(100_000))).len() < 1_000);
    assert!(refusal(&format!("rules:\n{}x", "- ".repeat(100_000))).contains("nested"));
    assert!(refusal(&"#".repeat(9 << 20)).contains("larger than 8MiB"));

    let long = refusal(&format!("block: [{}oops]", "10.0.0.1, ".repeat(1_000)));
    let [_, excerpt, caret] = long.lines().collect::<Vec<_>>()[..] else { panic!("{long}") };
    assert_eq!(excerpt.find("oops"), caret.find('^'));
    assert!(excerpt.len() < 140);
}

#[test]
fn names_a_file_that_cannot_be_read() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("rules.yaml");
    assert!(Config::load(&path).unwrap_err().to_string().contains("rules.yaml: cannot be read"));
    std::fs::write(&path, b"rules: []\n# caf\xe9").unwrap();
    assert!(Config::load(&path).unwrap_err().to_string().contains("line 2 is not UTF-8"));
}
