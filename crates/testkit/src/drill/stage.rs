//! The store of a drill, and what is done to it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::Fault;
use crate::redis::{Cluster, Redis, Sentinel};
use crate::wait_until;

pub(super) enum Stage {
    Single(Box<Redis>),
    Sentinel(Box<Sentinel>),
    Cluster(Cluster),
}

impl Stage {
    pub(super) fn set(fault: Fault) -> Self {
        match fault {
            Fault::SentinelFailover => Self::Sentinel(Sentinel::start().into()),
            Fault::ClusterFailover => Self::Cluster(Cluster::with_replicas(3)),
            Fault::Resharding => Self::Cluster(Cluster::start(2)),
            _ => {
                let mut redis = Redis::start();
                if fault == Fault::AbsentAtStart {
                    redis.kill();
                }
                Self::Single(redis.into())
            }
        }
    }

    pub(super) fn url(&self) -> String {
        match self {
            Self::Single(redis) => redis.url(),
            Self::Sentinel(group) => group.url(),
            Self::Cluster(cluster) => cluster.url(),
        }
    }

    /// Brings the fault about, and returns as soon as the store accepts writes again.
    pub(super) fn strike(&mut self, fault: Fault, outage: Duration, flood: impl FnOnce()) {
        let end = Instant::now() + outage;
        match self {
            Self::Single(redis) => interrupt(redis, fault, end, flood),
            Self::Sentinel(group) => fail_over(&mut group.servers, 1),
            Self::Cluster(cluster) if fault == Fault::Resharding => reshard(cluster, end),
            Self::Cluster(cluster) => fail_over(&mut cluster.members, 3),
        }
    }
}

fn interrupt(redis: &mut Redis, fault: Fault, end: Instant, flood: impl FnOnce()) {
    let wait = || sleep(end.saturating_duration_since(Instant::now()));
    match fault {
        Fault::Freeze => {
            redis.freeze();
            wait();
            redis.thaw();
        }
        Fault::OutOfMemory => {
            redis.run::<()>("CONFIG SET maxmemory 1");
            wait();
            redis.run::<()>("CONFIG SET maxmemory 0");
        }
        Fault::ScriptFlush => {
            while Instant::now() < end {
                redis.run::<()>("SCRIPT FLUSH");
                sleep(Duration::from_millis(50));
            }
        }
        _ => {
            redis.kill();
            if fault == Fault::OutageInFlood {
                flood();
            }
            wait();
            redis.restart();
        }
    }
}

/// Kills the first server, and waits until the one at `replica` has taken its place.
fn fail_over(servers: &mut [Redis], replica: usize) {
    // A new replica can be a second behind, which would make the outcome a matter of luck.
    let offset = |server: &Redis| server.info::<u64>("master_repl_offset");
    let written = offset(&servers[0]);
    wait_until("replication", || offset(&servers[replica]) >= written);
    servers[0].kill();
    wait_until("a promotion", || servers[replica].info::<String>("role") == "master");
}

/// Gives a new shard slots for half of the time, passes them on to another, and stops it.
fn reshard(cluster: &mut Cluster, end: Instant) {
    let half = end.saturating_duration_since(Instant::now()) / 2;
    let added = cluster.add_shard();
    let (began, mut moved) = (Instant::now(), 0);
    while began.elapsed() < half && moved < 8000 {
        cluster.move_slots(moved..moved + 10, 0, added);
        moved += 10;
    }
    cluster.move_slots(0..moved, added, 1);
    // As an operator would, let it be heard that the shard is empty before it goes.
    sleep(Duration::from_secs(1));
    cluster.members[added].kill();
}
