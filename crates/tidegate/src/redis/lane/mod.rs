//! The queue from one runtime to one shard, where calls are gathered into batches.
//!
//! A call that finds the lane idle leaves at once. Those that arrive while a batch is in flight
//! leave together when it returns, so batches grow with the load and a lone call never waits.
//! Each runtime has lanes and, when busy, connections of its own: no call wakes another thread.

mod flight;
mod job;
mod socket;

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::sync::Notify;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until};

use self::flight::Flight;
pub(super) use self::job::Job;
use self::job::Travel;
use self::socket::Socket;
use super::router::Router;
use super::shard::{Link, Shard};
use super::twin::Declare;
use crate::store::StoreError;

/// Operations in a full batch. More would save no time, and this many hold Redis up for under 1 ms.
const FULL_BATCH: usize = 256;

/// Calls stop waiting for the batch ahead once it has been out this long: the store is far away or
/// stalled, and they would pay for two round trips. Any shorter, and a busy shard would get small
/// batches from a large fleet just when it needs full ones.
const LONGEST_HOLD: Duration = Duration::from_millis(5);

/// Calls queued or in flight, past which new ones fail at once. At the default timeout that is
/// over a million a second from one thread, in about 15 MB.
const MAX_CALLS: usize = 1 << 16;

/// How long a shard gets one slot per script call after it has turned away a batch of several.
const CAUTION: Duration = Duration::from_secs(1);

pub(super) struct Lane {
    runtime: runtime::Id,
    queue: Mutex<Queue>,
    wake: Notify,
}

#[derive(Default)]
struct Queue {
    jobs: Vec<Job>,
    in_flight: usize,
    is_closed: bool,
}

/// Queues `job` for `shard`, in the current runtime's lane.
pub(super) fn push(router: &Arc<Router>, shard: &Arc<Shard>, mut job: Job) {
    if !shard.is_available() {
        return job.fail(StoreError::NotRun, &router.stats);
    }
    let current = Handle::try_current();
    let runtime = current.as_ref().unwrap_or(&router.home);
    let lanes = shard.lanes.load();
    let opened;
    let lane = match lanes.iter().find(|lane| lane.runtime == runtime.id()) {
        Some(lane) => lane,
        None => {
            opened = Driver::start(router, shard, runtime);
            &opened
        }
    };

    let mut queue = lane.queue.lock();
    if queue.is_closed {
        drop(queue);
        resend(router, job, None);
    } else if queue.jobs.len() + queue.in_flight >= MAX_CALLS {
        drop(queue);
        job.fail(StoreError::NotRun, &router.stats);
    } else {
        queue.jobs.push(job);
        let is_news = matches!(queue.jobs.len(), 1 | FULL_BATCH);
        drop(queue);
        if is_news {
            lane.wake.notify_one();
        }
    }
}

/// Sends a job that has certainly not run to `shard`, or else to the present owner of its slot.
fn resend(router: &Arc<Router>, mut job: Job, shard: Option<&Arc<Shard>>) {
    /// The longest honest journey is a stale map, then a migration, each met twice.
    const MAX_RESENDS: u8 = 10;

    job.resends += 1;
    if job.resends > MAX_RESENDS || !job.is_awaited() {
        return job.fail(StoreError::NotRun, &router.stats);
    }
    match shard {
        Some(shard) => push(router, shard, job),
        None => router.submit(job),
    }
}

/// The task behind a lane.
struct Driver {
    router: Arc<Router>,
    shard: Arc<Shard>,
    lane: Arc<Lane>,
    socket: Socket,
    cautious_until: Instant,
}

impl Driver {
    fn start(router: &Arc<Router>, shard: &Arc<Shard>, runtime: &Handle) -> Arc<Lane> {
        let lane =
            Arc::new(Lane { runtime: runtime.id(), queue: Mutex::default(), wake: Notify::new() });
        shard.lanes.rcu(|lanes| lanes.iter().chain([&lane]).cloned().collect::<Vec<_>>());
        let driver = Self {
            router: Arc::clone(router),
            shard: Arc::clone(shard),
            lane: Arc::clone(&lane),
            socket: Socket::new(shard, runtime.id() == router.home.id()),
            cautious_until: Instant::now(),
        };
        runtime.spawn(driver.run());
        lane
    }

    async fn run(mut self) {
        let (router, shard) = (Arc::clone(&self.router), Arc::clone(&self.shard));
        let mut retired = std::pin::pin!(shard.retired());
        let mut flights = FuturesUnordered::new();
        let mut held_until = Instant::now();
        loop {
            let waiting = self.lane.queue.lock().jobs.len();
            let is_due =
                flights.is_empty() || waiting >= FULL_BATCH || Instant::now() >= held_until;
            if waiting > 0 && is_due {
                if waiting < FULL_BATCH {
                    // Requests that have arrived already get to join. An idle runtime is back at once.
                    yield_now().await;
                }
                let now = Instant::now();
                let connection = self.socket.own(&router, &shard, flights.is_empty(), now);
                self.take_batches(now, |jobs, declare| {
                    let flight = Flight { router: &router, shard: &shard, jobs, declare };
                    flights.push(flight.fly(connection.clone()));
                });
                held_until = now + LONGEST_HOLD;
                continue;
            }
            tokio::select! {
                biased;
                Some(landing) = flights.next() => {
                    self.lane.queue.lock().in_flight -= landing.calls;
                    if landing.connection_failed {
                        self.socket.discard();
                    }
                    if landing.slots_refused {
                        self.cautious_until = Instant::now() + CAUTION;
                    }
                }
                () = self.lane.wake.notified() => {}
                () = sleep_until(held_until), if waiting > 0 => {}
                () = &mut retired, if flights.is_empty() => return,
            }
        }
    }

    /// Empties the queue into as few script calls as the shard will take.
    fn take_batches(&self, now: Instant, mut launch: impl FnMut(Vec<Job>, Declare)) {
        let mut jobs = {
            let mut queue = self.lane.queue.lock();
            let room = Vec::with_capacity(queue.jobs.len().min(FULL_BATCH));
            queue.in_flight += queue.jobs.len();
            std::mem::replace(&mut queue.jobs, room)
        };
        let spans_slots =
            self.router.is_cluster() && !self.router.config.hash_tags && now >= self.cautious_until;
        let by_slot = self.router.is_by_slot() && !spans_slots;
        if by_slot {
            jobs.sort_by_key(Job::slot);
        }

        let mut jobs = jobs.into_iter();
        while let [first, rest @ ..] = jobs.as_slice() {
            let (slot, mut ops) = (first.slot(), first.ops().len());
            let joins = |next: &&Job| {
                ops += next.ops().len();
                [first.travel, next.travel] == [Travel::Together; 2]
                    && ops <= FULL_BATCH
                    && (!by_slot || next.slot() == slot)
            };
            let count = 1 + rest.iter().take_while(joins).count();
            let batch: Vec<_> = jobs.by_ref().take(count).collect();
            let is_mixed = spans_slots && batch.iter().any(|job| job.slot() != slot);
            launch(batch, if is_mixed { Declare::First } else { Declare::All });
        }
    }
}

impl Drop for Driver {
    /// The shard has been retired, or the runtime is shutting down.
    fn drop(&mut self) {
        let others = |lanes: &Arc<Vec<Arc<Lane>>>| -> Vec<_> {
            lanes.iter().filter(|lane| !Arc::ptr_eq(lane, &self.lane)).cloned().collect()
        };
        self.shard.lanes.rcu(others);
        let jobs = {
            let mut queue = self.lane.queue.lock();
            queue.is_closed = true;
            std::mem::take(&mut queue.jobs)
        };
        let is_retired = matches!(*self.shard.link.borrow(), Link::Retired);
        for mut job in jobs {
            if is_retired {
                resend(&self.router, job, None);
            } else {
                job.fail(StoreError::NotRun, &self.router.stats);
            }
        }
    }
}
