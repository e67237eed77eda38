//! Paths, queries, cookies, forwarded addresses and bodies. The input's lines are those, in order.
#![no_main]

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use http::{HeaderValue, Request};
use tidegate::Limiter;
use tidegate::http::HttpRequest;
use tidegate::rules::{Attributes, Request as _};
use tidegate_fuzz::{limiter, settings};

const RULES: &str = "
trusted_proxies: [10.0.0.0/8]
max_keys: 10000
rules:
  - { name: route, match: { path: '/users/{id}/**' }, except: { path: /users/*/public }, key: param.id, limit: 1/s }
  - { name: glob, match: { path: /files/*.pdf, host: '*.example.com' }, key: [ip, host], limit: 1/s }
  - { name: fields, key: { first_of: [query.key, cookie.session, bearer] }, ignore_case: true, limit: 1/s }
  - { name: body, key: body.user.name, cost: { from: body.n, default: 1 }, limit: 9/s }
";
const HEADERS: [&str; 4] = ["host", "cookie", "authorization", "content-type"];
const PROXY: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1));
const STRANGER: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));

static LIMITERS: LazyLock<[(&str, Limiter); 2]> = LazyLock::new(|| {
    ["x-forwarded-for", "forwarded"]
        .map(|name| (name, limiter(&settings(&format!("forwarded_header: {name}{RULES}")))))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for (forwarded, limiter) in &*LIMITERS {
        let mut lines = input.splitn(HEADERS.len() + 3, |&byte| byte == b'\n');
        let target = String::from_utf8_lossy(lines.next().unwrap_or_default());
        // The decision API passes on targets that no HTTP parser would.
        assert!(limiter.check(&Attributes::new().with("path", &*target)).now().is_ok());

        let mut request = Request::new(());
        *request.uri_mut() = target.parse().unwrap_or_default();
        for (name, line) in [*forwarded].into_iter().chain(HEADERS).zip(&mut lines) {
            if let Ok(value) = HeaderValue::from_bytes(line) {
                request.headers_mut().append(name, value);
            }
        }
        let (settings, body) = (limiter.settings(), lines.next().unwrap_or_default());
        let from = |peer| HttpRequest::of(&request, Some(peer), &settings.options).with_body(body);
        assert!(limiter.check(&from(PROXY)).now().is_ok());
        assert_eq!(from(STRANGER).ip(), Some(STRANGER));
    }
});
