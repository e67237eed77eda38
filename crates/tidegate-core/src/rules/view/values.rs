//! The values of attributes.

use std::borrow::Cow;
use std::net::IpAddr;

use super::{Lookup, View};
use crate::rules::request::path::{self, Path};
use crate::rules::request::{body, fields};
use crate::rules::{Attribute, Claims, Condition, Invalid, Request, Source, parse_address};

impl<'a, R: Request, L: Lookup> View<'a, R, L> {
    /// The value of an attribute, unless it is missing or empty.
    pub fn value(&self, attribute: &Attribute) -> Result<Option<Cow<'_, [u8]>>, Invalid> {
        self.single_value(attribute, None)
    }

    /// The client's address.
    #[inline]
    pub fn ip(&self) -> Option<IpAddr> {
        *self.ip.get_or_init(|| {
            self.request.ip().or_else(|| parse_address(self.request.supplied("ip")?))
        })
    }

    /// The one value that all copies of an attribute must have. `routes` define `param.NAME`.
    #[inline]
    pub(super) fn single_value(
        &self,
        attribute: &Attribute,
        routes: Option<&Condition>,
    ) -> Result<Option<Cow<'_, [u8]>>, Invalid> {
        self.check_readable(attribute)?;
        let mut first: Option<Cow<'_, [u8]>> = None;
        let mut differs = false;
        self.each_value(attribute, routes, |value| match &first {
            Some(first) => differs |= *first != value,
            None => first = Some(value),
        });
        if differs {
            return Err(Invalid::Conflict(attribute.clone()));
        }
        Ok(first.filter(|value| !value.is_empty()))
    }

    /// Refuses to go on as if a field were missing when the body cannot be searched.
    #[inline]
    pub(super) fn check_readable(&self, attribute: &Attribute) -> Result<(), Invalid> {
        if attribute.source() == Source::Body && self.request.supplied(attribute.as_str()).is_none()
        {
            return self.check_body();
        }
        Ok(())
    }

    fn check_body(&self) -> Result<(), Invalid> {
        let Some(body) = self.body()?.filter(|body| !body.is_empty()) else { return Ok(()) };
        let is_plain =
            |coding: &[u8]| coding.is_empty() || coding.eq_ignore_ascii_case(b"identity");
        let is_compressed = !self.request.header("content-encoding").all(is_plain);
        if is_compressed || body::is_wide_json(body) { Err(Invalid::BodyEncoded) } else { Ok(()) }
    }

    /// Calls `found` with each copy of an attribute.
    #[inline]
    pub(super) fn each_value<'v>(
        &'v self,
        attribute: &Attribute,
        routes: Option<&Condition>,
        mut found: impl FnMut(Cow<'v, [u8]>),
    ) {
        if attribute.source() != Source::Header {
            return self.each_other_value(attribute, routes, &mut found);
        }
        let mut is_missing = true;
        for line in self.request.header(attribute.name()) {
            is_missing = false;
            found(line.trim_ascii().into());
        }
        if is_missing && let Some(value) = self.request.supplied(attribute.as_str()) {
            found(value.trim_ascii().into());
        }
    }

    fn each_other_value<'v>(
        &'v self,
        attribute: &Attribute,
        routes: Option<&Condition>,
        found: &mut dyn FnMut(Cow<'v, [u8]>),
    ) {
        let (request, name) = (self.request, attribute.name());
        let supplied = || request.supplied(attribute.as_str());
        let value = match attribute.source() {
            Source::Ip => self
                .ip()
                .map(|ip| ip.to_string().into_bytes().into())
                .or_else(|| supplied().map(Cow::from)),
            Source::Method => self.method().map(fields::uppercase),
            Source::Host => request.host().map(str::as_bytes).or_else(supplied).map(fields::host),
            Source::Path => self.path().map(|path| fields::lowercase(&path.normalised)),
            _ if let Some(value) = supplied() => Some(value.into()),
            Source::Header | Source::Caller => None,
            Source::Param => routes.and_then(|routes| self.param(routes, name)).map(Cow::from),
            Source::Account => self.account().map(|account| account.as_bytes().into()),
            Source::Query => {
                return fields::form(self.target().map_or(&[], path::query), name).for_each(found);
            }
            Source::Cookie => {
                return request
                    .header("cookie")
                    .flat_map(|line| fields::cookies(line, name))
                    .for_each(found);
            }
            Source::Bearer => return self.bearer_tokens().map(Cow::from).for_each(found),
            Source::Jwt => {
                let values = self.claims().map_or(&[][..], |claims| claims.get(name));
                return values.iter().for_each(|value| found(value.as_bytes().into()));
            }
            Source::Body => {
                let content_type = request.header("content-type").next().unwrap_or_default();
                return body::each_field(
                    self.body().ok().flatten().unwrap_or_default(),
                    content_type,
                    name,
                    found,
                );
            }
        };
        value.into_iter().for_each(found);
    }

    pub(super) fn method(&self) -> Option<&'a [u8]> {
        self.request.method().map(str::as_bytes).or_else(|| self.request.supplied("method"))
    }

    #[inline]
    fn target(&self) -> Option<&'a [u8]> {
        self.request.target().map(str::as_bytes).or_else(|| self.request.supplied("path"))
    }

    #[inline]
    pub(super) fn path(&self) -> Option<&Path<'a>> {
        self.path.get_or_init(|| self.target().map(Path::new)).as_ref()
    }

    pub(super) fn body(&self) -> Result<Option<&'a [u8]>, Invalid> {
        let limit = self.set.options().max_body;
        match self.request.body() {
            Some(body) if body.len() > limit => Err(Invalid::BodyTooLarge { limit }),
            body => Ok(body),
        }
    }

    fn param(&self, routes: &Condition, name: &str) -> Option<&[u8]> {
        self.path()?
            .readings()
            .find_map(|path| routes.routes().find_map(|route| route.capture(path, name)))
    }

    fn bearer_tokens(&self) -> impl Iterator<Item = &[u8]> {
        self.request.header("authorization").filter_map(fields::bearer)
    }

    fn claims(&self) -> Option<&Claims> {
        let verify = || {
            // Of two tokens, nobody knows which one the backend will believe.
            let mut tokens =
                self.request.supplied("bearer").into_iter().chain(self.bearer_tokens());
            let token = tokens.next()?;
            tokens.all(|other| other == token).then(|| self.lookup.claims(token))?
        };
        self.claims.get_or_init(verify).as_deref()
    }

    fn account(&self) -> Option<&str> {
        if self.account.get().is_none() {
            // The look-up gets a view of its own, in which there is no account yet to ask for.
            let inner = Self {
                account: None.into(),
                claims: self.claims.clone(),
                ..Self::new(self.request, self.set, self.lookup)
            };
            self.account.get_or_init(|| self.lookup.account(&inner));
        }
        self.account.get()?.as_deref()
    }
}
