//! Finds rules that no request can match. It may miss one, but never accuses one wrongly.

use super::condition::{Clause, Pattern, Segment, Test};
use super::{Attribute, Cidrs, Rule, RuleOptions, Source, nearest};

const METHODS: [&str; 9] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE"];

impl Rule {
    /// Why no request can match, if none can. `why_absent` tells of attributes that none has.
    pub fn why_never_matched(
        &self,
        options: &RuleOptions,
        why_absent: impl Fn(&Attribute) -> Option<String>,
    ) -> Option<String> {
        let everything = [Clause { tests: Vec::new() }];
        let clauses = self.matches.as_ref().map_or(&everything[..], |matches| &matches.clauses);
        let reason = |clause: &Clause| {
            let mut exceptions = self.except.iter().flat_map(|except| &except.clauses);
            if exceptions.any(|exception| exception.covers(clause)) {
                return Some("its `except` covers all that it matches".to_owned());
            }
            let mut tests = clause.tests.iter().filter(|test| !test.accepts_missing());
            tests.find_map(|test| why_absent(&test.attribute).or_else(|| test.why_failed(options)))
        };
        clauses.iter().map(reason).collect::<Option<Vec<_>>>()?.pop()
    }
}

impl Clause {
    fn covers(&self, other: &Self) -> bool {
        self.tests.iter().all(|wide| {
            let same = other.tests.iter().find(|narrow| narrow.attribute == wide.attribute);
            let covered = |pattern| wide.patterns.iter().any(|wide| wide.covers(pattern));
            match same {
                Some(narrow) => narrow.patterns.iter().all(covered),
                None => wide.patterns.iter().any(
                    |pattern| matches!(pattern, Pattern::Route(all) if all.segments == [Segment::Any]),
                ),
            }
        })
    }
}

impl Test {
    fn why_failed(&self, options: &RuleOptions) -> Option<String> {
        let reason = |pattern: &Pattern| match pattern {
            Pattern::Networks(networks) => [("exempt", &options.exempt), ("block", &options.block)]
                .iter()
                .find(|(_, list)| holds(list, networks))
                .map(|(list, _)| format!("all its addresses are in `{list}`")),
            Pattern::Exact(method) if self.attribute.source() == Source::Method => {
                let meant = nearest(method, METHODS).filter(|meant| meant != method)?;
                Some(format!("`{method}` is no method; did you mean `{meant}`?"))
            }
            _ => None,
        };
        self.patterns.iter().map(reason).collect::<Option<Vec<_>>>()?.pop()
    }
}

impl Pattern {
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::Exact(value)) => self.fits(value.as_bytes()),
            (Self::Networks(wide), Self::Networks(narrow)) => holds(wide, narrow),
            (Self::Route(wide), Self::Route(narrow)) => covers(&wide.segments, &narrow.segments),
            _ => self == other,
        }
    }
}

fn covers(wide: &[Segment], narrow: &[Segment]) -> bool {
    let (wide, rest) = match wide {
        [start @ .., Segment::Any] => (start, 0..=usize::MAX),
        _ => (wide, 0..=0),
    };
    let fits = |(wide, narrow): (&Segment, &Segment)| match (wide, narrow) {
        (Segment::Any, _) | (_, Segment::Any) => wide == narrow,
        (_, Segment::Literal(text)) => wide.fit(text, <[u8]>::eq_ignore_ascii_case).is_some(),
        _ => wide == narrow,
    };
    narrow.len().checked_sub(wide.len()).is_some_and(|more| rest.contains(&more))
        && wide.iter().zip(narrow).all(fits)
}

fn holds(wide: &Cidrs, narrow: &Cidrs) -> bool {
    narrow.networks().iter().all(|network| wide.contains_network(network))
}
