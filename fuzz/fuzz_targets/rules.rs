//! Rules as YAML: a mistake can be shown, and rules that are accepted can decide.
#![no_main]

use tidegate::Settings;
use tidegate::config::parse_rules;
use tidegate::rules::Attributes;
use tidegate_fuzz::limiter;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let rules = match parse_rules(text, &Settings::default()) {
        Ok(rules) => rules,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    let limiter = limiter(&Settings { rules, ..Settings::default() });
    let request =
        Attributes::new().with("ip", "192.0.2.1").with("method", "GET").with("path", "/a/b");
    for _ in 0..3 {
        assert!(limiter.check(&request).now().is_ok());
    }
});
