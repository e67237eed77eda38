//! `match` and `except`: which requests something applies to.

mod de;
mod glob;
mod pattern;
mod route;

use std::fmt;

pub(super) use pattern::Pattern;
pub(super) use route::{Route, Segment};

use super::{Attribute, ParseError, Source, joined};

/// A choice of clauses, each of which tests some attributes. It holds if any clause does.
#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub(super) clauses: Vec<Clause>,
}

/// Holds if all of its tests do.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Clause {
    pub(super) tests: Vec<Test>,
}

/// Holds if the attribute fits any of the patterns.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Test {
    pub(super) attribute: Attribute,
    pub(super) patterns: Vec<Pattern>,
}

impl Condition {
    /// Holds if each attribute fits its value, glob, path pattern or network.
    pub fn all<'a>(
        fields: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, ParseError> {
        let test = |(attribute, pattern): (&str, &str)| {
            let attribute = attribute.parse()?;
            let patterns = vec![Pattern::parse(&attribute, pattern)?];
            Ok(Test::new(attribute, patterns))
        };
        let tests = fields.into_iter().map(test).collect::<Result<_, _>>()?;
        Ok(Self { clauses: vec![Clause::new(tests)] })
    }

    /// Holds if this condition or the other does.
    pub fn or(mut self, other: Self) -> Self {
        self.clauses.extend(other.clauses);
        self
    }

    /// Every attribute that is tested.
    pub fn attributes(&self) -> impl Iterator<Item = &Attribute> {
        self.clauses.iter().flat_map(|clause| &clause.tests).map(|test| &test.attribute)
    }

    pub(super) fn routes(&self) -> impl Iterator<Item = &Route> {
        self.clauses.iter().flat_map(Clause::routes)
    }
}

impl Clause {
    fn new(mut tests: Vec<Test>) -> Self {
        // The body comes last, so that it is only read once everything else fits.
        tests.sort_by_key(|test| test.attribute.source() == Source::Body);
        Self { tests }
    }

    fn routes(&self) -> impl Iterator<Item = &Route> {
        self.tests.iter().flat_map(|test| &test.patterns).filter_map(|pattern| match pattern {
            Pattern::Route(route) => Some(route),
            _ => None,
        })
    }
}

impl Test {
    fn new(attribute: Attribute, mut patterns: Vec<Pattern>) -> Self {
        let [get, head] = ["GET", "HEAD"].map(|method| Pattern::Exact(method.to_owned()));
        // Backends answer HEAD with their GET handler.
        if attribute.source() == Source::Method
            && patterns.contains(&get)
            && !patterns.contains(&head)
        {
            patterns.push(head);
        }
        Self { attribute, patterns }
    }

    /// Whether a request without the attribute passes.
    pub(super) fn accepts_missing(&self) -> bool {
        self.patterns.iter().any(|pattern| matches!(pattern, Pattern::Present(false)))
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&joined(&self.clauses, "; or "))
    }
}

impl fmt::Display for Clause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.tests.is_empty() {
            return f.write_str("every request");
        }
        f.write_str(&joined(&self.tests, " and "))
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {}", self.attribute, joined(&self.patterns, " or "))
    }
}
