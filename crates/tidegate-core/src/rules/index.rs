//! Finds the few rules that a request may match without trying them all.
//!
//! Each clause of a `match` is filed under the one test that it shares with the fewest others, by
//! a hash of what a value must contain to pass that test. Clauses that look at the same part of the
//! same attribute share a table, so a request pays one look-up per table, however many rules there
//! are. The result may hold rules that do not match, and never misses one that does.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hasher};
use std::net::IpAddr;

use foldhash::fast::{FixedState, RandomState};
use ipnet::IpNet;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::Look;
use regex_syntax::hir::literal::{Extractor, Literal};
use smallvec::SmallVec;

use super::condition::{Clause, Pattern, Route, Segment, Test};
use super::request::path::segments;
use super::{Attribute, Rule, Source};

/// Positions of rules, in order.
pub(super) type Candidates = SmallVec<[u32; 12]>;

#[derive(Debug)]
pub(super) struct Index {
    /// The rules that every request has to try.
    pub(super) always: Candidates,
    pub(super) tables: Vec<Table>,
}

#[derive(Debug)]
pub(super) struct Table {
    pub(super) attribute: Attribute,
    part: Part,
    rules: HashMap<u64, SmallVec<[u32; 2]>, RandomState>,
}

/// The part of a value that is hashed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Part {
    Whole,
    Prefix(usize),
    Suffix(usize),
    /// The segments of a path whose bits are set.
    Segments(u32),
    Network(u8),
}

/// A table, and a place in it.
type Slot<'a> = (&'a Attribute, Part, u64);

impl Index {
    /// Indexes `rules` by the attributes whose source is `usable`.
    pub(super) fn new<'a>(
        rules: impl Iterator<Item = (usize, &'a Rule)>,
        usable: impl Fn(Source) -> bool,
    ) -> Self {
        let choices_in = |clause: &'a Clause| -> Vec<Vec<Slot<'a>>> {
            clause
                .tests
                .iter()
                .filter(|test| usable(test.attribute.source()))
                .filter_map(slots)
                .collect()
        };
        let mut always = Candidates::new();
        let mut clauses = Vec::new();
        for (position, rule) in rules {
            match &rule.matches {
                Some(condition) => {
                    clauses.extend(
                        condition
                            .clauses
                            .iter()
                            .map(|clause| (position as u32, choices_in(clause))),
                    );
                }
                None => always.push(position as u32),
            }
        }
        let mut crowding = HashMap::<Slot<'a>, usize>::new();
        for slot in clauses.iter().flat_map(|(_, choices)| choices).flatten() {
            *crowding.entry(*slot).or_default() += 1;
        }
        let mut filed = BTreeMap::<_, Vec<(u64, u32)>>::new();
        for (rule, choices) in clauses {
            match choices
                .into_iter()
                .min_by_key(|slots| slots.iter().map(|slot| crowding[slot]).max())
            {
                Some(slots) => slots.into_iter().for_each(|(attribute, part, hash)| {
                    filed.entry((attribute, part)).or_default().push((hash, rule));
                }),
                None => always.push(rule),
            }
        }
        let mut tables = Vec::new();
        for ((attribute, part), entries) in filed {
            // Trying one rule is no slower than looking it up.
            if entries.iter().all(|(_, rule)| *rule == entries[0].1) {
                always.push(entries[0].1);
                continue;
            }
            let mut table = Table { attribute: attribute.clone(), part, rules: HashMap::default() };
            entries
                .into_iter()
                .for_each(|(hash, rule)| table.rules.entry(hash).or_default().push(rule));
            tables.push(table);
        }
        put_in_order(&mut always);
        Self { always, tables }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.always.is_empty() && self.tables.is_empty()
    }
}

#[inline]
pub(super) fn put_in_order(rules: &mut Candidates) {
    if rules.len() > 1 {
        rules.sort_unstable();
        rules.dedup();
    }
}

impl Table {
    /// Adds the rules that are filed under `value`.
    #[inline]
    pub(super) fn look_up(&self, value: &[u8], found: &mut Candidates) {
        let hash = match self.part {
            Part::Whole => Some(hash(value)),
            Part::Prefix(length) => value.get(..length).map(hash_in_any_case),
            Part::Suffix(length) => value.len().checked_sub(length).map(|at| hash(&value[at..])),
            Part::Segments(chosen) => {
                let wanted = (u32::BITS - chosen.leading_zeros()) as usize;
                let all = segments(value).take(wanted).enumerate();
                Some(hash_segments(
                    all.filter(|(at, _)| chosen >> at & 1 == 1).map(|(_, segment)| segment),
                ))
            }
            Part::Network(_) => None,
        };
        self.add(hash, found);
    }

    /// Adds the rules that are filed under a network that holds `address`.
    pub(super) fn look_up_address(&self, address: IpAddr, found: &mut Candidates) {
        if let Part::Network(length) = self.part {
            self.add(IpNet::new(address.to_canonical(), length).ok().map(hash_network), found);
        }
    }

    #[inline]
    fn add(&self, hash: Option<u64>, found: &mut Candidates) {
        for &rule in hash.and_then(|hash| self.rules.get(&hash)).map_or(&[][..], SmallVec::as_slice)
        {
            found.push(rule);
        }
    }
}

/// Where a test can be filed, if every one of its patterns has something fixed in it.
fn slots(test: &Test) -> Option<Vec<Slot<'_>>> {
    let mut slots = Vec::new();
    let mut add = |(part, hash)| slots.push((&test.attribute, part, hash));
    for pattern in &test.patterns {
        match pattern {
            Pattern::Exact(text) => add((Part::Whole, hash(text.as_bytes()))),
            Pattern::Glob(glob) => add(fixed_end(glob)?),
            Pattern::Route(route) => add(fixed_segments(route)?),
            Pattern::Networks(set) => {
                set.networks().iter().for_each(|network| {
                    add((Part::Network(network.prefix_len()), hash_network(*network)))
                });
            }
            Pattern::Regex(regex) => fixed_starts(regex.as_str())?.into_iter().for_each(&mut add),
            Pattern::Present(_) => return None,
        }
    }
    Some(slots)
}

/// The longer of a glob's fixed start and fixed end.
fn fixed_end(glob: &str) -> Option<(Part, u64)> {
    let prefix = glob.split(['*', '?']).next()?;
    let suffix = glob.rsplit(['*', '?']).next()?;
    match (prefix.len(), suffix.len()) {
        (0, 0) => None,
        (start, end) if start >= end => {
            Some((Part::Prefix(start), hash_in_any_case(prefix.as_bytes())))
        }
        (_, end) => Some((Part::Suffix(end), hash(suffix.as_bytes()))),
    }
}

/// The texts of which a value must start with one, to fit an anchored regular expression.
fn fixed_starts(regex: &str) -> Option<Vec<(Part, u64)>> {
    let syntax = ParserBuilder::new().unicode(false).utf8(false).build().parse(regex).ok()?;
    if !syntax.properties().look_set_prefix().contains(Look::Start) {
        return None;
    }
    let starts = Extractor::new().limit_class(1).extract(&syntax);
    let slot = |start: &[u8]| (Part::Prefix(start.len()), hash_in_any_case(start));
    let starts = starts.literals()?.iter().map(Literal::as_bytes);
    starts.map(|start| (!start.is_empty()).then(|| slot(start))).collect()
}

/// The literal segments that come before a route's first `**`.
fn fixed_segments(route: &Route) -> Option<(Part, u64)> {
    let placed = route
        .segments
        .iter()
        .take_while(|segment| **segment != Segment::Any)
        .take(u32::BITS as usize);
    let literals = placed.enumerate().filter_map(|(at, segment)| match segment {
        Segment::Literal(literal) => Some((at, &**literal)),
        _ => None,
    });
    let chosen = literals.clone().fold(0, |bits, (at, _)| bits | 1 << at);
    (chosen != 0)
        .then(|| (Part::Segments(chosen), hash_segments(literals.map(|(_, literal)| literal))))
}

// The seed can be fixed: only the operator's values fill the tables.
#[inline]
fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write(bytes);
    hasher.finish()
}

#[inline]
fn hash_in_any_case(bytes: &[u8]) -> u64 {
    hash_segments(std::iter::once(bytes))
}

fn hash_network(network: IpNet) -> u64 {
    FixedState::default().hash_one(network.network())
}

/// The same in any letter case: setting this bit of each byte makes a capital letter small.
#[inline]
fn hash_segments<'a>(segments: impl Iterator<Item = &'a [u8]>) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    for chunk in segments.flat_map(|segment| segment.chunks(8)) {
        hasher.write_u64(chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte | 0x20)));
    }
    hasher.finish()
}
