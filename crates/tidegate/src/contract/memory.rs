//! The embedded store stays within its bounds.

use super::fleet::{Backend, Fleet};

fn allowed(fleet: &Fleet, clients: std::ops::Range<u32>) -> usize {
    let check = |client: u32| fleet.nodes[0].check_rule("r", client.to_string(), 1).unwrap();
    clients.filter(|&client| check(client).now().unwrap().is_allowed()).count()
}

#[test]
fn recovered_clients_are_forgotten_unasked() {
    for rule in ["limit: 5/s", "limit: 5/s, algorithm: sliding_log", "concurrent: 1"] {
        let fleet = Backend::Embedded.rule(rule);
        assert_eq!(allowed(&fleet, 0..20_000), 20_000);
        assert_eq!(fleet.at(60.0).nodes[0].stats().keys, 0, "{rule}");
    }
}

#[test]
fn a_flood_of_new_keys_is_bounded_and_frees_nobody() {
    let fleet =
        Backend::Embedded.file("max_keys: 1000\nrules: [{ name: r, key: user, limit: 2/hour }]");
    assert_eq!(fleet.allowed_of(3), 2);
    let admitted = allowed(&fleet, 0..50_000);
    assert!((1_000..=1_000 + 2 * 4_096).contains(&admitted), "{admitted}");
    assert!(fleet.at(60.0).nodes[0].stats().keys <= 1_000 + 4_096);
    assert!(!fleet.allows());
    assert_eq!(allowed(fleet.at(7_200.0), 50_000..50_900), 900);
}

#[test]
fn threads_that_race_admit_exactly_the_limit() {
    let fleet = Backend::Embedded
        .file("rules: [{ name: r, key: user, limit: 5000/day }, { name: all, limit: 9000/day }]");
    let node = &fleet.nodes[0];
    let request = super::fleet::request("user=ann");
    let race = || (0..3_000).filter(|_| node.check(&request).now().unwrap().is_allowed()).count();
    let admitted: usize = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(race)).into_iter().map(|it| it.join().unwrap()).sum()
    });
    assert_eq!((admitted, fleet.look("all", "").remaining), (5_000, 4_000));
}
