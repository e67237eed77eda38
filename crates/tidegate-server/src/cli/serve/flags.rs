//! `tidegate serve` without a file.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use rustix::fs::{Access, access};
use rustix::io::Errno;
use tidegate::config::Config;
use tidegate::config::serving::{Listener, Role, UpstreamUrl};
use tidegate::rules::{Attribute, Cidrs, Key, Rate, Rule, Source};
use tidegate::settings::store::StoreConfig;

#[derive(clap::Args)]
#[command(next_help_heading = "Without a file")]
pub(crate) struct Flags {
    /// Where requests go; repeat it to balance over several servers
    #[arg(long, value_name = "URL", requires = "limit")]
    upstream: Vec<UpstreamUrl>,
    /// What each client may send, such as 100/minute
    #[arg(long, value_name = "RATE", requires = "upstream")]
    limit: Option<Rate>,
    /// Where the gateway listens [default: 0.0.0.0:8080]
    #[arg(long, value_name = "ADDR", requires = "upstream", value_parser = gateway_address)]
    listen: Option<SocketAddr>,
    /// A Redis to share the counts through, such as redis://127.0.0.1:6379
    // Parsed later, because clap would print a wrong value with its password.
    #[arg(long, value_name = "URL", requires = "upstream")]
    store: Option<String>,
    /// What tells clients apart, such as header.x-api-key [default: ip]
    #[arg(long, value_name = "ATTRIBUTE", requires = "upstream")]
    key: Option<Key>,
    /// The proxies whose X-Forwarded-For counts: networks with commas, `loopback` or `private`
    #[arg(long, value_name = "CIDRS", requires = "upstream")]
    trusted_proxies: Option<Cidrs>,
}

pub(super) fn gateway_address(text: &str) -> Result<SocketAddr, String> {
    Role::Proxy.parse_address(text)
}

impl Flags {
    pub(super) fn into_config(self) -> anyhow::Result<Config> {
        let mut config = Config::default();
        let Config { settings, serving, warnings, .. } = &mut config;
        let key = self.key.unwrap_or_else(|| Attribute::ip().into());
        // The gateway would never find it, and so count by address.
        if let Some(name) = key.attributes().iter().find(|it| it.source() == Source::Caller) {
            bail!(
                "invalid value for `--key`: no request has `{name}`; did you mean `header.{name}`?"
            );
        }
        settings.rules.extend(self.limit.map(|rate| Rule::limit("default", rate).with_key(key)));
        settings.options.trusted_proxies = self.trusted_proxies.unwrap_or_default();
        let store = self.store.map(|url| url.parse::<StoreConfig>()).transpose();
        settings.store = store.context("invalid value for `--store`")?;

        serving.upstream = Some(self.upstream.into());
        if let Some(address) = self.listen {
            serving.listen.proxy = Some(Listener::at(address));
        }
        if let Some(gateway) = &serving.listen.proxy {
            match data_dir(gateway.address) {
                Ok(folder) => settings.data_dir = Some(folder),
                Err(error) => {
                    warnings
                        .push(format!("a restart will lose bans, records and usage: {error:#}"));
                }
            }
        }
        Ok(config)
    }
}

/// A folder for each address, because servers that are started in one place cannot share one.
fn data_dir(gateway: SocketAddr) -> anyhow::Result<PathBuf> {
    let (ip, port) = (gateway.ip(), gateway.port());
    ensure!(port != 0, "`--listen` has no fixed port to keep them under");
    let name = if ip.is_unspecified() { port.to_string() } else { format!("{ip}-{port}") };
    let folder = Path::new("./tidegate-data").join(name);
    // It is made only when there is something to keep, so the nearest that exists decides.
    let mut answers = folder.ancestors().map(|it| access(it, Access::WRITE_OK | Access::EXEC_OK));
    let answer = answers.find(|answer| *answer != Err(Errno::NOENT)).unwrap_or(Err(Errno::NOENT));
    answer.with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(folder)
}
