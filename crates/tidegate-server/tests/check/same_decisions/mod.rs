//! One table of requests gets the same decisions through every interface, on both stores.

mod interfaces;

use tidegate_testkit::Upstream;
use tidegate_testkit::redis::Redis;

use self::interfaces::Interface;

const RULES: &str = "
trusted_proxies: [127.0.0.1]
trusted_headers: [x-plan]
tier_from: header.x-plan
exempt: [192.0.2.200/32]
block: [192.0.2.201/32]
rules:
  - name: api
    match: { path: /v1/** }
    except: { path: /v1/health }
    key: header.x-api-key
    limit: 2/30d
    tiers: { pro: 4/30d, partner: unlimited }
  - { name: user, match: { path: /team }, key: header.x-user, ignore_case: true, limit: 1/30d }
  - { name: team, match: { path: /team }, key: header.x-team, limit: 2/300d }
  - { name: item, match: { method: GET, path: '/items/{id}' }, key: [ip, param.id], limit: 1/30d }
  - { name: site, match: { host: shop.example }, key: cookie.session, limit: 1/30d }
  - { name: token, match: { path: /token }, key: bearer, on_missing_key: deny, limit: 1/30d }
  - { name: weight, match: { path: /weigh }, limit: 8/30d, cost: { from: query.n } }
  - { name: fixed, match: { path: /fixed }, limit: 1/365d, algorithm: fixed_window }
  - { name: sliding, match: { path: /sliding }, limit: 1/365d, algorithm: sliding_window }
  - { name: log, match: { path: /log }, limit: 1/30d, algorithm: sliding_log }
  - { name: leaky, match: { path: /leaky }, limit: 1/30d, algorithm: leaky_bucket }
  - { name: yearly, match: { path: /yearly }, quota: 1/year }
  - { name: soft, match: { path: /soft }, limit: 1/30d, soft: 100% }
  - { name: flag, match: { path: /flag }, limit: 1/30d, flag: true }
  - { name: trial, match: { path: /trial }, limit: 0/30d, shadow: true }
";

/// Each line is a request, as `ADDRESS METHOD TARGET [NAME:VALUE…]`, and what becomes of it.
const CASES: &str = "
    192.0.2.1 GET /                                         => allowed
    192.0.2.1 GET /v1/a x-api-key:k1                        => allowed 1/2
    192.0.2.2 PUT //V1/./b/../%61?page=2 x-api-key:k1       => allowed 0/2
    192.0.2.3 GET /v1/a x-api-key:k1                        => rate_limit_exceeded by api 0/2 retry
    192.0.2.3 GET /v1/health x-api-key:k1                   => allowed
    192.0.2.3 GET /v1/a x-api-key:K1                        => allowed 1/2
    192.0.2.3 GET /v1/a x-api-key:k2 x-plan:pro             => allowed 3/4
    192.0.2.3 GET /v1/a x-api-key:k2 x-plan:partner         => allowed
    192.0.2.200 GET /v1/a x-api-key:k1                      => allowed
    192.0.2.201 GET /                                       => blocked

    192.0.2.4 GET /v1/a                                     => allowed 1/2
    ::ffff:192.0.2.4 GET /v1/a                              => allowed 0/2
    2001:db8::1 GET /v1/a                                   => allowed 1/2
    2001:db8::2 GET /v1/a                                   => allowed 0/2
    2001:db8:0:1::1 GET /v1/a                               => allowed 1/2

    192.0.2.1 GET /team x-user:Sam x-team:a                 => allowed 0/1
    192.0.2.1 GET /team x-user:sAM x-team:a                 => rate_limit_exceeded by user 0/1 retry
    192.0.2.1 GET /team x-user:kim x-team:a                 => allowed 0/2
    192.0.2.1 GET /team x-user:kim x-team:a                 => rate_limit_exceeded by team 0/2 retry

    192.0.2.1 GET /items/7                                  => allowed 0/1
    192.0.2.1 GET /items/8                                  => allowed 0/1
    192.0.2.1 PUT /items/7                                  => allowed
    192.0.2.1 GET /items/7/                                 => rate_limit_exceeded by item 0/1 retry
    192.0.2.1 GET / host:shop.example cookie:session=s      => allowed 0/1
    192.0.2.2 GET / host:SHOP.example:80 cookie:a=b;session=s => rate_limit_exceeded by site 0/1 retry
    192.0.2.1 GET /token                                    => missing_key
    192.0.2.1 GET /token authorization:Bearer+t             => allowed 0/1
    192.0.2.2 GET /token authorization:bearer++t            => rate_limit_exceeded by token 0/1 retry

    192.0.2.1 GET /weigh?n=3                                => allowed 5/8
    192.0.2.1 GET /weigh?n=50                               => rate_limit_exceeded by weight 5/8
    192.0.2.1 GET /weigh?n=1&n=2                            => conflicting_key
    192.0.2.1 GET /weigh?n=5                                => allowed 0/8

    192.0.2.1 GET /fixed                                    => allowed 0/1
    192.0.2.1 GET /fixed                                    => rate_limit_exceeded by fixed 0/1 retry
    192.0.2.1 GET /sliding                                  => allowed 0/1
    192.0.2.1 GET /sliding                                  => rate_limit_exceeded by sliding 0/1 retry
    192.0.2.1 GET /log                                      => allowed 0/1
    192.0.2.1 GET /log                                      => rate_limit_exceeded by log 0/1 retry
    192.0.2.1 GET /leaky                                    => allowed 0/1
    192.0.2.1 GET /leaky                                    => rate_limit_exceeded by leaky 0/1 retry
    192.0.2.1 GET /yearly                                   => allowed 0/1
    192.0.2.1 GET /yearly                                   => rate_limit_exceeded by yearly 0/1 retry

    192.0.2.1 GET /soft                                     => allowed 0/1
    192.0.2.1 GET /soft                                     => allowed 0/1 overage soft
    192.0.2.1 GET /soft                                     => rate_limit_exceeded by soft 0/1 retry
    192.0.2.1 GET /flag                                     => allowed 0/1
    192.0.2.1 GET /flag                                     => allowed 0/1 flagged flag
    192.0.2.1 GET /trial                                    => allowed
";

/// One request of the table.
struct Case {
    address: &'static str,
    method: &'static str,
    target: &'static str,
    host: &'static str,
    /// A `+` in the table stands for a space.
    headers: Vec<(&'static str, String)>,
}

impl Case {
    fn parse(text: &'static str) -> Self {
        let mut words = text.split_whitespace();
        let [address, method, target] = [(); 3].map(|()| words.next().unwrap());
        let lines = words.map(|line| line.split_once(':').unwrap());
        let (hosts, others): (Vec<_>, Vec<_>) = lines.partition(|(name, _)| *name == "host");
        let host = hosts.first().map_or("api.example", |(_, host)| host);
        let headers = others.into_iter().map(|(name, value)| (name, value.replace('+', " ")));
        Self { address, method, target, host, headers: headers.collect() }
    }
}

async fn every_interface_agrees(store: impl Fn(Interface) -> String) {
    let application = Upstream::ok();
    for interface in Interface::ALL {
        let file = format!("{}\nupstream: {}{RULES}", store(interface), application.url());
        let folder = tempfile::tempdir().unwrap();
        let asker = interface.start(&file, folder.path(), &application).await;
        for (request, expected) in CASES.lines().filter_map(|line| line.split_once(" => ")) {
            let seen = asker.ask(&Case::parse(request)).await;
            assert_eq!(seen.to_string(), expected, "{interface:?}: {}", request.trim());
        }
    }
}

#[tokio::test]
async fn on_the_embedded_store() {
    every_interface_agrees(|_| String::new()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn on_redis() {
    let redis = Redis::start();
    let store = |interface| {
        format!("store: {{ url: '{}', timeout: 10s, prefix: {interface:?} }}", redis.url())
    };
    every_interface_agrees(store).await;
}
