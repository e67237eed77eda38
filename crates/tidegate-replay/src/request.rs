//! A logged request, as the rules see it.

use std::net::IpAddr;

use tidegate::Verdict;
use tidegate::rules::{
    Attribute, Request, RuleOptions, RuleSet, Settle, Source, View, client_address, parse_cost,
};

use crate::log::{Column, Columns, Record};
use crate::needs::{SETTLED, settled_parts};

pub(crate) struct LoggedRequest<'a> {
    pub(crate) record: &'a Record,
    pub(crate) columns: &'a Columns,
    ip: Option<IpAddr>,
}

impl<'a> LoggedRequest<'a> {
    pub(crate) fn new(record: &'a Record, columns: &'a Columns, options: &RuleOptions) -> Self {
        let forwarded = record.get(Column::FORWARDED).map(str::as_bytes);
        let ip = record.peer.map(|peer| client_address(peer, forwarded.into_iter(), options).0);
        Self { record, columns, ip }
    }

    /// The address, or the name that the log has in its place.
    pub(crate) fn sender(&self) -> Option<String> {
        self.ip.map(|ip| ip.to_string()).or_else(|| self.record.get(Column::IP).map(Into::into))
    }

    pub(crate) fn response_field(&self, name: &str) -> Option<&'a str> {
        self.prefixed("response.", name)
    }

    /// The real cost, if the line gives it.
    pub(crate) fn settled(&self, settle: &Settle) -> Option<u64> {
        let number = |text: &str| parse_cost(text.as_bytes());
        let parts =
            settled_parts(settle).iter().filter_map(|part| number(self.response_field(part)?));
        self.prefixed("", SETTLED).and_then(number).or_else(|| parts.reduce(u64::saturating_add))
    }

    fn prefixed(&self, prefix: &str, name: &str) -> Option<&'a str> {
        let (column, _) =
            self.columns.extra().find(|(_, held)| held.strip_prefix(prefix) == Some(name))?;
        self.record.get(column)
    }
}

impl Request for LoggedRequest<'_> {
    fn ip(&self) -> Option<IpAddr> {
        self.ip
    }

    fn method(&self) -> Option<&str> {
        self.record.get(Column::METHOD)
    }

    fn host(&self) -> Option<&str> {
        self.record.get(Column::HOST)
    }

    fn target(&self) -> Option<&str> {
        self.record.get(Column::PATH)
    }

    fn header(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.prefixed("header.", name).map(str::as_bytes).into_iter()
    }

    fn supplied(&self, attribute: &str) -> Option<&[u8]> {
        let value = if attribute == "ip" {
            self.record.get(Column::IP)
        } else {
            self.prefixed("", attribute)
        };
        value.map(str::as_bytes)
    }

    /// Most logs have the client in place of the proxy, so they cannot say who set a header.
    fn is_trusted(&self) -> bool {
        true
    }
}

/// Names clients for a report, which may travel further than the log did.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ClientNames {
    pub(crate) full_keys: bool,
}

impl ClientNames {
    /// Shorter than any credential worth the name.
    const SECRET_LENGTH: usize = 20;
    const MAX_LENGTH: usize = 200;

    pub(crate) fn of(self, verdict: &Verdict, request: &LoggedRequest, rules: &RuleSet) -> String {
        let key = verdict.rule.key.attributes();
        if key.is_empty() {
            return "everybody".into();
        }
        let text = rules
            .position(&verdict.rule.name)
            .and_then(|rule| View::new(request, rules, &()).client_text(rule));
        let text = text.unwrap_or_else(|| verdict.client.id.to_string());
        let length = text.chars().count();
        let is_secret = verdict.client.address.is_none()
            && length >= Self::SECRET_LENGTH
            && key.iter().any(may_be_secret);
        let (head, tail) = match length {
            _ if self.full_keys => return text,
            _ if is_secret => (8, 4),
            0..=Self::MAX_LENGTH => return text,
            _ => (Self::MAX_LENGTH, 0),
        };
        text.chars().take(head).chain(['…']).chain(text.chars().skip(length - tail)).collect()
    }
}

fn may_be_secret(attribute: &Attribute) -> bool {
    let name = attribute.name().to_ascii_lowercase();
    matches!(attribute.source(), Source::Bearer | Source::Cookie)
        || ["key", "token", "auth", "secret", "session", "cookie", "pass"]
            .iter()
            .any(|word| name.contains(word))
}
