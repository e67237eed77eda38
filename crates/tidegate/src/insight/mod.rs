//! Who sends the most and who is refused the most, on this node, in bounded memory.

mod sampler;

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tidegate_core::rules::{Client, Rule};
use tidegate_core::sketch::Sketch;
use tidegate_core::{ClientId, Timestamp};

use self::sampler::Sampler;
use crate::{Ruling, Verdict};

/// How far back [`Insight::top`] looks, the minute in progress included.
pub const TOP_MINUTES: u64 = 5;
/// How far back [`Insight::recent_denials`] looks: long enough for a customer to call support.
pub const DENIAL_MINUTES: u64 = 15;
/// Pairs of rule and client held per ranking and minute: about 10 MB in all when every one is full.
const PAIRS_PER_MINUTE: usize = 1024;

thread_local! {
    // One for each ranking, so that heavy traffic does not thin out rare refusals.
    static SAMPLERS: [Sampler; 3] = const { [Sampler::new(), Sampler::new(), Sampler::new()] };
}

/// What clients are ranked by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ranking {
    /// Requests that a rule covered, whatever it decided.
    Requests,
    /// Requests that a rule refused.
    Refused,
    /// Requests that a shadow rule would have refused.
    ShadowRefused,
}

/// One client's count under one rule.
#[derive(Debug, Clone)]
pub struct Tally {
    /// The rule that counted.
    pub rule: Arc<Rule>,
    /// Whom it counted.
    pub client: Client,
    /// Exact in light traffic. Past 1,000 a second on a thread or 1,024 clients a minute, an estimate.
    pub count: u64,
    /// When it was last counted.
    pub last: Timestamp,
}

/// Rankings of recent clients. Give it to the limiter's builder, which feeds it every verdict.
#[derive(Debug, Default)]
pub struct Insight {
    rankings: [Mutex<VecDeque<Minute>>; 3],
}

#[derive(Debug)]
struct Minute {
    number: u64,
    last_seen: Sketch<Pair, Timestamp>,
}

/// A rule and a client. The rule goes by name, so that a reload does not split a count.
#[derive(Debug, Clone)]
struct Pair(Arc<Rule>, Client);

impl PartialEq for Pair {
    fn eq(&self, other: &Self) -> bool {
        self.1.id == other.1.id && self.0.name == other.0.name
    }
}

impl Eq for Pair {}

impl Hash for Pair {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.1.id, &self.0.name).hash(state);
    }
}

impl Insight {
    /// Counts a verdict. Under load it takes a sample, so most calls touch no shared memory.
    #[inline]
    pub(crate) fn observe(&self, verdict: &Verdict, now: Timestamp) {
        match verdict.ruling {
            Ruling::Skipped => return,
            Ruling::Over { .. } if verdict.shadow => {
                self.sample(Ranking::ShadowRefused, verdict, now)
            }
            Ruling::Over { .. } => self.sample(Ranking::Refused, verdict, now),
            _ => {}
        }
        self.sample(Ranking::Requests, verdict, now);
    }

    /// The `count` highest tallies of the last [`TOP_MINUTES`] under the `wanted` rules, highest first.
    pub fn top(
        &self,
        ranking: Ranking,
        now: Timestamp,
        count: usize,
        wanted: impl Fn(&Rule) -> bool,
    ) -> Vec<Tally> {
        let mut tallies = self.tallies(ranking, now, TOP_MINUTES, |pair| wanted(&pair.0));
        tallies.truncate(count);
        tallies
    }

    /// The rules that refused `client` in the last [`DENIAL_MINUTES`], most refusals first.
    pub fn recent_denials(&self, client: ClientId, now: Timestamp) -> Vec<Tally> {
        self.tallies(Ranking::Refused, now, DENIAL_MINUTES, |pair| pair.1.id == client)
    }

    #[inline]
    fn sample(&self, ranking: Ranking, verdict: &Verdict, now: Timestamp) {
        if let Some(weight) = SAMPLERS.with(|samplers| samplers[ranking as usize].take(now)) {
            self.add(ranking, verdict, weight, now);
        }
    }

    #[cold]
    fn add(&self, ranking: Ranking, verdict: &Verdict, weight: u64, now: Timestamp) {
        let number = minute_of(now);
        let mut minutes = self.rankings[ranking as usize].lock();
        if minutes.front().is_none_or(|newest| newest.number < number) {
            minutes.retain(|minute| minute.number + DENIAL_MINUTES > number);
            minutes.push_front(Minute { number, last_seen: Sketch::new(PAIRS_PER_MINUTE) });
        }
        let pair = Pair(verdict.rule.clone(), verdict.client);
        *minutes[0].last_seen.add(pair, weight, || now) = now;
    }

    fn tallies(
        &self,
        ranking: Ranking,
        now: Timestamp,
        span: u64,
        wanted: impl Fn(&Pair) -> bool,
    ) -> Vec<Tally> {
        // Copied out first: requests wait for this lock.
        let held: Vec<_> = self.rankings[ranking as usize]
            .lock()
            .iter()
            .filter(|minute| minute.number + span > minute_of(now))
            .flat_map(|minute| minute.last_seen.iter())
            .filter(|(pair, ..)| wanted(pair))
            .map(|(pair, count, last)| (pair.clone(), count, *last))
            .collect();
        #[expect(
            clippy::mutable_key_type,
            reason = "a pair goes by its rule's name, which is fixed"
        )]
        let mut sums = HashMap::default();
        for (pair, count, last) in held {
            sums.entry(pair).or_insert((0, last)).0 += count;
        }
        let mut tallies: Vec<_> = sums
            .into_iter()
            .map(|(Pair(rule, client), (count, last))| Tally { rule, client, count, last })
            .collect();
        tallies.sort_unstable_by_key(|tally| (Reverse(tally.count), tally.client.id.to_bytes()));
        tallies
    }
}

fn minute_of(time: Timestamp) -> u64 {
    time.as_micros() / 60_000_000
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tidegate_core::rules::Rate;

    use super::*;
    use crate::{Clock, Limiter, Settings};

    #[test]
    fn ranks_recent_clients_and_forgets_old_ones() {
        let rule = Rule::limit("api", Rate::per_hour(2)).with_key("user".parse().unwrap());
        let (insight, clock) =
            (Arc::<Insight>::default(), Clock::manual(Timestamp::from_secs(600)));
        let builder = Limiter::builder(Settings { rules: vec![rule], ..Settings::default() });
        let limiter = builder.clock(clock.clone()).insight(Arc::clone(&insight)).build().unwrap();
        let send = |user| {
            limiter.check_rule("api", user, 1).unwrap().now().ok().unwrap().verdicts[0].client.id
        };
        let top = |ranking| -> Vec<_> {
            insight
                .top(ranking, clock.now(), 2, |_| true)
                .iter()
                .map(|it| (it.client.id, it.count))
                .collect()
        };

        let [heavy, ..] = ["heavy", "heavy", "heavy", "light"].map(send);
        clock.advance(Duration::from_secs(60));
        let [.., steady] = ["heavy", "steady", "steady"].map(send);
        assert_eq!(top(Ranking::Requests), [(heavy, 4), (steady, 2)]);
        assert_eq!(top(Ranking::Refused), [(heavy, 2)]);

        clock.advance(Duration::from_secs(60 * TOP_MINUTES));
        assert_eq!(top(Ranking::Requests), []);
        assert_eq!(insight.recent_denials(heavy, clock.now())[0].count, 2);
        clock.advance(Duration::from_secs(60 * DENIAL_MINUTES));
        assert!(insight.recent_denials(heavy, clock.now()).is_empty());
    }
}
