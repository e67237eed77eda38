//! `tidegate demo`: the real gateway in front of a built-in API.

mod traffic;

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;

use anyhow::Context;
use axum::Router;
use http::Uri;
use tidegate::config::Config;
use tidegate::config::serving::{Listener, LogLevel, Role, UpstreamUrl};

use super::flags::gateway_address;
use crate::serve::{self, Server, Source};

const RULES: &str = include_str!("rules.yaml");

#[derive(clap::Args)]
pub(crate) struct Demo {
    /// Where the gateway listens [default: 127.0.0.1:8080, or a free port if that is taken]
    #[arg(long, value_name = "ADDR", value_parser = gateway_address)]
    listen: Option<SocketAddr>,
    /// Send no sample traffic
    #[arg(long)]
    no_traffic: bool,
}

impl Demo {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let api = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        api.set_nonblocking(true)?;
        let config = self.config(api.local_addr()?)?.into();
        let movable: &[_] =
            if self.listen.is_some() { &[Role::Check, Role::Admin] } else { &Role::ALL };
        serve::run(Source::Fixed { config, movable }, async |server| {
            let api = tokio::net::TcpListener::from_std(api)?;
            tokio::spawn(axum::serve(api, Router::new().fallback(answer)).into_future());
            let gateway = reachable(server, Role::Proxy)?;
            if !self.no_traffic {
                traffic::start(&server.node, gateway).await?;
            }
            greet(server, gateway)
        })
    }

    fn config(&self, api: SocketAddr) -> anyhow::Result<Config> {
        let mut config = Config::parse(RULES, Path::new("demo.yaml"))?;
        // What is done in the dashboard lasts as long as the demo, and leaves nothing behind.
        config.settings.data_dir = None;
        let serving = &mut config.serving;
        let api: UpstreamUrl = format!("http://{api}").parse().map_err(anyhow::Error::msg)?;
        serving.upstream = Some(vec![api].into());
        serving.log.level = LogLevel::Warn;
        let address = self.listen.unwrap_or((Ipv4Addr::LOCALHOST, 8080).into());
        serving.listen.proxy = Some(Listener::at(address));
        Ok(config)
    }
}

async fn answer(uri: Uri) -> ([(&'static str, &'static str); 1], String) {
    let body = serde_json::json!({ "message": "Hello from the demo API", "path": uri.path() });
    ([("content-type", "application/json")], format!("{body}\n"))
}

fn reachable(server: &Server, role: Role) -> anyhow::Result<SocketAddr> {
    let mut address = server.address(role).context("the demo has every listener")?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    Ok(address)
}

fn greet(server: &Server, gateway: SocketAddr) -> anyhow::Result<()> {
    let (check, admin) = (reachable(server, Role::Check)?, reachable(server, Role::Admin)?);
    let greeting = format!(
        "Tidegate is running in front of a small demo API.

  Gateway       http://{gateway}/hello
  Dashboard     http://{admin}/
  Decision API  http://{check}/v1/check

/hello allows each address 5 requests a minute. This sends 6, and the last gets a 429:

  curl -i 'http://{gateway}/hello?n=[1-6]'

In the dashboard, clients labelled \"sample\" are the demo's own traffic. Ctrl-C stops it.
"
    );
    Ok(io::stdout().write_all(greeting.as_bytes())?)
}
