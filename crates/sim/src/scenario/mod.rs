//! What one run consists of: a fleet, its rules, its clients and what goes wrong.

mod policy;
mod random;

use std::fmt;

pub(crate) use self::policy::{Kind, Policy};
use crate::time::{MILLISECOND, Micros, SECOND, Span};

/// How long a decision may wait for its own region's store, and for another's.
pub(crate) const NEAR_TIMEOUT: Micros = 50 * MILLISECOND;
pub(crate) const FAR_TIMEOUT: Micros = 250 * MILLISECOND;

/// One way between two regions.
pub(crate) const DISTANCE: Micros = 40 * MILLISECOND;

pub(crate) const SYNC_INTERVAL: Micros = 500 * MILLISECOND;

/// Shared counting must resume this soon after a fault ends.
pub(crate) const RECOVERY: Micros = 2 * SECOND;

/// Everything that a run depends on.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) seed: u64,
    /// When clients send.
    pub(crate) span: Span,
    pub(crate) fleet: Fleet,
    pub(crate) policies: Vec<Policy>,
    pub(crate) clients: Vec<Client>,
    pub(crate) faults: Vec<Fault>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fleet {
    pub(crate) nodes: usize,
    pub(crate) regions: usize,
    /// Of each region's store. With none, the one node counts in its embedded store.
    pub(crate) shards: usize,
    /// The longest that a message takes within a region. The shortest is a fifth of it.
    pub(crate) latency: Micros,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Client {
    pub(crate) rhythm: Rhythm,
    pub(crate) routing: Routing,
    /// The average time from one request to the next.
    pub(crate) interval: Micros,
    /// Each request costs from 1 to this.
    pub(crate) max_cost: u64,
    /// The application takes up to this long to answer.
    pub(crate) max_work: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rhythm {
    /// At random, independent times.
    Steady,
    /// About so many at once, then silence.
    Bursty(u64),
    /// One at a time: the next as soon as the last has ended, or after its `Retry-After`.
    Sequential,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Routing {
    Random,
    Sticky,
    /// Sticky, but to another node after each such period.
    Moving(Micros),
    /// Most go to a few nodes.
    Skewed,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    pub(crate) span: Span,
    pub(crate) what: Trouble,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trouble {
    /// Calls to the shard wait, and run when it thaws.
    Frozen(Shard),
    /// The shard refuses connections.
    Down(Shard),
    /// So many calls in a hundred are lost or late, on the way there or back.
    Flaky(Shard, u8),
    /// The shard loses all its state.
    Emptied(Shard),
    /// The node reaches no store.
    Isolated(usize),
    /// No message passes between this region and the others.
    Severed(usize),
    /// The node does nothing, though its clock runs.
    Paused(usize),
    /// The node dies, and a new one takes its place.
    Crashed(usize),
    /// The node shuts down in good order, and a new one takes its place.
    Restarted(usize),
    /// The node's clock is wrong by so much from the start.
    Skewed(usize, i64),
    /// The node's wall clock jumps by so much.
    Stepped(usize, i64),
    /// Every node reloads, at some time in the span, and takes each policy's `resized`.
    Reloaded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Shard {
    pub(crate) region: usize,
    pub(crate) index: usize,
}

impl Fleet {
    pub(crate) fn region_of(self, node: usize) -> usize {
        node % self.regions
    }

    pub(crate) fn nodes_in(self, region: usize) -> usize {
        (self.nodes + self.regions - 1 - region) / self.regions
    }

    /// The longest round trip of a call that meets no fault.
    pub(crate) fn round_trip(self) -> Micros {
        2 * (self.latency + if self.regions > 1 { DISTANCE } else { 0 })
    }
}

impl Trouble {
    pub(crate) fn is_about_clocks(self) -> bool {
        matches!(self, Self::Skewed(..) | Self::Stepped(..))
    }

    /// Whether it can fail a call from `node` to `shard`.
    pub(crate) fn lies_between(self, fleet: Fleet, node: usize, shard: Shard) -> bool {
        match self {
            Self::Frozen(it) | Self::Down(it) | Self::Flaky(it, _) => it == shard,
            Self::Isolated(it) => it == node,
            Self::Severed(it) => (fleet.region_of(node) == it) != (shard.region == it),
            _ => false,
        }
    }
}

impl Scenario {
    pub(crate) fn when(&self, is_it: impl Fn(Trouble) -> bool) -> impl Iterator<Item = Span> {
        self.faults.iter().filter(move |fault| is_it(fault.what)).map(|fault| fault.span)
    }

    /// When the last fault ends.
    pub(crate) fn healed_at(&self) -> Micros {
        self.faults.iter().map(|fault| fault.span.to).max().unwrap_or(self.span.from)
    }

    /// The same run with true clocks, if wrong ones are all that troubles it.
    pub(crate) fn with_true_clocks(&self) -> Option<Self> {
        let is_shared = self.fleet.shards > 0 && !self.faults.is_empty();
        let only_clocks = self.faults.iter().all(|fault| fault.what.is_about_clocks());
        (is_shared && only_clocks).then(|| Self { faults: Vec::new(), ..self.clone() })
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed {}, traffic during {:?}\n{:?}", self.seed, self.span, self.fleet)?;
        self.policies.iter().try_for_each(|policy| writeln!(f, "{policy:?}"))?;
        self.clients.iter().try_for_each(|client| writeln!(f, "{client:?}"))?;
        self.faults.iter().try_for_each(|fault| writeln!(f, "{fault:?}"))
    }
}
