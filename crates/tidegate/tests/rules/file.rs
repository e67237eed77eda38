//! What a valid file means.

use std::path::Path;
use std::time::Duration;

use tidegate::config::{Config, parse_rules};
use tidegate::rules::{Condition, OnStoreError, Percent, Rate, Rule};
use tidegate::{Algorithm, Limiter};

use crate::support::config;

const SAMPLE: &str = "\
# A comment, with ${UNSET} in it.
upstream: http://127.0.0.1:3000
trusted_proxies: [10.0.0.0/8]
rules:
  - name: api
    match: { path: /v1/** }
    key: header.x-api-key
    limit: 100/minute
    tiers: { pro: { limit: 1k/minute, burst: 50 }, partner: unlimited }
    ban: { after: 100/minute, for: 10m }
  - name: monthly
    key: [ip, body.username]
    ignore_case: true
    quota: 1000000/month
    timezone: Europe/Berlin
    tiers: { trial: 100/day }
";

fn described(config: &Config, rule: usize) -> String {
    let settings = config.settings.rules[rule].describe().into_iter();
    settings.map(|(key, value)| format!("{key}={value}; ")).collect()
}

#[test]
fn says_how_it_read_each_rule() {
    let config = config(SAMPLE);
    assert_eq!(
        described(&config, 0),
        "match=path is /v1/**; key=header.x-api-key; on_missing_key=ip; limit=100/minute; \
         algorithm=token_bucket; tiers=partner: unlimited, pro: 1000/minute burst 50; \
         ban=after denials at 100/minute, for 10m; tolerance=5%; on_store_error=local; "
    );
    assert_eq!(
        described(&config, 1),
        "key=[ip, body.username]; ignore_case=true; on_missing_key=ip; quota=1000000/month; \
         timezone=Europe/Berlin; tiers=trial: 100/day; tolerance=0%; on_store_error=share; "
    );
    assert_eq!(config.warnings, [""; 0]);
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    for saved in [
        format!("\u{feff}{SAMPLE}"),
        SAMPLE.replace('\n', "\r\n"),
        SAMPLE.replace('\n', "\r"),
        SAMPLE.replace('\n', "  \n\n"),
        format!("---\n{}\n...", SAMPLE.trim_end()),
        SAMPLE.replace("true", "Yes").replace("x-api-key", "X-API-Key").replace("Berlin", "berlin"),
    ] {
        assert_eq!(config(&saved).settings.rules, config(SAMPLE).settings.rules, "{saved:?}");
    }
}

#[test]
fn anchors_merge_keys_and_json_work() {
    let plain = config(r#"{"rules":[{"name":"a","concurrent":2},{"name":"b","concurrent":2}]}"#);
    let merged = config("rules:\n- &first { name: a, concurrent: 2 }\n- { <<: *first, name: b }");
    assert_eq!(plain.settings.rules, merged.settings.rules);
}

#[test]
fn defaults_fill_in_only_where_they_can_apply() {
    let rules = config(
        "defaults: { algorithm: Sliding-Window, tolerance: 1%, on_store_error: deny }
rules:
  - { name: a, limit: 1/s }
  - { name: b, limit: 1/s, algorithm: sliding_log, on_store_error: allow }
  - { name: c, concurrent: 1 }
  - { name: d, quota: 1/day }",
    );
    let rules = rules.settings.rules.iter();
    let read: Vec<_> =
        rules.map(|it| (it.algorithm, it.tolerance(), it.on_store_error())).collect();
    assert_eq!(
        read,
        [
            (Algorithm::SlidingWindow, Percent::new(1), OnStoreError::Deny),
            (Algorithm::SlidingLog, Percent::ZERO, OnStoreError::Allow),
            (Algorithm::default(), Percent::ZERO, OnStoreError::Deny),
            (Algorithm::default(), Percent::new(1), OnStoreError::Deny),
        ]
    );
}

#[test]
fn variables_fill_in_values_of_any_type() {
    let settings = config(
        "store: { url: redis://cache:${PORT}, timeout: '${EMPTY:-2}s' }
max_keys: ${PORT}
block: [${UNSET:-192.0.2.7}, ${UNSET:-}]
rules: [{ name: $${PORT}$5, limit: ${PORT}/s, shadow: ${YES} }]",
    )
    .settings;
    let store = settings.store.unwrap();
    assert_eq!(
        (store.to_string().as_str(), store.timeout()),
        ("redis://cache:6380", Duration::from_secs(2))
    );
    assert_eq!(settings.max_keys, Some(6380));
    assert_eq!(settings.options.block.to_string(), "192.0.2.7/32");
    assert_eq!((settings.rules[0].name.as_str(), settings.rules[0].shadow), ("${PORT}$5", true));
    assert!(config("store: ${UNSET:-}\nrules: []").settings.store.is_none());
}

#[test]
fn a_secret_is_taken_as_it_is() {
    for (written, secret) in
        [("${TRICK}", "a: [b} #c"), ("007", "007"), ("1e3", "1e3"), ("no", "no")]
    {
        let settings = config(&format!("# é\nsecret: {written}")).settings;
        assert_eq!(settings.secret.unwrap().expose(), secret);
    }
}

#[test]
fn paths_start_beside_the_file() {
    let data_dir = |yaml| config(yaml).settings.data_dir;
    assert_eq!(data_dir("rules: []"), Some("conf/tidegate-data".into()));
    assert_eq!(data_dir("data_dir: /var/lib/limits"), Some("/var/lib/limits".into()));
    assert_eq!(data_dir("data_dir: off"), None);
    let store = config("store: { url: 'rediss://cache', tls: { ca: ca.pem } }").settings.store;
    assert_eq!(store.unwrap().tls.unwrap().ca.unwrap(), Path::new("conf/ca.pem"));
}

#[test]
fn warns_of_a_rule_that_can_never_match() {
    let warnings = |fields| {
        let top = "exempt: private\nupstream: http://127.0.0.1:3000";
        config(&format!("{top}\nrules: [{{ name: r, limit: 1/s, {fields} }}]")).warnings.concat()
    };
    for (fields, reason) in [
        (
            "match: { path: /v1/a, method: GET }, except: { path: /v1/** }",
            "never match: its `except`",
        ),
        ("except: { path: /** }", "never match: its `except`"),
        ("match: { ip: 10.1.0.0/16 }", "never match: all its addresses are in `exempt`"),
        ("match: { method: PSOT }", "did you mean `POST`"),
        ("key: x-api-key", "did you mean `header.x-api-key`"),
        ("elastic: 50%", "no `shed`"),
        ("cost: 2", "`cost` of 2, which can never fit"),
        ("cost: 6, burst: 3, tiers: { pro: 5/s }", "the most is 5"),
    ] {
        assert!(warnings(fields).contains(reason), "{fields}: {}", warnings(fields));
    }
    for fields in [
        "match: { path: /v1/** }, except: { path: /v1/a }",
        "match: { path: /v1/** }, except: { path: /v1/* }",
        "match: [{ path: /a }, { path: /b }], except: { path: /a }",
        "match: { path: /a }, except: { path: /a, method: GET }",
        "match: { ip: 10.0.0.0/7, method: PROPFIND }",
        "cost: 2, burst: 2",
        "cost: 2, soft: 100%",
        "cost: 2, tiers: { partner: unlimited }",
    ] {
        assert_eq!(warnings(fields), "", "{fields}");
    }
}

#[test]
fn warns_of_each_name_that_a_gateway_never_supplies() {
    let warnings = |top: &str| {
        let rule = "name: r, limit: 1/s, match: { url: /login }, key: [authorization, api_key]";
        config(&format!("{top}\nrules: [{{ {rule} }}]")).warnings
    };
    let gateway = "upstream: http://127.0.0.1:3000";
    for listen in ["", "listen: { check: off }"] {
        let warnings = warnings(&format!("{gateway}\n{listen}"));
        let meant: Vec<_> = warnings.iter().filter_map(|it| it.rsplit('`').nth(1)).collect();
        assert_eq!(meant, ["path", "header.authorization", "header.api_key"]);
    }
    assert_eq!(warnings(&format!("{gateway}\nlisten: {{ check: '127.0.0.1:9081' }}")), [""; 0]);
    assert_eq!(warnings(""), [""; 0]);
}

#[test]
fn published_rules_read_nothing_of_the_node() {
    let settings = config(SAMPLE).settings;
    let list = parse_rules("- { name: a, limit: 1/s, algorithm: fixed_window }", &settings);
    let map = "defaults: { algorithm: fixed_window }\nrules: [{ name: a, limit: 1/s }]";
    assert_eq!(list.unwrap(), parse_rules(map, &settings).unwrap());
    for (text, reason) in [
        ("- { name: '${PATH}', limit: 1/s }", "no variables"),
        ("rules: []\nenvoy: { configs: x }", "unknown key `envoy`"),
        ("- { name: a, limit: 1/s, store: other }", "other"),
        ("rules:", "has no value"),
        ("{}", "a list of rules"),
    ] {
        let message = parse_rules(text, &settings).unwrap_err().to_string();
        assert!(message.contains(reason), "{text}: {message}");
    }
}

#[test]
fn the_schema_describes_every_key_and_allows_no_other() {
    let schema = Config::schema();
    for object in [&schema, &schema["$defs"]["Rule"]] {
        assert_eq!(object["additionalProperties"], false);
        for (key, property) in object["properties"].as_object().unwrap() {
            assert!(property["description"].is_string(), "{key}");
        }
    }
    assert_eq!(schema["properties"]["rules"]["items"]["$ref"], "#/$defs/Rule");
}

#[test]
fn a_limiter_from_a_file_has_the_rules_that_code_would_give_it() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("rules.yaml");
    let rule = "name: a, key: user, limit: 1/m, except: { path: /health }, tiers: { pro: 2/m }";
    std::fs::write(&path, format!("data_dir: off\nrules: [{{ {rule} }}]")).unwrap();
    let in_code = Rule::limit("a", Rate::per_minute(1))
        .with_key("user".parse().unwrap())
        .excepting(Condition::all([("path", "/health")]).unwrap())
        .with_tier("pro", Rate::per_minute(2).into());
    assert_eq!(Limiter::from_file(path).unwrap().settings().rules, [in_code]);
}
