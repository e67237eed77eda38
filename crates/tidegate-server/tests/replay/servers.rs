//! Logs written by the real servers.

use std::net::SocketAddr;

use tidegate_testkit::{Client, Process, Tidegate, Upstream, eventually, free_address, program};

use super::*;

/// Of [`KEYS`], the first rule refuses two. The second needs only durations.
const RULES: &str = "rules:
  - { name: api, match: { method: GET, path: /v1/** }, key: [ip, header.x-api-key], limit: 2/day }
  - { name: in-flight, key: ip, concurrent: 100 }";
const KEYS: [&str; 5] = ["a", "a", "b", "a", "a"];

/// Starts a server in a new folder. In `config`, `$ADDRESS` and `$PORT` are where it is to listen.
fn start(name: &str, arguments: &str, file: &str, config: &str) -> (Process, SocketAddr, TempDir) {
    let (folder, address) = (TempDir::new().unwrap(), free_address());
    let config = config
        .replace("$ADDRESS", &address.to_string())
        .replace("$PORT", &address.port().to_string());
    fs::write(folder.path().join(file), config).unwrap();
    let mut command = Command::new(program(name));
    command.args(arguments.split(' ')).current_dir(&folder).env("HOME", folder.path());
    let mut server = Process::spawn(&mut command);
    server.wait_for_port(address);
    (server, address, folder)
}

async fn send_requests(address: SocketAddr) {
    for key in KEYS {
        Client::new()
            .get(format!("http://{address}/v1/items?q=%22"))
            .header("x-api-key", key)
            .send()
            .await;
    }
}

async fn assert_replays(folder: &Path, arguments: &str, format: &str) {
    let log = arguments.rsplit(' ').next().unwrap();
    let lines =
        || fs::read_to_string(folder.join(log)).unwrap_or_default().matches("/v1/items").count();
    eventually("the requests to be logged", async || lines() == KEYS.len()).await;
    fs::write(folder.join("rules.yaml"), RULES).unwrap();
    let text =
        printed(replay(folder, &format!("--config rules.yaml --json {arguments}"), Stdio::null()));
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(
        [&report["rules"][0]["requests"], &report["denied"], &report["skipped"]],
        [5, 2, 0],
        "{text}"
    );
    assert_eq!([0, 1].map(|rule| &report["rules"][rule]["clients"]), [2, 1], "{text}");
    assert_eq!(report["logs"][0]["format"], format);
}

#[tokio::test]
async fn tidegate() {
    let upstream = Upstream::ok();
    let node = Tidegate::start(
        BINARY,
        &format!("upstream: {}\naccess_log: access.log\n{RULES}", upstream.url()),
    );
    send_requests(node.proxy).await;
    assert_replays(node.directory(), "access.log", "json").await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn nginx() {
    let config = r#"daemon off; master_process off; pid nginx.pid; events {}
        http {
          client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
          log_format json escape=json '{"time_iso8601":"$time_iso8601","remote_addr":"$remote_addr",'
            '"request":"$request","request_time":$request_time,"http_x_api_key":"$http_x_api_key"}';
          log_format longer '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
            '"$http_referer" "$http_user_agent" "$http_x_api_key" $request_time';
          access_log json.log json;
          access_log longer.log longer;
          server { listen $ADDRESS; return 200; }
        }"#;
    let (_nginx, address, folder) =
        start("nginx", "-e stderr -p ./ -c nginx.conf", "nginx.conf", config);
    send_requests(address).await;
    assert_replays(folder.path(), "json.log", "json").await;
    assert_replays(
        folder.path(),
        "--field header.x-api-key=extra1 --field duration_s=extra2 longer.log",
        "combined",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs caddy"]
async fn caddy() {
    let config = "{\n admin off\n}\nhttp://$ADDRESS {\n bind 127.0.0.1\n log {\n output file access.log\n }\n respond ok\n}\n";
    let (_caddy, address, folder) = start("caddy", "run", "Caddyfile", config);
    send_requests(address).await;
    assert_replays(folder.path(), "access.log", "caddy").await;
}

#[tokio::test]
#[ignore = "needs traefik"]
async fn traefik() {
    let config = "
global: { checkNewVersion: false, sendAnonymousUsage: false }
entryPoints: { web: { address: '$ADDRESS' } }
accessLog: { filePath: access.log, format: json, addInternals: true, fields: { headers: { defaultMode: keep } } }";
    let (_traefik, address, folder) =
        start("traefik", "--configFile=traefik.yaml", "traefik.yaml", config);
    // It listens before it logs.
    eventually("Traefik to log", async || {
        Client::new().get(format!("http://{address}/")).send().await;
        fs::metadata(folder.path().join("access.log")).is_ok_and(|log| log.len() > 0)
    })
    .await;
    send_requests(address).await;
    assert_replays(folder.path(), "access.log", "traefik").await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn envoy() {
    let config = r#"
static_resources:
  listeners:
  - address: { socket_address: { address: 127.0.0.1, port_value: $PORT } }
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: test
          route_config: {}
          http_filters:
          - name: router
            typed_config: { "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router }
          access_log:
          - typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog
              path: access.log
              log_format:
                json_format:
                  start_time: "%START_TIME%"
                  method: "%REQ(:METHOD)%"
                  path: "%REQ(:PATH)%"
                  duration: "%DURATION%"
                  downstream_remote_address: "%DOWNSTREAM_REMOTE_ADDRESS%"
                  x_api_key: "%REQ(X-API-KEY)%""#;
    let arguments = "-c envoy.yaml -l error --disable-hot-restart --concurrency 1 --file-flush-interval-msec 50";
    let (_envoy, address, folder) = start("envoy", arguments, "envoy.yaml", config);
    send_requests(address).await;
    assert_replays(folder.path(), "access.log", "envoy").await;
}
