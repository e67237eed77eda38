//! Rules that wait for the response, told by its headers or by a caller.

use http::Response;
use serde_json::json;
use tidegate_testkit::{Client, Upstream, full};

use crate::fleet::{Fleet, Store};

pub(crate) async fn headers_say_what_a_request_cost_and_whether_it_counts(store: Store) {
    let api = Upstream::start(|request| async move {
        let (name, value) = request.uri().path()[1..].split_once('/').unwrap();
        Response::builder().header(name, value).body(full("ok")).unwrap()
    });
    let rules = "rules:
      - { name: rows, limit: 100/365d, cost: 10, settle: { header: X-Rows } }
      - { name: misses, limit: 5/365d, charge_when: { header: X-Miss } }";
    let fleet = Fleet::start(store, &api, rules);
    for (path, rows, misses) in [
        ("/x-rows/3", 97, 5),
        ("/x-rows/0", 97, 5),
        ("/x-rows/40", 57, 5),
        ("/x-rows/-5", 47, 5),
        ("/x-miss/1", 37, 4),
    ] {
        assert_eq!(Client::new().get(fleet.url(path)).send().await.status, 200);
        let left = (fleet.remaining("rows", "").await, fleet.remaining("misses", "").await);
        assert_eq!(left, (rows, misses), "{path}");
    }
}

pub(crate) async fn a_caller_finishes_on_any_node(store: Store) {
    let rules = "rules:
      - { name: slots, key: user, concurrent: 1 }
      - { name: tokens, key: user, quota: 1000/year, cost: 100, settle: { json: usage.total } }
      - { name: failures, key: user, limit: 2/day, charge_when: { status: 4xx } }";
    let fleet = Fleet::start(store, &Upstream::ok(), rules);
    let (first, last) = (&fleet.nodes[0], fleet.nodes.last().unwrap());
    let client = Client::new();
    let sam = json!({ "attributes": { "user": "sam" } });
    let check = async || client.post(first.check_url("/v1/check")).json(&sam).send().await.json();
    for (status, cost) in
        [200, 401, 200, 403].into_iter().zip(json!([30, 250.0, 0, 20]).as_array().unwrap())
    {
        let ticket = check().await["ticket"].take();
        assert_eq!(check().await["allowed"], false, "the slot is taken");
        let end = json!({ "ticket": ticket, "status": status, "cost": cost });
        let finish = async || client.post(last.check_url("/v1/finish")).json(&end).send().await;
        assert_eq!([finish().await.status, finish().await.status], [200, 400]);
    }
    assert_eq!(check().await["rule"], "failures");
    assert_eq!(fleet.remaining("tokens", "sam").await, 700);
}
