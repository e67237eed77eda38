//! One script call, from its batch of jobs to their answers.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use redis::aio::MultiplexedConnection;
use redis::{ErrorKind, RedisError, Value};
use tidegate_core::micros;
use tokio::time::{Instant, timeout_at};

use super::job::{Job, Travel};
use super::resend;
use crate::redis::dial::no_answer;
use crate::redis::fault::{Fault, describe};
use crate::redis::router::Router;
use crate::redis::shard::{Link, Shard};
use crate::redis::twin::{Declare, Plan, Replay};
use crate::store::StoreError;

pub(super) struct Flight<'a> {
    pub router: &'a Arc<Router>,
    pub shard: &'a Shard,
    pub jobs: Vec<Job>,
    pub declare: Declare,
}

/// What the lane learns from a flight.
#[derive(Default)]
pub(super) struct Landing {
    pub calls: usize,
    pub connection_failed: bool,
    /// The shard would not take the keys of several slots in one call.
    pub slots_refused: bool,
}

impl Flight<'_> {
    /// Sends the jobs on `own`, or else on the shard's shared connection, and settles every one.
    pub(super) async fn fly(mut self, own: Option<MultiplexedConnection>) -> Landing {
        let mut landing = Landing { calls: self.jobs.len(), ..Landing::default() };
        let connection = match own {
            Some(connection) => Some(connection),
            None => self.shared_connection().await,
        };
        let sent = Instant::now();
        self.expire(sent, StoreError::NotRun);
        self.jobs.retain(Job::is_awaited);
        let (Some(mut connection), Some(first)) = (connection, self.jobs.first()) else {
            return landing;
        };

        let asking = first.travel == Travel::Asking;
        let mut plan = Plan::with_capacity(self.jobs.len());
        self.jobs.iter().for_each(|job| plan.push(job.ops()));
        let request = plan.request(&self.router.names, self.declare);
        let reply = self.wait(request.send(&mut connection, asking), StoreError::ReplyLost).await;

        let reply = reply.unwrap_or_else(|| Err(no_answer(self.router.config.timeout())));
        if let Err(error) = reply.and_then(|reply| self.answer(&plan, &reply, sent)) {
            self.recover(&error, plan.key_count(), sent, &mut landing);
        }
        landing
    }

    /// Without a connection, the jobs are settled or passed on.
    async fn shared_connection(&mut self) -> Option<MultiplexedConnection> {
        let (shard, asked) = (self.shard, Instant::now());
        match self.wait(shard.settled_link(), StoreError::NotRun).await {
            Some(Link::Up(connection)) => return Some(connection),
            Some(Link::Retired) => self.resend_all(Travel::Together, None),
            Some(Link::Down) => self.fail_all(StoreError::NotRun),
            Some(Link::Connecting) | None => {
                shard.on_failure(asked, "no connection yet".into());
                self.fail_all(StoreError::NotRun);
            }
        }
        None
    }

    /// Waits for `work` up to the store's timeout, failing each job as its own deadline passes.
    async fn wait<T>(&mut self, work: impl Future<Output = T>, late: StoreError) -> Option<T> {
        let mut work = pin!(work);
        // The breaker hears of silence no later than the callers, unless they spent their time here.
        let (now, timeout) = (Instant::now(), self.router.config.timeout());
        let newest = self.jobs.iter().map(|job| job.submitted).max().unwrap_or(now);
        let give_up = (newest + timeout).max(now + timeout / 2);
        loop {
            let awaited = self.jobs.iter().filter(|job| job.is_awaited());
            let next = awaited.map(|job| job.deadline).fold(give_up, Instant::min);
            match timeout_at(next, &mut work).await {
                Ok(output) => return Some(output),
                Err(_) if next == give_up => return None,
                Err(_) => self.expire(Instant::now().max(next), late),
            }
        }
    }

    fn expire(&mut self, now: Instant, error: StoreError) {
        let overdue = self.jobs.iter_mut().filter(|job| job.deadline <= now);
        overdue.for_each(|job| job.fail(error, &self.router.stats));
    }

    fn answer(&mut self, plan: &Plan, reply: &Value, sent: Instant) -> Result<(), RedisError> {
        let mut replay = Replay::new(plan, reply)
            .ok_or((ErrorKind::UnexpectedReturnType, "the script's reply has the wrong shape"))?;
        self.shard.on_success();
        let (stats, ops) = (&self.router.stats, self.jobs.iter().map(|job| job.ops().len()));
        stats.operations.fetch_add(ops.sum::<usize>() as u64, Relaxed);
        stats.round_trips.fetch_add(1, Relaxed);
        stats.round_trip_micros.fetch_add(micros(sent.elapsed()), Relaxed);
        for job in &mut self.jobs {
            let answer = replay.answer(job.ops());
            job.finish(Ok(answer));
        }
        Ok(())
    }

    /// Resends the jobs if they have certainly not run and could succeed, and fails them otherwise.
    fn recover(&mut self, error: &RedisError, keys: usize, sent: Instant, landing: &mut Landing) {
        let router = self.router;
        let fault = self.shard.address().map_or(Fault::Failed, |sender| Fault::of(error, sender));
        match &fault {
            Fault::Moved(slot, to) => router.moved(*slot, to),
            Fault::CrossSlot => router.require_one_slot(),
            _ => {}
        }
        match fault {
            Fault::Moved(..) | Fault::Ask(_) | Fault::Scattered | Fault::CrossSlot
                if self.declare == Declare::First =>
            {
                landing.slots_refused = true;
                self.resend_all(Travel::Together, None);
            }
            Fault::Moved(..) => self.resend_all(Travel::Together, None),
            Fault::Ask(to) => self.resend_all(Travel::Asking, router.shard_at(&to).as_ref()),
            Fault::Scattered | Fault::CrossSlot if self.jobs.len() > 1 => {
                self.resend_all(Travel::Alone, None);
            }
            Fault::CrossSlot if self.jobs[0].spans_slots() => self.regroup(),
            Fault::Scattered if router.is_cluster() && keys > 1 => {
                router.scatter(self.jobs[0].counter());
                self.regroup();
            }
            Fault::Scattered if router.is_cluster() => self.resend_all(Travel::Alone, None),
            fault => {
                self.shard.on_failure(sent, describe(error));
                landing.connection_failed = fault.spoils_connection();
                // Silence is left to the breaker: a probe would only queue up behind it.
                if fault.spoils_connection() && !error.is_timeout() {
                    self.shard.alarm.notify_one();
                }
                self.fail_all(match fault {
                    Fault::Disconnected | Fault::Failed => StoreError::ReplyLost,
                    _ => StoreError::NotRun,
                });
            }
        }
    }

    fn resend_all(&mut self, travel: Travel, shard: Option<&Arc<Shard>>) {
        for mut job in self.jobs.drain(..) {
            job.travel = travel;
            resend(self.router, job, shard);
        }
    }

    fn regroup(&mut self) {
        self.jobs.iter_mut().for_each(|job| job.finish(Err(StoreError::Regroup)));
    }

    fn fail_all(&mut self, error: StoreError) {
        self.jobs.iter_mut().for_each(|job| job.fail(error, &self.router.stats));
    }
}
