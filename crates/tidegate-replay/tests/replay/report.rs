//! What a report shows of text that came from a log.

use super::*;

const BY_KEY: &str = "rules: [{ name: api, key: header.x-api-key, limit: 1/minute }]";

fn twice(key: &str) -> String {
    format!("{}\n", serde_json::json!({"time": iso(0), "http_x_api_key": key})).repeat(2)
}

#[test]
fn markup_stays_text_in_the_page() {
    let log = twice("<b onclick='x'>&") + r#"{"time":"<script>","ip":"192.0.2.1"}"#;
    let options =
        Options { against: Some(settings(&BY_KEY.replace("1/", "0/"))), ..Options::default() };
    let page = run_with(BY_KEY, log, &options).html().to_string();
    assert_eq!(page.matches("&#60;b onclick=&#39;x&#39;&#62;&#38;").count(), 2);
    assert!(
        page.contains("&#60;script&#62;") && !page.contains("<script") && !page.contains("<b ")
    );
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let text = run(BY_KEY, twice("a\u{1b}[2Jb")).to_string();
    assert!(text.contains(r"a\u{1b}[2Jb") && !text.contains('\u{1b}'), "{text}");
}

#[test]
fn what_may_be_a_secret_is_shown_whole_only_on_request() {
    let key = "sample_0123456789abcdefghijklmnop";
    assert_eq!(most_refused(&run(BY_KEY, twice(key))), [("sample_0…mnop", 1)]);
    let options = Options { full_keys: true, ..Options::default() };
    assert_eq!(most_refused(&run_with(BY_KEY, twice(key), &options)), [(key, 1)]);
}
