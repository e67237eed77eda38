use std::collections::HashMap;

use super::demand::WARM_REQUESTS;
use super::*;
use crate::op::{self, Op, State, Take};
use crate::{Algorithm, CounterId};

const MILLISECOND: u64 = 1_000;

/// One node's account, and a store that is a millisecond's round trip away.
struct Rig {
    meter: Meter,
    terms: Terms,
    account: Account,
    store: HashMap<CounterId, State>,
    now: Timestamp,
}

impl Rig {
    /// With a tolerance of 5%.
    fn new(algorithm: Algorithm, limit: u64, seconds: u64) -> Self {
        let meter = algorithm.meter(limit, seconds * SECOND, None);
        let (terms, now) = (Terms::new(&meter, limit / 20), Timestamp::from_secs(6_000));
        Self { meter, terms, account: Account::default(), store: HashMap::new(), now }
    }

    /// A node that holds a lease of 100 from a window of 10,000: for 82 requests, and 18 for chance.
    fn leasing() -> Self {
        let mut rig = Self::new(Algorithm::FixedWindow, 10_000, 60);
        (0..82).for_each(|_| assert_eq!(rig.account.spend(1, rig.now), None));
        assert_eq!(rig.ask(1).leased, 100);
        rig
    }

    fn wait(&mut self, millis: u64) {
        self.now = self.now.plus_micros(millis * MILLISECOND);
    }

    fn run(&mut self, action: Action) -> Reply {
        let (op, mut reply) = (Op::new(CounterId::default(), self.meter, action), None);
        op::execute(&[op], &mut self.store, self.now, |it| reply = Some(it));
        reply.unwrap()
    }

    fn ask(&mut self, cost: u64) -> Reply {
        for action in self.account.report(self.now) {
            self.run(action);
        }
        let (lease, sent) = (self.account.ask(&self.terms, self.now), self.now);
        let mut reply = self.run(Action::Take(Take { lease, ..Take::of(cost) }));
        self.wait(1);
        self.account.stop_asking();
        let trip = Trip { sent, received: self.now };
        self.account.handle_reply((&self.meter, &self.terms), cost, &mut reply, trip);
        reply
    }

    fn spend(&mut self, cost: u64) -> bool {
        self.account.spend(cost, self.now).is_some()
    }

    fn is_held(&self, cost: u64) -> bool {
        self.account.held_denial(cost, self.now).is_some()
    }
}

#[test]
fn a_cold_key_and_a_small_limit_get_no_lease() {
    let mut cold = Rig::new(Algorithm::TokenBucket, 10_000, 1);
    (1..WARM_REQUESTS).for_each(|_| assert!(!cold.spend(1)));
    assert_eq!(cold.ask(1).leased, 0);
    assert!(!Rig::new(Algorithm::TokenBucket, 30, 60).terms.leases());
}

#[test]
fn a_lease_pays_for_its_size_and_no_more() {
    let mut rig = Rig::leasing();
    assert_eq!([60, 41, 40, 1].map(|cost| rig.spend(cost)), [true, false, true, false]);
}

#[test]
fn a_lease_expires_a_second_after_it_was_asked_for_and_the_rest_goes_back() {
    let mut rig = Rig::leasing();
    rig.wait(998);
    assert!(rig.spend(30) && !rig.account.has_expired_lease(rig.now));
    rig.wait(1);
    assert!(!rig.spend(1) && rig.account.has_expired_lease(rig.now));
    for action in rig.account.report(rig.now) {
        rig.run(action);
    }
    assert_eq!(rig.run(Action::Take(Take::of(0))).counter.used, 31);
}

#[test]
fn a_lease_ends_with_its_window() {
    let mut rig = Rig::leasing();
    rig.wait(59_900);
    (0..10).for_each(|_| assert!(!rig.spend(1)));
    rig.ask(1);
    assert!(rig.spend(1));
    rig.wait(99);
    assert!(!rig.spend(1));
}

#[test]
fn a_payment_can_be_put_back_until_it_is_reported() {
    let mut rig = Rig::leasing();
    let [first, second] = [(); 2].map(|()| rig.account.spend(5, rig.now).unwrap());
    assert!(rig.account.put_back(5, &first));
    assert!(matches!(
        rig.account.report(rig.now)[..],
        [Action::Return { granted: 5, unspent: 0, .. }]
    ));
    assert!(!rig.account.put_back(5, &second));
}

#[test]
fn the_next_lease_is_fetched_early_once_and_one_report_covers_both() {
    let mut rig = Rig::leasing();
    assert!(rig.spend(50) && !rig.account.should_renew(rig.now));
    assert!(rig.spend(49) && rig.account.should_renew(rig.now));
    let leased = rig.ask(0).leased;
    assert!(leased > 10 && !rig.account.should_renew(rig.now));
    assert!(rig.spend(1) && rig.spend(10));
    assert!(matches!(
        rig.account.report(rig.now)[..],
        [Action::Return { granted: 11, unspent: 0, .. }]
    ));

    assert!(rig.account.ask(&rig.terms, rig.now).is_some());
    assert_eq!(rig.account.ask(&rig.terms, rig.now), None);
}

#[test]
fn a_refusal_is_held_for_as_long_as_the_client_has_been_refused_and_a_second_at_most() {
    let mut rig = Rig::new(Algorithm::FixedWindow, 5, 60);
    assert!(rig.ask(5).fits && !rig.ask(1).fits && !rig.is_held(1));
    let holds = [(); 12].map(|()| {
        rig.ask(1);
        let mut millis = 1;
        while rig.is_held(1) {
            assert!(!rig.is_held(2), "another cost has another wait");
            rig.wait(1);
            millis += 1;
        }
        millis
    });
    assert_eq!(holds, [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1000, 1000]);
    rig.ask(1);
    rig.account.pardon();
    assert!(!rig.is_held(1));
}

#[test]
fn one_scout_asks_before_a_stretched_hold_ends() {
    let mut rig = Rig::new(Algorithm::TokenBucket, 100_000, 1);
    for _ in 0..20 {
        rig.spend(1);
        let balance = rig.run(Action::Take(Take::of(0))).remaining;
        rig.run(Action::Take(Take::of(balance)));
        assert!(!rig.ask(1).fits);
    }
    rig.wait(6);
    assert!(rig.is_held(1));
    rig.wait(1);
    assert!(!rig.is_held(1) && rig.account.ask(&rig.terms, rig.now).is_some());
    assert!(rig.is_held(1), "the others do not follow the scout");
    rig.wait(2);
    assert!(!rig.is_held(1));
}

#[test]
fn an_account_is_forgotten_only_once_its_lease_is_back() {
    let mut rig = Rig::leasing();
    rig.wait(5_000);
    assert!(!rig.account.is_idle(rig.now));
    assert_eq!(rig.account.surrender().len(), 1);
    assert!(rig.account.is_idle(rig.now));
}
