//! Holds the script to [`op::execute`]: the same replies, the same state and the same expiry.

mod story;

use std::collections::HashMap;

use redis::{Arg, Commands, Connection, Value};
use tidegate_core::meter::Semaphore;
use tidegate_core::op::{self, Action, Op, State, Take};
use tidegate_core::{Algorithm, CounterId, Meter, Timestamp};
use tidegate_testkit::redis::Redis;

use self::story::{Story, counter};
use super::{Declare, Plan, Replay, SOURCE, value};
use crate::redis::key::Names;
use crate::store::{Answer, Replies};

/// The script on a real server and the Rust original, on one injected clock.
pub(crate) struct Twins {
    connection: Connection,
    script: String,
    names: Names,
    rust: HashMap<CounterId, State>,
    _server: Redis,
}

impl Twins {
    pub(crate) fn start() -> Self {
        let server = Redis::start();
        let mut connection = server.connect().unwrap();
        let source = [include_str!("clock.lua"), SOURCE].concat();
        let script = redis::cmd("SCRIPT").arg(("LOAD", source)).query(&mut connection).unwrap();
        let names = Names::new(&server.url().parse().unwrap());
        Self { connection, script, names, rust: HashMap::new(), _server: server }
    }

    /// Runs one call as a store would, with the keys that are due gone.
    pub(crate) fn answer(&mut self, ops: &[Op], now: Timestamp) -> Answer {
        self.expire(now);
        let mut replies = Replies::new();
        op::execute(ops, &mut self.rust.clone(), now, |reply| replies.push(reply));
        self.run(&[ops.to_vec()], now, Declare::All, "a limiter's call");
        Answer { now, replies }
    }

    fn clear(&mut self) {
        self.connection.flushdb::<()>().unwrap();
        self.rust.clear();
    }

    fn run(&mut self, calls: &[Vec<Op>], now: Timestamp, declare: Declare, label: &str) {
        let before = self.rust.clone();
        let context = || format!("{label} at {now:?}\nbefore: {before:?}\ncalls: {calls:?}");
        let mut plan = Plan::with_capacity(calls.len());
        calls.iter().for_each(|ops| plan.push(ops));
        let reply = self.eval(&plan, now, declare);
        let reply = reply.unwrap_or_else(|error| panic!("{error}: {}", context()));

        let mut replay = Replay::new(&plan, &reply).expect("a reply of the right shape");
        let mut meters = HashMap::new();
        for ops in calls {
            let mut expected = Vec::new();
            op::execute(ops, &mut self.rust, now, |reply| expected.push(reply));
            assert_eq!(replay.answer(ops).replies[..], expected, "{}", context());
            meters.extend(ops.iter().map(|op| (op.counter, op.meter)));
        }
        for (counter, meter) in meters {
            if let Err(difference) = self.compare_state(counter, &meter, now) {
                panic!("{difference} for {counter}: {}", context());
            }
        }
    }

    fn eval(&mut self, plan: &Plan, now: Timestamp, declare: Declare) -> redis::RedisResult<Value> {
        let mut pipe = redis::pipe();
        pipe.set("clock", now.as_micros()).ignore().cmd("EVALSHA").arg(&self.script);
        for argument in plan.request(&self.names, declare).command.args_iter().skip(2) {
            if let Arg::Simple(bytes) = argument {
                pipe.arg(bytes);
            }
        }
        pipe.query(&mut self.connection).map(|(reply,)| reply)
    }

    fn compare_state(
        &mut self,
        id: CounterId,
        meter: &Meter,
        now: Timestamp,
    ) -> Result<(), String> {
        let (key, state) = (self.names.counter(id), self.rust.get(&id));
        let expiry: Option<u64> = self.connection.hget("expiries", &key).unwrap();
        let lifetime = |at: Timestamp| at.micros_since(now).next_multiple_of(1_000_000);
        let lua = expiry.map(Timestamp::from_micros).map(lifetime);
        let rust = state.map(|state| lifetime(state.expires_at(meter)));
        // A semaphore may outlive its slots. That none outlives it shows in later replies.
        let agree = match meter {
            Meter::Semaphore(_) => lua.is_some() == rust.is_some(),
            _ => lua == rust,
        };
        if !agree {
            return Err(format!("Lua keeps it for {lua:?} and Rust for {rust:?}"));
        }
        if meter.is_counted() {
            let stored: Option<Vec<u8>> = self.connection.get(&key).unwrap();
            let stored = stored.as_deref().map(value::counter);
            if stored.as_ref() != state {
                return Err(format!("Lua stored {stored:?} and Rust {state:?}"));
            }
        }
        Ok(())
    }

    /// Does what the server's expiry would have done by `now`, to both.
    fn expire(&mut self, now: Timestamp) {
        let expiries: HashMap<Vec<u8>, u64> = self.connection.hgetall("expiries").unwrap();
        self.rust.retain(|&id, state| {
            let key = self.names.counter(id);
            let is_due = expiries.get(&key).is_some_and(|&expiry| expiry <= now.as_micros());
            if is_due {
                let mut forget = redis::pipe();
                forget.del(&key).hdel("expiries", &key).exec(&mut self.connection).unwrap();
            }
            // Slots are left to expire by themselves, so that a key which went early is noticed.
            if is_due && matches!(state, State::Slots(_)) {
                let meter = Meter::Semaphore(Semaphore { limit: 0, lifetime: 0 });
                state.apply(&Op::new(id, meter, Action::Take(Take::of(0))), now, true);
                return state.expires_at(&meter) > now;
            }
            !is_due
        });
    }
}

/// `TIDEGATE_TEST_STORIES` asks for a longer run.
#[test]
#[ignore = "needs redis-server"]
fn lua_and_rust_agree_on_random_histories() {
    let stories = std::env::var("TIDEGATE_TEST_STORIES").map_or(250, |text| text.parse().unwrap());
    let mut twins = Twins::start();
    for seed in 0..stories {
        twins.clear();
        let mut story = Story::new(seed);
        let declare = if seed % 4 == 0 { Declare::First } else { Declare::All };
        for step in 0..30 {
            let calls = story.next_batch();
            if seed % 2 == 1 {
                twins.expire(story.now);
            }
            twins.run(&calls, story.now, declare, &format!("seed {seed}, step {step}"));
        }
    }
}

#[test]
#[ignore = "needs redis-server"]
fn lua_and_rust_agree_on_a_log_of_many_pages() {
    let mut twins = Twins::start();
    let mut rng = fastrand::Rng::with_seed(1);
    let meter = Algorithm::SlidingLog.meter(600, 1_000_000, None);
    let mut now = Timestamp::from_secs(1_800_000_000);
    for step in 0..3000 {
        now = match step % 1000 {
            700 => now.minus_micros(7_000_000),
            999 => now.plus_micros(800_000),
            _ => now.plus_micros(rng.u64(..4000)),
        };
        let charged_at = now.minus_micros(rng.u64(..1_000_000));
        let mut action = || match rng.u8(..40) {
            0..4 => Action::Adjust { units: -rng.i64(1..10), charged_at },
            4 => Action::Take(Take::of(rng.u64(400..=600))),
            _ => Action::Take(Take::of(1)),
        };
        let calls = [(); 2].map(|()| vec![Op::new(counter(0), meter, action())]);
        twins.run(&calls, now, Declare::All, &format!("step {step}"));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn one_call_may_have_more_keys_than_lua_can_unpack() {
    let meter = Algorithm::TokenBucket.meter(1, 1_000_000, None);
    let take = |index: u128| {
        let id = format!("{:024x}", index * 0x1_0001_0001_0001_0001_0001).parse().unwrap();
        Op::new(id, meter, Action::Take(Take::of(1)))
    };
    let (mut twins, calls) = (Twins::start(), [(0..8100).map(take).collect()]);
    for _ in 0..2 {
        twins.run(&calls, Timestamp::from_secs(1_800_000_000), Declare::All, "many keys");
    }
}
