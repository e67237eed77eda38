use std::fs;
use std::process::Command;

use serde_json::Value;
use tidegate_testkit::{program, repository};

use crate::{BINARY, read};

fn tool(name: &str) -> Command {
    let mut command = Command::new(program(name));
    command.current_dir(repository());
    command
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{command:?}: {stdout}{stderr}");
    stdout
}

#[test]
#[ignore = "needs docker-compose"]
fn the_compose_file_is_valid_and_publishes_only_on_loopback() {
    let mut command = tool("docker-compose");
    command.args(["--file", "deploy/compose/compose.yaml", "config", "--format", "json"]);
    let project: Value = serde_json::from_str(&output_of(command.env("ADMIN_TOKEN", "t"))).unwrap();
    let services = project["services"].as_object().unwrap().values();
    let ports = services.filter_map(|service| service["ports"].as_array()).flatten();
    assert_eq!(ports.map(|port| &port["host_ip"]).collect::<Vec<_>>(), ["127.0.0.1"; 3]);
}

#[test]
#[ignore = "needs kubectl and kubernetes-validate"]
fn the_kubernetes_manifests_fit_their_schemas() {
    let folder = tempfile::tempdir().unwrap();
    let rendered = folder.path().join("rendered.yaml");
    fs::write(&rendered, output_of(tool("kubectl").args(["kustomize", "deploy/kubernetes"])))
        .unwrap();
    let report = output_of(tool("kubernetes-validate").arg("--strict").arg(rendered));
    assert_eq!(report.matches("passed for").count(), 5, "{report}");
}

#[test]
#[ignore = "needs systemd-analyze"]
fn the_systemd_unit_is_valid() {
    let folder = tempfile::tempdir().unwrap();
    let unit = folder.path().join("tidegate.service");
    let text = read("deploy/systemd/tidegate.service").replace("/usr/local/bin/tidegate", BINARY);
    fs::write(&unit, text).unwrap();
    // Without this option, a misspelt setting is only a warning.
    output_of(tool("systemd-analyze").args(["verify", "--recursive-errors=no"]).arg(unit));
}
