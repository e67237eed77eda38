//! One process: a real limiter, and whatever waits on it.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tidegate::rules::Attributes;
use tidegate::store::Call;
use tidegate::{Check, Clock, Decision, Limiter, Settings, Ticket, Timestamp};
use tidegate_core::breaker::Breaker;

use super::link::Link;
use crate::scenario::{FAR_TIMEOUT, NEAR_TIMEOUT, SYNC_INTERVAL, Scenario, Shard, Trouble};
use crate::time::{Micros, SECOND};

pub(super) struct Node {
    /// Tells it from those that were in its place before.
    pub(super) life: u64,
    pub(super) limiter: Limiter,
    pub(super) clock: Clock,
    skew: i64,
    /// By region.
    pub(super) links: Vec<Arc<Link>>,
    pub(super) outbox: Receiver<(Shard, Call)>,
    /// Since when each open breaker has been.
    pub(super) outages: BTreeMap<Shard, Micros>,
    /// The regions whose stores have answered it.
    pub(super) has_heard: Vec<bool>,
    /// Whether clients are sent to it.
    pub(super) is_serving: bool,
    /// By request.
    pub(super) tickets: BTreeMap<usize, Ticket>,
    tasks: BTreeMap<usize, Task>,
    woken: (Sender<usize>, Receiver<usize>),
}

type Task = (Pin<Box<dyn Future<Output = Step>>>, Waker);

/// What a request, or the node itself, has been waiting for.
pub(super) enum Step {
    Decided(Box<Decision>),
    Finished,
    ShutDown,
}

struct Wakeup(usize, Sender<usize>);

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        _ = self.1.send(self.0);
    }
}

impl Node {
    pub(super) fn boot(
        scenario: &Scenario,
        index: usize,
        life: u64,
        settings: Settings,
        now: Micros,
    ) -> Self {
        let skew = scenario.faults.iter().map(|fault| match fault.what {
            Trouble::Skewed(node, by) if node == index => by,
            _ => 0,
        });
        let (skew, fleet): (i64, _) = (skew.sum(), scenario.fleet);
        // Upkeep follows the steady clock, which whole seconds leave in step with a true one.
        let fraction = skew % SECOND.cast_signed();
        let skew = skew - fraction;
        let clock = Clock::manual(Timestamp::from_micros(now.saturating_add_signed(skew)));
        clock.step(fraction);
        let mut builder = Limiter::builder(settings).clock(clock.clone()).seed(life);

        let (sender, outbox) = channel();
        let regions = if fleet.shards == 0 { 0 } else { fleet.regions };
        let links = Vec::from_iter((0..regions).map(|region| {
            let timeout = if region == fleet.region_of(index) { NEAR_TIMEOUT } else { FAR_TIMEOUT };
            Arc::new(Link {
                region,
                timeout: Duration::from_micros(timeout),
                nodes: fleet.nodes_in(region) as u32,
                breakers: (0..fleet.shards).map(|_| Breaker::default().into()).collect(),
                outbox: sender.clone(),
            })
        }));
        for link in &links {
            let name = if regions == 1 { "default".into() } else { region_name(link.region) };
            builder = builder.remote(name, Arc::clone(link) as _);
        }
        Self {
            life,
            limiter: builder.build().expect("a scenario's settings are valid"),
            clock,
            skew,
            links,
            outbox,
            outages: BTreeMap::new(),
            has_heard: vec![false; regions],
            is_serving: false,
            tickets: BTreeMap::new(),
            tasks: BTreeMap::new(),
            woken: channel(),
        }
    }

    pub(super) fn set_time(&self, now: Micros) {
        self.clock.set(Timestamp::from_micros(now.saturating_add_signed(self.skew)));
    }

    /// A cost of zero only looks.
    pub(super) fn check(&self, client: usize, cost: u64) -> Check {
        let request =
            Attributes::new().with("user", client.to_string()).with("cost", cost.to_string());
        let mut plan = self.limiter.plan();
        plan.add_request(&request, (cost == 0).then_some(0));
        plan.check()
    }

    pub(super) fn spawn(&mut self, id: usize, task: impl Future<Output = Step> + 'static) {
        let waker = Waker::from(Arc::new(Wakeup(id, self.woken.0.clone())));
        waker.wake_by_ref();
        self.tasks.insert(id, (Box::pin(task), waker));
    }

    /// The next task that can end.
    pub(super) fn poll(&mut self) -> Option<(usize, Step)> {
        for id in self.woken.1.try_iter() {
            let Some((task, waker)) = self.tasks.get_mut(&id) else { continue };
            if let Poll::Ready(step) = task.as_mut().poll(&mut Context::from_waker(waker)) {
                self.tasks.remove(&id);
                return Some((id, step));
            }
        }
        None
    }

    /// The requests that have yet to end.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = usize> {
        self.tasks.keys().chain(self.tickets.keys()).copied()
    }
}

fn region_name(region: usize) -> String {
    format!("region-{region}")
}

pub(super) fn settings(scenario: &Scenario, node: usize, is_reloaded: bool) -> Settings {
    let policies = scenario.policies.iter().enumerate();
    let mut settings = Settings::with_rules(
        policies.map(|(at, it)| it.to_rule(format!("policy-{at}"), is_reloaded)),
    );
    if scenario.fleet.regions > 1 {
        // Never opened: the builder is given a link for each.
        let store = |region| (region_name(region), "redis://simulated".parse().expect("a URL"));
        settings.regions = (0..scenario.fleet.regions).map(store).collect();
        settings.region = Some(region_name(scenario.fleet.region_of(node)));
        settings.sync_interval = Some(Duration::from_micros(SYNC_INTERVAL));
    }
    settings
}
