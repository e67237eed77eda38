//! A real Redis Cluster, with the means to reshard it.

use std::ops::Range;

use super::Redis;
use crate::{free_port, wait_until};

const SLOTS: usize = 16384;

/// How long a member may be silent before the others fail it over, in milliseconds.
const NODE_TIMEOUT: &str = "1000";

/// A cluster on loopback, stopped when dropped.
pub struct Cluster {
    /// The first primaries in slot order, then their replicas in the same order, then any added.
    pub members: Vec<Redis>,
}

impl Cluster {
    /// Starts `shards` primaries with equal shares of the slots.
    pub fn start(shards: usize) -> Self {
        let mut cluster = Self { members: Vec::new() };
        for shard in 0..shards {
            let member = Self::member();
            let (first, next) = (shard * SLOTS / shards, (shard + 1) * SLOTS / shards);
            member.run::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", shard + 1));
            member.run::<()>(&format!("CLUSTER ADDSLOTSRANGE {first} {}", next - 1));
            cluster.join(member);
        }
        cluster.wait_until_agreed();
        cluster
    }

    /// Starts `shards` primaries with a replica each.
    pub fn with_replicas(shards: usize) -> Self {
        let mut cluster = Self::start(shards);
        for _ in 0..shards {
            cluster.join(Self::member());
        }
        cluster.wait_until_agreed();
        let (primaries, replicas) = cluster.members.split_at(shards);
        for (primary, replica) in primaries.iter().zip(replicas) {
            replica.run::<()>(&format!("CLUSTER REPLICATE {}", id(primary)));
        }
        replicas.iter().for_each(Redis::wait_until_replicating);
        wait_until("every member to know the replicas", || {
            let replicas =
                |member: &Redis| member.run::<String>("CLUSTER NODES").matches("slave").count();
            cluster.members.iter().all(|member| replicas(member) == shards)
        });
        cluster
    }

    /// The store URL, which lists every member.
    pub fn url(&self) -> String {
        let members: Vec<_> =
            self.members.iter().map(|member| member.address().to_string()).collect();
        format!("redis+cluster://{}", members.join(","))
    }

    /// Adds a primary that has no slots yet, and returns its position among the members.
    pub fn add_shard(&mut self) -> usize {
        self.join(Self::member());
        self.wait_until_agreed();
        self.members.len() - 1
    }

    /// Moves slots and their keys between two members, one slot at a time as redis-cli does.
    pub fn move_slots(&self, slots: Range<u16>, from: usize, to: usize) {
        for slot in slots {
            self.begin_move(slot, from, to);
            self.finish_move(slot, from, to);
        }
    }

    /// Marks a slot as migrating and leaves it so, with its keys still at `from`.
    pub fn begin_move(&self, slot: u16, from: usize, to: usize) {
        let (source, target) = (&self.members[from], &self.members[to]);
        target.run::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(source)));
        source.run::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(target)));
    }

    /// Moves the keys of a migrating slot, and hands the slot over.
    pub fn finish_move(&self, slot: u16, from: usize, to: usize) {
        let (source, target) = (&self.members[from], &self.members[to]);
        loop {
            let keys: Vec<Vec<u8>> = source.run(&format!("CLUSTER GETKEYSINSLOT {slot} 100"));
            if keys.is_empty() {
                break;
            }
            let mut migrate = redis::cmd("MIGRATE");
            migrate.arg(("127.0.0.1", target.port(), "", 0, 5000, "KEYS")).arg(keys);
            source.query::<()>(&migrate).expect("keys migrate");
        }
        let hand_over = format!("CLUSTER SETSLOT {slot} NODE {}", id(target));
        target.run::<()>(&hand_over);
        // A source that has heard of losing its last slot is a replica by now, and refuses this.
        source.try_run::<()>(&hand_over).ok();
    }

    fn member() -> Redis {
        Redis::start_with(&[
            ("cluster-enabled", "yes"),
            ("cluster-port", &free_port().to_string()),
            ("cluster-node-timeout", NODE_TIMEOUT),
            ("cluster-require-full-coverage", "no"),
        ])
    }

    fn join(&mut self, newcomer: Redis) {
        let (_, bus): (String, u16) = newcomer.run("CONFIG GET cluster-port");
        for member in &self.members {
            member.run::<()>(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", newcomer.port()));
        }
        self.members.push(newcomer);
    }

    fn wait_until_agreed(&self) {
        wait_until("the cluster to form", || {
            self.members.iter().all(|member| {
                let info: String = member.run("CLUSTER INFO");
                let nodes: String = member.run("CLUSTER NODES");
                info.contains("cluster_state:ok")
                    && info.contains(&format!("cluster_slots_ok:{SLOTS}"))
                    && nodes.lines().count() == self.members.len()
                    && !nodes.contains("handshake")
            })
        });
    }
}

fn id(member: &Redis) -> String {
    member.run("CLUSTER MYID")
}
