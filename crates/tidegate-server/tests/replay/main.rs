//! The `replay` command.

mod servers;

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_tidegate");

/// A folder with a limit of 2 a minute, a stricter one, and a log of three requests and a stray line.
fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    let line = "192.0.2.1 - - [12/May/2024:10:00:00 +0000] \"GET / HTTP/1.1\" 200 5\n";
    for (name, text) in [
        ("tidegate.yaml", "rules: [{ name: per-address, key: ip, limit: 2/minute }]"),
        ("stricter.yaml", "rules: [{ name: per-address, key: ip, limit: 1/minute }]"),
        ("access.log", &format!("{line}stray\n{line}{line}")),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn replay(folder: &Path, arguments: &str, input: impl Into<Stdio>) -> Output {
    Command::new(BINARY)
        .arg("replay")
        .args(arguments.split(' '))
        .current_dir(folder)
        .stdin(input)
        .output()
        .unwrap()
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn json_comes_from_a_file_or_from_standard_input() {
    let folder = folder();
    for arguments in ["--config tidegate.yaml --json access.log", "--json -", "--json"] {
        let input = File::open(folder.path().join("access.log")).unwrap();
        let report: Value =
            serde_json::from_str(&printed(replay(folder.path(), arguments, input))).unwrap();
        let figures = ["requests", "allowed", "denied", "skipped"].map(|name| &report[name]);
        assert_eq!(figures, [3, 2, 1, 1]);
        assert_eq!(
            report["rules"][0]["top"],
            json!([{"client": "192.0.2.1", "denied": 1, "requests": 3}])
        );
    }
}

#[test]
fn the_text_and_the_page_have_the_comparison_and_the_suggestions() {
    let folder = folder();
    let arguments = "--against stricter.yaml --suggest --html report.html access.log";
    let text = printed(replay(folder.path(), arguments, Stdio::null()));
    let page = fs::read_to_string(folder.path().join("report.html")).unwrap();
    for phrase in
        ["Denies 1 of 3 requests", "It hurts 1 client", "3/minute", "line 2: not a request"]
    {
        assert!(text.contains(phrase) && page.contains(phrase), "{phrase}\n{text}");
    }
}

#[test]
fn a_mistake_is_named_and_destroys_nothing() {
    let folder = folder();
    let log = || fs::read(folder.path().join("access.log")).unwrap();
    let before = log();
    for (arguments, message) in [
        ("missing.log", "cannot open missing.log"),
        (".", "cannot read ."),
        ("tidegate.yaml", "The formats are: Common and Combined"),
        ("access.log ./access.log", "named twice"),
        ("--html access.log -", "would overwrite access.log"),
        ("--against missing.yaml access.log", "missing.yaml"),
        ("--timezone Mars/Olympus access.log", "Mars/Olympus"),
    ] {
        let output = replay(folder.path(), arguments, Stdio::null());
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(message), "{arguments}: {error}");
    }
    assert_eq!(log(), before);
}
