//! The Python and Node examples.

use std::process::Command;

use tidegate_testkit::{program, repository};

use crate::fronts::example;
use crate::support::Service;

/// Whether the caller succeeded, and all that it printed.
fn run(service: &Service, interpreter: &str, script: &str, rule: &str) -> (bool, String) {
    let output = Command::new(program(interpreter))
        .args([script, rule, "alice"])
        .current_dir(repository())
        .env("TIDEGATE_URL", service.node.check_url(""))
        .env("no_proxy", "127.0.0.1")
        .output()
        .unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn asks_and_finishes(interpreter: &str, script: &str) {
    let more =
        "  - { name: once, key: user, limit: 1/day }\n  - { name: slot, key: user, concurrent: 1 }";
    let service = Service::start(&(example("beside-a-gateway.yaml") + more));
    let run = |rule| run(&service, interpreter, script, rule);
    assert_eq!(run("api"), (true, "allowed, 99 remaining\n".into()));
    for rule in ["slot", "slot", "once"] {
        assert_eq!(run(rule), (true, "allowed, 0 remaining\n".into()), "{rule}");
    }
    for (rule, complaint) in
        [("once", "refused, retry after 86"), ("nope", "Tidegate answered 404")]
    {
        let (succeeded, output) = run(rule);
        assert!(!succeeded && output.contains(complaint), "{output}");
    }
}

#[test]
#[ignore = "needs python3"]
fn python() {
    asks_and_finishes("python3", "examples/python/caller.py");
}

#[test]
#[ignore = "needs node"]
fn node() {
    asks_and_finishes("node", "examples/node/caller.mjs");
}
