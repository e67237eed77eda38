use std::fs;

use super::{EnvoyConfig, EnvoySection};

fn load_files(section: EnvoySection, files: &[(&str, &str)]) -> Result<EnvoyConfig, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let section = EnvoySection { configs: Some(".".into()), ..section };
    section.load(folder.path())
}

fn load(text: &str) -> Result<EnvoyConfig, String> {
    load_files(EnvoySection::default(), &[("limits.yaml", text)])
}

fn with_descriptors(descriptors: &str) -> Result<EnvoyConfig, String> {
    load(&format!("domain: shop\ndescriptors:\n{descriptors}"))
}

fn rules(config: &EnvoyConfig) -> Vec<String> {
    let limits = config.rules.iter().skip(1);
    limits.map(|rule| format!("{} by {}: {}", rule.name, rule.key, rule.allowance)).collect()
}

const SHOP: &str = "\
domain: shop
descriptors:
  - key: user
    rate_limit: { unit: MINUTE, requests_per_unit: 20 }
    descriptors:
      - { key: ':path', value: /cart/*, rate_limit: { unit: second, requests_per_unit: 2 } }
      - { key: ':path', value: /img/*, share_threshold: true, rate_limit: { unit: hour } }
  - { key: 'a=b', value: 'ç, 5%', rate_limit: { unlimited: true } }
";

#[test]
fn each_limit_is_a_rule_named_after_its_place() {
    let expected = [
        "envoy:shop:user by user: 20/minute",
        "envoy:shop:user,:path=/cart/* by [user, :path]: 2/second",
        "envoy:shop:user,:path=/img/* by user: 0/hour",
        "envoy:shop:a%3Db=%C3%A7%2C%205%25 by everybody: unlimited",
    ];
    assert_eq!(rules(&load(SHOP).unwrap()), expected);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}---\n{SHOP}\n").replace('\n', "\r\n");
    assert_eq!(rules(&load(&saved).unwrap()), rules(&load(SHOP).unwrap()));
}

#[test]
fn an_unquoted_value_is_its_text() {
    for value in ["404", "007", "true", "no", "1.10"] {
        let config = with_descriptors(&format!(
            "- {{ key: k, value: {value}, rate_limit: {{ unit: day }} }}"
        ))
        .unwrap();
        let found =
            config.domain(b"shop").unwrap().descriptors.find([(&b"k"[..], value.as_bytes())]);
        assert_eq!(found.unwrap().limit.rule, format!("envoy:shop:k={value}"));
    }
}

#[test]
fn anchors_and_merge_keys_work() {
    let config = with_descriptors(
        "- { key: a, rate_limit: &usual { unit: minute, requests_per_unit: 5 } }\n\
         - { key: b, rate_limit: { <<: *usual, requests_per_unit: 9 } }",
    );
    assert_eq!(
        rules(&config.unwrap()),
        ["envoy:shop:a by a: 5/minute", "envoy:shop:b by b: 9/minute"]
    );
}

#[test]
fn a_mistake_is_refused_with_its_file_line_and_cause() {
    for (descriptor, cause) in [
        ("{ value: v }", "needs a `key`"),
        ("{ key: first }", "earlier descriptor"),
        ("{ key: first, value: '' }", "earlier descriptor"),
        ("{ key: k, ratelimit: { unit: day } }", "did you mean `rate_limit`"),
        ("{ key: k, rate_limit: { unit: fortnight } }", "`fortnight` is not a unit"),
        ("{ key: k, rate_limit: { requests_per_unit: 1 } }", "needs a `unit`"),
        ("{ key: k, rate_limit: { unit: day, requests_per_unit: -1 } }", "invalid"),
        ("{ key: k, rate_limit: { unit: day, requests_per_unit: 0.5 } }", "invalid"),
        ("{ key: k, rate_limit: { unit: day, unlimited: true } }", "has no `unit`"),
        ("{ key: k, rate_limit: { unit: day, replaces: [{ name: '' }] } }", "needs a `name`"),
        ("{ key: k, rate_limit: { unit: day, name: n, replaces: [{ name: n }] } }", "itself"),
        ("{ key: k, value: v, share_threshold: true }", "with a `*`"),
        ("{ key: k, 1.5: v }", "1.5"),
        ("text", "expected"),
    ] {
        let error = with_descriptors(&format!("- key: first\n- {descriptor}")).unwrap_err();
        assert!(error.contains("limits.yaml:4:") && error.contains(cause), "{descriptor}: {error}");
    }
}

#[test]
fn a_file_needs_a_domain_and_a_folder_needs_a_file() {
    assert!(load("descriptors:").unwrap_err().contains("needs a `domain`"));
    assert!(load("").is_err());
    assert!(load("domain: shop\ndescriptors:").is_ok());
    let error = load_files(EnvoySection::default(), &[(".hidden.yaml", SHOP)]).unwrap_err();
    assert!(error.contains("holds no .yaml"), "{error}");
}

#[test]
fn what_has_no_effect_loads_with_a_warning() {
    let text = "domain: shop\ndescriptors:\n\
                - { key: a, rate_limit: { unit: day, shadow_mode: true } }\n\
                - { key: b, detailed_metric: true }";
    let config = load_files(EnvoySection::default(), &[("a.yml", text), ("a.yml~", "[")]).unwrap();
    let expected =
        ["a.yml~ is not read", "`shadow_mode` does nothing in `rate_limit`", "detailed_metric"];
    assert_eq!(config.warnings.len(), expected.len());
    for (warning, expected) in config.warnings.iter().zip(expected) {
        assert!(warning.to_string().contains(expected), "{warning}");
    }
    assert!(config.rules.iter().all(|rule| !rule.shadow));
}

#[test]
fn files_share_a_domain_only_when_merging_and_without_overlap() {
    let more = "domain: shop\ndescriptors: [{ key: more, rate_limit: { unit: day } }]";
    let merging = EnvoySection { merge_domains: true, ..EnvoySection::default() };
    let files = [("a.yaml", SHOP), ("b.yaml", more)];
    assert!(load_files(EnvoySection::default(), &files).unwrap_err().contains("merge_domains"));
    assert_eq!(rules(&load_files(merging.clone(), &files).unwrap()).len(), 5);
    let error = load_files(merging, &[("a.yaml", more), ("b.yaml", more)]).unwrap_err();
    assert!(error.contains("b.yaml") && error.contains("earlier descriptor"), "{error}");
}

#[test]
fn nesting_has_a_limit() {
    let nested = |levels: usize| {
        let (down, up) = ("{ key: k, descriptors: [".repeat(levels - 1), "]}".repeat(levels - 1));
        with_descriptors(&format!("- {down}{{ key: k, rate_limit: {{ unit: day }} }}{up}"))
    };
    assert_eq!(rules(&nested(15).unwrap()).len(), 1);
    assert!(nested(16).unwrap_err().contains("nested over"));
    assert!(nested(5_000).is_err());
}
