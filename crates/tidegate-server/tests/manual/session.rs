//! Each page's `sh` blocks run in order, in a scratch folder with the examples, and print the lines
//! of its `text output` blocks. The usual ports are swapped for servers that the test starts.

use std::fs;
use std::path::Path;
use std::process::Command;

use tidegate_testkit::redis::Redis;
use tidegate_testkit::{Process, Upstream, free_address, program, repository};

use crate::BINARY;
use crate::page::Page;

/// These build, install or test the project; they do not use it.
const TOOLS: [&str; 7] = ["cargo ", "docker ", "git ", "kubectl ", "npm ", "scripts/", "sudo "];

const LOG_LINE: &str =
    "192.0.2.7 - - [04/Jan/2027:12:00:00 +0000] \"GET /v1/orders HTTP/1.1\" 200 2 \"-\" \"curl\"\n";

#[test]
#[ignore = "needs redis-server, nginx and curl"]
fn the_commands_of_every_page_work() {
    let faults: Vec<_> = Page::all().iter().filter_map(|page| run(page).err()).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n\n"));
}

fn script_of(page: &Page) -> String {
    let is_tool = |line: &str| TOOLS.iter().any(|tool| line.contains(tool));
    let blocks = page.blocks_of("sh").map(|it| it.replace("cargo run --release --", "tidegate"));
    let script: String = blocks.filter(|block| !block.lines().any(is_tool)).collect();
    script.replace(" &\n", "\n")
}

fn run(page: &Page) -> Result<(), String> {
    let script = script_of(page);
    if script.is_empty() {
        return Ok(());
    }
    let (upstream, redis) = (Upstream::ok(), Redis::start());
    let [proxy, check, admin] = [(); 3].map(|()| free_address());
    let ours = [
        (8080, proxy),
        (8081, check),
        (8082, admin),
        (3000, upstream.address()),
        (6379, redis.address()),
    ];
    let localise = |text: &str| {
        let text = text.replace("localhost:", "127.0.0.1:").replace("0.0.0.0:", "127.0.0.1:");
        ours.iter().fold(text, |text, (port, ours)| {
            text.replace(&format!("127.0.0.1:{port}"), &ours.to_string())
        })
    };

    let folder = tempfile::tempdir().unwrap();
    let write =
        |name: &str, text: &str| fs::write(folder.path().join(name), localise(text)).unwrap();
    copy(&repository().join("examples"), &folder.path().join("examples"), &localise);
    write("access.log", &LOG_LINE.repeat(200));
    for block in page.blocks_of("yaml") {
        let name = block.lines().next().and_then(|line| line.strip_prefix("# "));
        name.filter(|name| name.ends_with(".yaml")).inspect(|name| write(name, block));
    }

    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("{}{}", include_str!("prelude.sh"), localise(&script))]);
    bash.current_dir(&folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    bash.envs(
        [("PROXY", proxy), ("CHECK", check), ("ADMIN", admin)]
            .map(|(name, it)| (name, it.to_string())),
    );
    bash.env("BINARY", BINARY).env("TIDEGATE_ADMIN", format!("http://{admin}"));
    bash.env("NGINX", program("nginx"));
    let mut shell = Process::spawn(&mut bash);
    let (status, output) = (shell.wait(), shell.logs());

    let expected: String = page.blocks_of("text output").map(localise).collect();
    match expected.lines().find(|line| !output.contains(line)) {
        _ if !status.success() => Err(format!("{}: {status}\n{output}", page.name())),
        Some(line) => Err(format!("{}: `{line}` is not in\n{output}", page.name())),
        None => Ok(()),
    }
}

fn copy(from: &Path, to: &Path, localise: &impl Fn(&str) -> String) {
    if from.is_file() {
        return fs::write(to, localise(&String::from_utf8_lossy(&fs::read(from).unwrap())))
            .unwrap();
    }
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        copy(&entry.path(), &to.join(entry.file_name()), localise);
    }
}
