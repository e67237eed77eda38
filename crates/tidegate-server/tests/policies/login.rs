//! examples/login.yaml.

use std::time::Duration;

use futures_util::future::join_all;
use http_body_util::BodyExt;
use serde_json::json;
use tidegate_testkit::{Call, Client, Upstream, eventually};

use crate::fleet::{Fleet, Store, client_at, last_header, respond};

fn application() -> Upstream {
    Upstream::start(|request| async {
        let body = request.into_body().collect().await.unwrap().to_bytes();
        match str::from_utf8(&body).unwrap() {
            form if form.ends_with("=right") => respond(200),
            form if form.ends_with("=slow") => std::future::pending().await,
            _ => {
                // Hashing a password takes time, in which more guesses arrive.
                tokio::time::sleep(Duration::from_millis(20)).await;
                respond(401)
            }
        }
    })
}

fn log_in(fleet: &Fleet, client: &Client, username: &str, password: &str) -> Call {
    client
        .post(fleet.url("/login"))
        .header("content-type", "application/x-www-form-urlencoded")
        .body(format!("username={username}&password={password}"))
}

pub(crate) async fn a_flood_of_wrong_passwords_gets_five_tries(store: Store) {
    let application = application();
    let fleet = Fleet::example(store, &application, "login.yaml");
    // Streams of HTTP/2, since a thousand sockets are more than a test may be allowed to open.
    let connections: Vec<_> = (0..11).map(|_| client_at(2).http2()).collect();
    let spellings = ["sam", "Sam", "+SAM", "%73am"];
    let guess = |n: usize| log_in(&fleet, &connections[n % 11], spellings[n % 4], "guess").send();
    let replies = join_all((0..1_000).map(guess)).await;

    let count = |status| replies.iter().filter(|reply| reply.status == status).count();
    assert_eq!((application.hits(), count(401), count(429)), (5, 5, 995));
    assert_eq!(log_in(&fleet, &client_at(2), "sam", "right").send().await.status, 429);
    eventually("the refused guesses to cost the account nothing", async || {
        fleet.remaining("account", "sam").await == 15
    })
    .await;
    assert_eq!(log_in(&fleet, &client_at(3), "sam", "right").send().await.status, 200);
    assert_eq!(last_header(&application, "x-ratelimit-flagged"), None);
}

pub(crate) async fn only_failures_count_and_hanging_up_is_one(store: Store) {
    let application = application();
    let fleet = Fleet::example(store, &application, "login.yaml");
    let client = client_at(2);
    for _ in 0..40 {
        assert_eq!(log_in(&fleet, &client, "sam", "right").send().await.status, 200);
    }
    let abandoned = tokio::spawn(log_in(&fleet, &client, "sam", "slow").send());
    eventually("the request to arrive", async || application.hits() == 41).await;
    abandoned.abort();
    for expected in [401, 401, 401, 401, 429] {
        assert_eq!(log_in(&fleet, &client, "sam", "guess").send().await.status, expected);
    }
    assert_eq!(fleet.remaining("guesses", json!(["127.0.0.2", "SAM"])).await, 0);
    assert_eq!(log_in(&fleet, &client, "kim", "right").send().await.status, 200);
}

pub(crate) async fn an_account_under_attack_is_flagged_and_never_locked(store: Store) {
    let application = application();
    let fleet = Fleet::example(store, &application, "login.yaml");
    let flag = || last_header(&application, "x-ratelimit-flagged");
    for host in 10..30 {
        let guess = log_in(&fleet, &client_at(host), "sam", "guess");
        assert_eq!(guess.header("x-ratelimit-flagged", "forged").send().await.status, 401);
        assert_eq!(flag(), None);
    }
    assert_eq!(log_in(&fleet, &client_at(2), "sam", "right").send().await.status, 200);
    assert_eq!(flag().as_deref(), Some("account"));
    assert_eq!(fleet.remaining("account", "sam").await, 0, "a flagged success earns nothing back");
}
