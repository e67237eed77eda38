//! Slots, reservations, and tickets as text.

use futures_util::FutureExt;

use super::fleet::{Backend, Fleet, request};
use crate::{Ticket, UnsealError};

fn ticket(fleet: &Fleet, cost: u64) -> Ticket {
    fleet.spend(cost).ticket.unwrap()
}

fn sealed(fleet: &Fleet) -> String {
    ticket(fleet, 1).seal().now_or_never().unwrap()
}

fn unseal(fleet: &Fleet, text: &str) -> Result<Ticket, UnsealError> {
    fleet.next_node().unseal(text).now_or_never().unwrap()
}

on_every_store!(
    fn a_slot_is_held_until_its_ticket_goes(store: Backend) {
        let fleet = store.rule("concurrent: 2");
        let (first, _second) = (ticket(&fleet, 1), ticket(&fleet, 1));
        assert!((1..60).all(|second| !fleet.at(second.into()).allows()));
        first.finish().now_or_never().unwrap();
        assert_eq!(fleet.allowed_of(10), 10, "one after another, on every node");
    }

    fn a_reservation_is_settled_up_or_down(store: Backend) {
        let fleet = store.rule("limit: 1000/day, settle: { header: x-cost }");
        ticket(&fleet, 100).settle(|_| Some(30));
        assert_eq!(fleet.remaining(), 970);
        ticket(&fleet, 100).settle(|_| None);
        ticket(&fleet, 100).settle_at_least(|_| Some(30));
        assert_eq!(fleet.remaining(), 770);
        ticket(&fleet, 100).settle(|_| Some(1_770));
        assert_eq!(fleet.spend(1).retry_after_secs(), Some(86_487), "a debt of 1,000");
    }

    fn a_refund_stays_in_its_own_window(store: Backend) {
        let fleet = store.rule("limit: 5/min, algorithm: fixed_window, settle: { header: x-cost }");
        let mut old = ticket(fleet.at(59.0), 5);
        assert_eq!(fleet.at(60.0).allowed_of(2), 2);
        old.settle(|_| Some(0));
        assert_eq!(fleet.remaining(), 3);
    }

    fn only_the_named_responses_are_charged(store: Backend) {
        let fleet = store.rule("limit: 5/15m, charge_when: { status: [401] }");
        let in_flight: Vec<_> = (0..100).filter_map(|_| fleet.spend(1).ticket).collect();
        assert_eq!(in_flight.len(), 5);
        for (mut ticket, status) in
            in_flight.into_iter().zip([Some(200), Some(401), None, Some(500), Some(401)])
        {
            status.into_iter().for_each(|status| ticket.on_response(status, |_| false));
        }
        assert_eq!(fleet.remaining(), 2, "hanging up is no refund");
    }

    fn a_sealed_ticket_works_once_on_any_node(store: Backend) {
        let fleet = store.rule("concurrent: 1");
        let text = sealed(&fleet);
        assert!((1..30).all(|second| !fleet.at(second.into()).allows()));
        drop(unseal(&fleet, &text).unwrap());
        let _running = ticket(&fleet, 1);
        assert!((0..3).all(|_| unseal(&fleet, &text).unwrap_err() == UnsealError::Invalid));
        assert!(!fleet.allows());
    }

    fn an_altered_ticket_frees_nothing(store: Backend) {
        let fleet = store.rule("concurrent: 1");
        let text = sealed(&fleet);
        for position in (0..text.len()).step_by(7) {
            let mut forged = text.clone();
            forged.replace_range(
                position..=position,
                if &text[position..=position] == "M" { "N" } else { "M" },
            );
            assert_eq!(unseal(&fleet, &forged).unwrap_err(), UnsealError::Invalid);
        }
        assert!(!fleet.allows());
        assert!(unseal(&fleet, &text).is_ok());
    }

    fn a_sealed_ticket_expires_with_its_slot(store: Backend) {
        let fleet =
            store.file("ticket_lifetime: 20s\nrules: [{ name: r, key: user, concurrent: 1 }]");
        let text = sealed(&fleet);
        assert!((1..20).all(|second| !fleet.at(second.into()).allows()));
        assert!(fleet.at(20.0).allows());
        assert_eq!(unseal(&fleet, &text).unwrap_err(), UnsealError::Invalid);
    }
);

#[test]
fn a_dead_nodes_slots_expire_however_often_others_try() {
    let mut fleet = Backend::Sharded.rule("concurrent: 2");
    let dead = fleet.nodes.remove(0);
    let _never_freed = [(); 2].map(|()| dead.check(&request("user=ann")).now().unwrap());
    assert_eq!((1..20).find(|&second| fleet.at(second.into()).allows()), Some(10));
}
