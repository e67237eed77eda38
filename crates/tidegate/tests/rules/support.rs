use std::net::IpAddr;

use tidegate::config::{Config, ConfigError};
use tidegate::rules::{Invalid, Match, Request, RuleSet, View};
use tidegate::{ClientId, Digester};

pub(crate) fn parse(yaml: &str) -> Result<Config, ConfigError> {
    let variables = [("PORT", "6380"), ("EMPTY", ""), ("TRICK", "a: [b} #c\n"), ("YES", "true")];
    Config::parse_with(yaml, "conf/test.yaml", |name| {
        variables.iter().find(|(set, _)| *set == name).map(|(_, value)| value.to_string())
    })
}

#[track_caller]
pub(crate) fn config(yaml: &str) -> Config {
    parse(yaml).unwrap_or_else(|error| panic!("{error}"))
}

pub(crate) struct Rules(pub(crate) RuleSet);

impl Rules {
    #[track_caller]
    pub(crate) fn of(yaml: &str) -> Self {
        let settings = config(yaml).settings;
        Self(RuleSet::new(settings.rules, settings.options).unwrap())
    }

    /// One rule, with these fields beside its name and limit.
    #[track_caller]
    pub(crate) fn one(fields: &str) -> Self {
        Self::of(&format!(
            "trusted_headers: [x-plan]\nmax_body: 1KiB\nrules: [{{ name: r, limit: 1/m, {fields} }}]"
        ))
    }

    pub(crate) fn apply(&self, request: &impl Request) -> Result<Vec<Match>, Invalid> {
        let (view, digester) = (View::new(request, &self.0, &()), Digester::stable(b""));
        view.candidates().filter_map(|rule| view.apply(rule, &digester).transpose()).collect()
    }

    #[track_caller]
    pub(crate) fn covers(&self, request: &impl Request) -> bool {
        self.apply(request).unwrap().iter().any(|matched| matched.client.is_some())
    }

    #[track_caller]
    pub(crate) fn client(&self, request: &impl Request) -> ClientId {
        self.apply(request).unwrap()[0].client.expect("a client").id
    }

    #[track_caller]
    pub(crate) fn status(&self, request: &impl Request) -> u16 {
        self.apply(request).map_or_else(|invalid| invalid.status(), |_| 200)
    }
}

/// A request as it arrives over HTTP.
#[derive(Clone, Debug)]
pub(crate) struct Sent {
    ip: IpAddr,
    method: String,
    target: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Option<Vec<u8>>,
    is_trusted: bool,
}

pub(crate) fn request(method: &str, target: &str) -> Sent {
    Sent {
        ip: [192, 0, 2, 1].into(),
        method: method.into(),
        target: target.into(),
        headers: Vec::new(),
        body: None,
        is_trusted: false,
    }
}

pub(crate) fn get(target: &str) -> Sent {
    request("GET", target)
}

pub(crate) fn post(content_type: &str, body: impl Into<Vec<u8>>) -> Sent {
    Sent { body: Some(body.into()), ..request("POST", "/").with("content-type", content_type) }
}

impl Sent {
    pub(crate) fn with(mut self, header: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((header.into(), value.into()));
        self
    }

    pub(crate) fn at(self, ip: &str) -> Self {
        Self { ip: ip.parse().unwrap(), ..self }
    }

    pub(crate) fn trusted(self) -> Self {
        Self { is_trusted: true, ..self }
    }
}

impl Request for Sent {
    fn ip(&self) -> Option<IpAddr> {
        Some(self.ip)
    }

    fn method(&self) -> Option<&str> {
        Some(&self.method)
    }

    fn host(&self) -> Option<&str> {
        str::from_utf8(self.header("host").next()?).ok()
    }

    fn target(&self) -> Option<&str> {
        Some(&self.target)
    }

    fn header(&self, wanted: &str) -> impl Iterator<Item = &[u8]> {
        self.headers.iter().filter(move |(name, _)| name == wanted).map(|(_, value)| &value[..])
    }

    fn body(&self) -> Option<&[u8]> {
        self.body.as_deref()
    }

    fn is_trusted(&self) -> bool {
        self.is_trusted
    }
}
