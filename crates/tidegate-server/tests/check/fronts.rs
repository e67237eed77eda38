//! Real gateways, each running its example file with the ports changed.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use tempfile::TempDir;
use tidegate_testkit::{Client, Process, eventually, free_address, program, repository};

pub(crate) struct Front {
    address: SocketAddr,
    _process: Process,
    _directory: TempDir,
}

pub(crate) fn example(path: &str) -> String {
    fs::read_to_string(repository().join("examples").join(path)).expect("the example exists")
}

/// `text` with each of `changes` made, every one of which must apply.
fn edited(mut text: String, changes: &[(&str, String)]) -> String {
    for (from, to) in changes {
        assert!(text.contains(from), "the example no longer says `{from}`");
        text = text.replace(from, to);
    }
    text
}

fn beside(path: &str, check: SocketAddr, application: SocketAddr) -> String {
    let ports =
        [("127.0.0.1:8081", check.to_string()), ("127.0.0.1:3000", application.to_string())];
    edited(example(path), &ports)
}

fn before(path: &str, nodes: [SocketAddr; 2]) -> String {
    let ports =
        [("127.0.0.1:9001", nodes[0].to_string()), ("127.0.0.1:9002", nodes[1].to_string())];
    edited(example(path), &ports)
}

impl Front {
    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Runs `name` in a directory that holds `config` as `front.yaml`, whatever its format.
    fn start(name: &str, arguments: &str, address: SocketAddr, config: &str) -> Self {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("front.yaml"), config).unwrap();
        let mut command = Command::new(program(name));
        command.args(arguments.split(' ')).current_dir(&directory);
        command.envs(["XDG_CONFIG_HOME", "XDG_DATA_HOME"].map(|name| (name, directory.path())));
        let mut process = Process::spawn(&mut command);
        process.wait_for_port(address);
        Self { address, _process: process, _directory: directory }
    }

    pub(crate) fn nginx(check: SocketAddr, application: SocketAddr) -> Self {
        Self::nginx_including(beside("nginx/nginx.conf", check, application))
    }

    pub(crate) fn sticky_nginx(nodes: [SocketAddr; 2]) -> Self {
        Self::nginx_including(before("sticky/nginx.conf", nodes))
    }

    fn nginx_including(snippet: String) -> Self {
        let address = free_address();
        let snippet = edited(snippet, &[("listen 8080", format!("listen {address}"))]);
        let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}\n\
             http {{ access_log off; {paths}\n{snippet} }}"
        );
        Self::start("nginx", "-e stderr -p . -c front.yaml", address, &config)
    }

    pub(crate) fn sticky_haproxy(nodes: [SocketAddr; 2]) -> Self {
        let address = free_address();
        let config = edited(
            before("sticky/haproxy.cfg", nodes),
            &[("bind :8080", format!("bind {address}"))],
        );
        Self::start("haproxy", "-db -n 100 -f front.yaml", address, &config)
    }

    pub(crate) fn caddy(check: SocketAddr, application: SocketAddr) -> Self {
        Self::caddy_with(&beside("caddy/Caddyfile", check, application))
    }

    pub(crate) fn caddy_with(config: &str) -> Self {
        let address = free_address();
        let site = format!(":{} {{\n\tbind 127.0.0.1", address.port());
        let config = edited(config.to_owned(), &[(":8080 {", site)]);
        Self::start("caddy", "run --adapter caddyfile --config front.yaml", address, &config)
    }

    pub(crate) async fn traefik(check: SocketAddr, application: SocketAddr) -> Self {
        let address = free_address();
        let arguments = format!(
            "--entryPoints.web.address={address} --providers.file.filename=front.yaml \
             --global.checkNewVersion=false --global.sendAnonymousUsage=false"
        );
        let config = beside("traefik/tidegate.yaml", check, application);
        let front = Self::start("traefik", &arguments, address, &config);
        front.wait_for_routes().await;
        front
    }

    /// Traefik listens before it has read its routes, and answers 404 meanwhile. The request that
    /// finds them is counted, against an address that no test uses.
    async fn wait_for_routes(&self) {
        let probe = Client::new().source([127, 0, 0, 99]);
        let routed = async || probe.get(self.url("/")).send().await.status != 404;
        eventually("Traefik's routes", routed).await;
    }

    pub(crate) fn envoy(check: SocketAddr, application: SocketAddr) -> Self {
        Self::envoy_for(check, application, "")
    }

    /// Envoy with more settings for its virtual host, and with a long timeout, so that a busy
    /// machine lets no request through uncounted.
    pub(crate) fn envoy_for(check: SocketAddr, application: SocketAddr, settings: &str) -> Self {
        let followed_by = |line: &'static str, more: &str| {
            (line, format!("{line}\n{more}").replace('\n', &format!("\n{:22}", "")))
        };
        let changes = [
            followed_by("domain: edge", "timeout: 10s"),
            followed_by(r#"domains: ["*"]"#, settings),
        ];
        Self::envoy_with(check, application, &changes)
    }

    pub(crate) fn envoy_with(
        check: SocketAddr,
        application: SocketAddr,
        changes: &[(&str, String)],
    ) -> Self {
        let address = free_address();
        let ports = [
            ("0.0.0.0, port_value: 8080", format!("127.0.0.1, port_value: {}", address.port())),
            ("port_value: 8081", format!("port_value: {}", check.port())),
            ("port_value: 3000", format!("port_value: {}", application.port())),
        ];
        let config = edited(edited(example("envoy/envoy.yaml"), &ports), changes);
        Self::start(
            "envoy",
            "--concurrency 1 --disable-hot-restart -c front.yaml",
            address,
            &config,
        )
    }
}
