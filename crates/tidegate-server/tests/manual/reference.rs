//! The pages' YAML loads, their links lead somewhere, and no setting is left out.

use std::collections::BTreeSet;

use serde_json::Value;
use tidegate::config::Config;
use tidegate_testkit::repository;

use crate::page::Page;

#[track_caller]
fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn every_yaml_block_is_a_valid_file_or_list_of_rules() {
    let mut faults = Vec::new();
    for page in Page::all() {
        for block in page.blocks_of("yaml") {
            let is_list =
                block.lines().find(|line| !line.starts_with('#')).unwrap().starts_with('-');
            let text = if is_list { format!("rules:\n{block}") } else { block.to_owned() };
            let variable = |name: &str| match name {
                _ if text.contains(&format!("${{{name}:-")) => None,
                _ if name.ends_with("URL") => Some("redis://127.0.0.1".to_owned()),
                _ => Some("a-value".to_owned()),
            };
            // The reader has files that we have not.
            if let Err(error) = Config::parse_with(&text, repository().join(page.name()), variable)
                && !error.mistakes.iter().all(|mistake| mistake.message.starts_with("cannot read"))
            {
                faults.push(error.to_string());
            }
        }
    }
    assert_none(faults);
}

#[test]
fn every_setting_is_documented() {
    fn keys(schema: &Value) -> BTreeSet<&str> {
        match schema {
            Value::Array(items) => items.iter().flat_map(keys).collect(),
            Value::Object(fields) => {
                let own = fields.get("properties").and_then(Value::as_object).into_iter().flatten();
                own.map(|(key, _)| key.as_str()).chain(fields.values().flat_map(keys)).collect()
            }
            _ => BTreeSet::new(),
        }
    }
    let pages = Page::all();
    let quoted = pages
        .iter()
        .flat_map(|page| page.prose.split('`').skip(1).step_by(2).chain(page.blocks_of("yaml")));
    let words: BTreeSet<_> =
        quoted.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    let schema = Config::schema();
    assert_none(keys(&schema).difference(&words).map(|key| format!("`{key}`")).collect());

    let reference = Page::read(repository().join("docs/configuration.md")).prose;
    let top_level = schema["properties"].as_object().unwrap().keys().map(|key| format!("`{key}`"));
    assert_none(top_level.filter(|key| !reference.contains(key)).collect());
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |line: &str| {
        let title = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        Some(
            title
                .replace(' ', "-")
                .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""),
        )
    };
    let mut faults = Vec::new();
    for page in Page::all() {
        let links = page.prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let path =
                if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let has_heading =
                |path| Page::read(path).prose.lines().filter_map(anchor).any(|it| it == heading);
            if !(path.exists() && (heading.is_empty() || has_heading(path))) {
                faults.push(format!("{}: {link}", page.name()));
            }
        }
    }
    assert_none(faults);
}
