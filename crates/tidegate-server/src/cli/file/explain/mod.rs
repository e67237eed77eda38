//! `tidegate explain`.

mod report;

use std::net::IpAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use http::{Method, Uri};
use tidegate::config::Config;
use tidegate::rules::{
    Attribute, Claims, HeaderName, Lookup, Request, Rule, RuleSet, View, client_address,
};
use tidegate::settings::Settings;
use tidegate::{Timestamp, jwt};

use self::report::{Finding, Report};
use super::{DEFAULT_FILE, print};

#[derive(clap::Args)]
pub(crate) struct Explain {
    /// The rules file
    #[arg(long, short, value_name = "FILE", default_value = DEFAULT_FILE)]
    config: PathBuf,
    /// The request's method
    method: Method,
    /// Its URL, or only its path and query
    #[arg(value_parser = url)]
    url: Uri,
    /// One of its headers
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// The address that it comes from, which may be a trusted proxy's
    #[arg(long, default_value = "192.0.2.1")]
    ip: IpAddr,
    /// Its body
    #[arg(long, short, value_name = "BODY")]
    data: Option<String>,
    /// An attribute that a caller or the client's record would supply
    #[arg(long = "attribute", short, value_name = "NAME=VALUE", value_parser = attribute)]
    attributes: Vec<(Attribute, String)>,
    /// The tier in the client's record
    #[arg(long)]
    tier: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn url(text: &str) -> Result<Uri, http::uri::InvalidUri> {
    let is_whole = text.starts_with('/') || text.contains("://");
    if is_whole { text.parse() } else { format!("http://{text}").parse() }
}

fn header(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = text.split_once(':').ok_or(anyhow::anyhow!("write it as `Name: value`"))?;
    Ok((name.trim().parse::<HeaderName>()?.0, value.trim().to_owned()))
}

fn attribute(text: &str) -> anyhow::Result<(Attribute, String)> {
    let (name, value) = text.split_once('=').ok_or(anyhow::anyhow!("write it as `name=value`"))?;
    Ok((name.parse()?, value.to_owned()))
}

impl Explain {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        let Settings { rules, options, jwt, .. } = self.settings()?;
        let forwarded = self.lines(&options.forwarded_header);
        let (ip, is_trusted) = client_address(self.ip, forwarded, &options);
        let request = Described { arguments: &self, ip, is_trusted };
        let set = RuleSet::new(rules, options)?;
        let tokens = Tokens { verifier: jwt, now: tidegate::Clock::system().now() };
        let view = View::new(&request, &set, &tokens);
        let tier = self.tier.clone().or_else(|| view.tier().map(String::from));
        let finding = |(position, rule): (_, &Arc<Rule>)| {
            Finding::new(rule, view.explain(position), tier.as_deref())
        };
        let rules = set.rules().iter().enumerate().map(finding).collect();
        let report = Report { ip, blocked: view.is_blocked(), tier, rules };
        if self.json { print(serde_json::to_string(&report)?) } else { print(report) }
    }

    fn settings(&self) -> anyhow::Result<Settings> {
        let settings = Config::load(&self.config)?.settings;
        if self.lines("authorization").next().is_some() {
            tracing_subscriber::fmt().with_writer(std::io::stderr).without_time().init();
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(crate::jwks::follow(&settings));
            runtime.shutdown_background();
        }
        Ok(settings)
    }

    fn lines(&self, header: &str) -> impl DoubleEndedIterator<Item = &[u8]> {
        let named = self.headers.iter().filter(move |(name, _)| name == header);
        named.map(|(_, value)| value.as_bytes())
    }
}

/// The request that the arguments describe.
struct Described<'a> {
    arguments: &'a Explain,
    ip: IpAddr,
    is_trusted: bool,
}

impl Request for Described<'_> {
    fn ip(&self) -> Option<IpAddr> {
        Some(self.ip)
    }

    fn method(&self) -> Option<&str> {
        Some(self.arguments.method.as_str())
    }

    fn host(&self) -> Option<&str> {
        let header = self.header("host").next().and_then(|host| str::from_utf8(host).ok());
        header.or(self.arguments.url.host())
    }

    fn target(&self) -> Option<&str> {
        Some(self.arguments.url.path_and_query().map_or("/", |target| target.as_str()))
    }

    fn header(&self, lowercase_name: &str) -> impl Iterator<Item = &[u8]> {
        self.arguments.lines(lowercase_name)
    }

    fn supplied(&self, attribute: &str) -> Option<&[u8]> {
        let given = self.arguments.attributes.iter().find(|(name, _)| name.as_str() == attribute);
        given.map(|(_, value)| value.as_bytes())
    }

    fn body(&self) -> Option<&[u8]> {
        self.arguments.data.as_deref().map(str::as_bytes)
    }

    fn is_trusted(&self) -> bool {
        self.is_trusted
    }
}

/// Verifies tokens as a server would. Client records are the server's alone.
struct Tokens {
    verifier: Option<Arc<jwt::Verifier>>,
    now: Timestamp,
}

impl Lookup for Tokens {
    fn claims(&self, token: &[u8]) -> Option<Arc<Claims>> {
        self.verifier.as_ref()?.claims(token, self.now)
    }

    fn account<R: Request>(&self, _: &View<'_, R, Self>) -> Option<Arc<str>> {
        None
    }
}
