//! What happened in a run, as clients and the network saw it.

use std::collections::BTreeMap;

use tidegate::rules::Scope;
use tidegate::{CounterId, Ruling};

use crate::scenario::Shard;
use crate::time::{Micros, Span};

#[derive(Debug, Default)]
pub(crate) struct History {
    pub(crate) counts: Vec<Count>,
    /// In the order in which they reached a node.
    pub(crate) requests: Vec<Request>,
    /// For each node: its failed calls, open breakers, pauses and deaths.
    pub(crate) setbacks: Vec<Vec<Span>>,
    /// Charges that a store made for a node that never got the reply.
    pub(crate) strays: Vec<Booked>,
    /// What a fixed window or a quota held after each operation on it.
    pub(crate) totals: Vec<Booked>,
    /// The leased units that no node accounted for in time.
    pub(crate) open_leases: BTreeMap<Lease, u64>,
    /// The shards that each counter was sent to.
    pub(crate) placement: BTreeMap<(CounterId, usize), Shard>,
    /// What the nodes and stores still held long after the last request.
    pub(crate) leftovers: Vec<String>,
    /// When each node got a reply from each shard.
    pub(crate) replies: BTreeMap<(usize, Shard), Vec<Micros>>,
    pub(crate) operations: u64,
    pub(crate) actions: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Request {
    pub(crate) client: usize,
    pub(crate) node: usize,
    /// Zero for the audit, which looks at every counter once all is quiet.
    pub(crate) cost: u64,
    /// From reaching the node until its decision, or until the node died.
    pub(crate) span: Span,
    /// Whether the node had yet to hear from a store, and so knew only its own clock.
    pub(crate) is_blind: bool,
    /// Whether all the node's breakers were open.
    pub(crate) is_cut_off: bool,
    pub(crate) answer: Option<Answer>,
    pub(crate) ending: Option<Ending>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Answer {
    pub(crate) is_allowed: bool,
    pub(crate) retry_after: Option<Micros>,
    /// One for each policy.
    pub(crate) verdicts: Vec<Verdict>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Verdict {
    pub(crate) ruling: Ruling,
    pub(crate) is_degraded: bool,
    pub(crate) remaining: Option<u64>,
}

/// How a request that got a ticket ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Ending {
    /// From giving the ticket up until the store must have heard of it.
    pub(crate) span: Span,
    /// The cost that the response stated. A client that hangs up gets none.
    pub(crate) cost: Option<u64>,
}

/// Units in a store.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Booked {
    pub(crate) counter: CounterId,
    pub(crate) region: usize,
    pub(crate) units: u64,
    pub(crate) at: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lease {
    pub(crate) counter: CounterId,
    pub(crate) region: usize,
    pub(crate) node: usize,
    /// The start of the second in which they were granted.
    pub(crate) second: Micros,
}

/// One count that a policy keeps.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Count {
    pub(crate) policy: usize,
    pub(crate) id: CounterId,
    /// Whose requests it counts, if not everybody's.
    pub(crate) client: Option<usize>,
    /// Where it is kept, unless its scope is [`Scope::Home`].
    pub(crate) region: usize,
    pub(crate) scope: Scope,
}

impl Count {
    pub(crate) fn is_in(&self, region: usize) -> bool {
        self.scope == Scope::Home || self.region == region
    }
}

impl History {
    /// From the first to the last of the setbacks of `node` that overlap `span`.
    pub(crate) fn setback(&self, node: usize, span: Span) -> Option<Span> {
        let setbacks = self.setbacks[node].iter().copied().filter(|it| it.overlaps(span));
        setbacks.reduce(|a, b| Span::new(a.from.min(b.from), a.to.max(b.to)))
    }

    pub(crate) fn is_set_back(&self, node: usize, span: Span) -> bool {
        self.setbacks[node].iter().any(|it| it.overlaps(span))
    }
}

impl Verdict {
    pub(crate) fn is_over(&self) -> bool {
        matches!(self.ruling, Ruling::Over { .. })
    }
}
