//! Statuses, headers and bodies.

use std::time::Duration;

use futures_util::FutureExt;
use http::{Method, Response};
use tidegate::rules::Attributes;
use tokio::time::Instant;

use crate::{NOW, exchange, get, header, limiter, remaining, request, response, text};

const TWO: &str = "rules: [{ name: api, limit: 2/minute }]";
const APP: (&str, &str) = ("origin", "https://app.example.com");

fn figures<B>(response: &Response<B>) -> Option<[u64; 3]> {
    let figure = |name| Some(header(response, &format!("x-ratelimit-{name}"))?.parse().unwrap());
    Some([figure("limit")?, figure("remaining")?, figure("reset")? - NOW])
}

#[tokio::test]
async fn every_response_has_the_figures_and_a_refusal_says_when_to_return() {
    let limiter = limiter(TWO);
    assert_eq!(figures(&get(&limiter, &[]).await), Some([2, 1, 30]));
    assert_eq!(figures(&get(&limiter, &[]).await), Some([2, 0, 60]));

    let refusal = exchange(&limiter, request(&[]), async |_| unreachable!()).await;
    assert_eq!((refusal.status().as_u16(), figures(&refusal)), (429, Some([2, 0, 60])));
    assert_eq!(header(&refusal, "retry-after"), Some("30"));
    assert_eq!(header(&refusal, "content-type"), Some("application/json"));
    assert_eq!(
        text(refusal).await,
        r#"{"error":"rate_limit_exceeded","retry_after":30,"rule":"api"}"#
    );
}

/// A lone plain rule is decided by a shortcut, which a second rule rules out.
#[tokio::test]
async fn one_rule_answers_as_it_does_beside_another() {
    for (top, rule) in [
        ("", "key: ip, limit: 2/minute"),
        ("", "key: header.k, on_missing_key: skip, limit: 2/minute"),
        ("", "limit: 5/minute, algorithm: sliding_log, cost: 2"),
        ("", "limit: 2/minute, match: { path: /other }"),
        ("", "limit: 1/minute, soft: 100%"),
        ("exempt: [192.0.2.7]", "limit: 1/minute"),
        (
            "trusted_proxies: [192.0.2.7]\ntrusted_headers: [plan]\ntier_from: header.plan",
            "limit: 1/minute, tiers: { pro: 3/minute }",
        ),
    ] {
        let [alone, beside] = ["", ", { name: other, limit: 99/minute, shadow: true }"]
            .map(|other| limiter(&format!("{top}\nrules: [{{ name: api, {rule} }}{other}]")));
        for _ in 0..4 {
            let (ours, theirs) =
                (get(&alone, &[("plan", "pro")]).await, get(&beside, &[("plan", "pro")]).await);
            assert_eq!(
                (ours.status(), ours.headers()),
                (theirs.status(), theirs.headers()),
                "{rule}"
            );
        }
        let [ours, theirs] = [alone, beside].map(|limiter| limiter.stats());
        assert_eq!(
            (ours.outcomes, ours.rules[0].allowed),
            (theirs.outcomes, theirs.rules[0].allowed),
            "{rule}"
        );
    }
}

#[tokio::test]
async fn a_cost_that_can_never_fit_invites_no_retry() {
    let refusal = get(
        &limiter("rules: [{ name: api, limit: 5/minute, cost: { from: header.cost } }]"),
        &[("cost", "6")],
    )
    .await;
    assert_eq!((refusal.status().as_u16(), header(&refusal, "retry-after")), (429, None));
    assert!(text(refusal).await.contains("waiting will not help"));
}

#[tokio::test]
async fn a_shadow_rule_sets_no_headers() {
    let limiter = limiter("rules: [{ name: api, limit: 0/minute, shadow: true }]");
    let response = get(&limiter, &[]).await;
    assert!(response.status() == 200 && response.headers().is_empty());
}

#[tokio::test]
async fn a_blocked_address_and_an_ambiguous_key_are_not_429() {
    let blocked = get(&limiter(&format!("block: [192.0.2.0/24]\n{TWO}")), &[]).await;
    assert_eq!((blocked.status().as_u16(), figures(&blocked)), (403, None));

    let keyed = limiter("rules: [{ name: api, key: header.k, limit: 2/minute }]");
    let ambiguous = get(&keyed, &[("k", "secret-1"), ("k", "secret-2")]).await;
    assert_eq!(ambiguous.status(), 400);
    let body = text(ambiguous).await;
    assert!(body.contains("conflicting_key") && !body.contains("secret"), "{body}");
}

#[tokio::test]
async fn the_applications_own_figures_stay_if_they_are_stricter() {
    let reset = (NOW + 5).to_string();
    for (theirs, expected) in [("0", [9, 0, 5]), ("8", [2, 1, 30])] {
        let own = [
            ("x-ratelimit-limit", "9"),
            ("x-ratelimit-remaining", theirs),
            ("x-ratelimit-reset", &reset),
        ];
        let response = exchange(&limiter(TWO), request(&[]), async |_| response(&own, "")).await;
        assert_eq!(figures(&response), Some(expected));
    }
}

#[tokio::test]
async fn each_ietf_dialect_has_its_own_syntax() {
    let rules = "rules: [{ name: api, limit: 2/minute }, { name: 'a\"b', concurrent: 3 }]";
    let policies = r#""api";q=2;w=60, "a%22b";q=3;qu="concurrent-requests""#;
    for (dialect, policy, name, state) in [
        ("draft-12", policies, "ratelimit", r#""api";a=1;w=30, "a%22b";a=2"#),
        ("draft-10", policies, "ratelimit", r#""api";r=1;t=30, "a%22b";r=2"#),
        ("draft-6", "2;w=60", "ratelimit-reset", "30"),
    ] {
        let response = get(&limiter(&format!("ietf_headers: {dialect}\n{rules}")), &[]).await;
        assert_eq!(header(&response, "ratelimit-policy"), Some(policy));
        assert_eq!(header(&response, name), Some(state));
    }
}

#[tokio::test]
async fn only_a_listed_origin_may_read_a_refusal() {
    let limiter = limiter(
        "cors: { origins: ['https://*.example.com'] }\nrules: [{ name: api, limit: 0/minute }]",
    );
    let listed = get(&limiter, &[APP]).await;
    assert_eq!(header(&listed, "access-control-allow-origin"), Some(APP.1));
    assert!(header(&listed, "access-control-expose-headers").unwrap().contains("Retry-After"));

    let other = get(&limiter, &[("origin", "https://notexample.com")]).await;
    assert_eq!(header(&other, "access-control-allow-origin"), None);
    assert_eq!(header(&other, "vary"), Some("origin"));

    let mut preflight = request(&[APP, ("access-control-request-method", "PUT")]);
    *preflight.method_mut() = Method::OPTIONS;
    let preflight = exchange(&limiter, preflight, async |_| unreachable!()).await;
    assert_eq!(preflight.status(), 204, "or the browser would hide the refusal that follows");
}

#[tokio::test]
async fn any_origin_opens_none_of_the_applications_responses() {
    let response = get(&limiter(&format!("cors: {{ origins: ['*'] }}\n{TWO}")), &[APP]).await;
    assert_eq!(header(&response, "access-control-allow-origin"), None);
    assert_eq!(header(&response, "access-control-allow-credentials"), None);
}

#[tokio::test]
async fn a_client_can_neither_set_a_flag_nor_hide_one() {
    let flagging = limiter("rules: [{ name: api, limit: 1/minute, flag: true }]");
    for (limiter, expected) in [(&limiter(TWO), None), (&flagging, None), (&flagging, Some("api"))]
    {
        let forged = request(&[("x-ratelimit-flagged", "no"), ("x_ratelimit_overage", "api")]);
        let response = exchange(limiter, forged, async |request| {
            let seen = request
                .headers()
                .iter()
                .map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
            assert_eq!(
                Vec::from_iter(seen),
                Vec::from_iter(expected.map(|it| ("x-ratelimit-flagged", it)))
            );
            response(&[], "")
        });
        assert_eq!(response.await.status(), 200);
    }
}

#[tokio::test]
async fn a_forwarded_address_counts_only_from_a_trusted_proxy() {
    for (proxies, second) in [("192.0.2.7", 200), ("10.0.0.0/8", 429)] {
        let limiter = limiter(&format!(
            "trusted_proxies: [{proxies}]\nrules: [{{ name: api, key: ip, limit: 1/minute }}]"
        ));
        assert_eq!(get(&limiter, &[("x-forwarded-for", "198.51.100.1")]).await.status(), 200);
        assert_eq!(get(&limiter, &[("x-forwarded-for", "198.51.100.2")]).await.status(), second);
    }
}

#[tokio::test]
async fn an_earlier_layer_can_supply_attributes() {
    let limiter = limiter("rules: [{ name: api, key: user, limit: 1/minute }]");
    for (user, status) in [("ann", 200), ("bob", 200), ("ann", 429)] {
        let mut request = request(&[]);
        request.extensions_mut().insert(Attributes::new().with("user", user));
        assert_eq!(exchange(&limiter, request, async |_| response(&[], "")).await.status(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_wait_is_sat_out_and_a_client_that_leaves_is_refunded() {
    let limiter = limiter("rules: [{ name: api, limit: 1/second, max_delay: 2s }]");
    assert_eq!((get(&limiter, &[]).await.status().as_u16(), remaining(&limiter)), (200, 0));
    for _ in 0..5 {
        assert!(get(&limiter, &[]).now_or_never().is_none());
    }
    let began = Instant::now();
    assert_eq!(get(&limiter, &[]).await.status(), 200);
    assert_eq!(began.elapsed(), Duration::from_secs(1));
}
