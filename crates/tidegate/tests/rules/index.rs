//! The index finds every rule that matches, and few others.

use fastrand::Rng;
use tidegate::Digester;
use tidegate::rules::View;

use crate::support::{Rules, Sent, get, request};

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn path(rng: &mut Rng, segments: &[&str]) -> String {
    (0..rng.usize(1..4)).map(|_| format!("/{}", pick(rng, segments))).collect()
}

fn any_clause(rng: &mut Rng) -> String {
    let tests = [
        format!("path: '{}'", path(rng, &["a", "B", "a-longer-segment", "*", "**", "{id}", "a*"])),
        format!(
            "query.q: {{ regex: '{}' }}",
            pick(rng, &["^ab", "^(a|bc?)$", "^a|c", "(?i)^A", "^x*"])
        ),
        format!("method: {}", pick(rng, &["GET", "POST", "[PUT, POST]"])),
        format!("host: {}", pick(rng, &["a.test", "'*.test'", "'a.*'", "{ regex: b }"])),
        format!("ip: {}", pick(rng, &["10.0.0.0/8", "10.1.0.0/16", "'2001:db8::/32'"])),
        format!("header.k: {}", pick(rng, &["x", "[y, xy]", "x*", "{ present: false }"])),
    ];
    let chosen: Vec<_> = tests.into_iter().filter(|_| rng.u8(..3) == 0).collect();
    format!("{{ {} }}", chosen.join(", "))
}

fn any_request(rng: &mut Rng) -> Sent {
    let target = path(rng, &["a", "A", "b", "A-Longer-Segment", "..", "", "%61", "a%2Fb", "a;x"]);
    let target = format!("{target}?q={}", pick(rng, &["a", "ab", "AB", "bc", ""]));
    let request = request(pick(rng, &["GET", "HEAD", "post"]), &target)
        .with("host", pick(rng, &["a.test", "B.test:80"]))
        .at(pick(rng, &["10.1.0.1", "::ffff:10.2.0.1", "2001:db8::1", "192.0.2.1"]));
    (0..rng.u8(..3)).fold(request, |request, _| request.with("k", pick(rng, &["x", "xy", "y", ""])))
}

#[test]
fn gives_the_same_rules_as_trying_them_all() {
    let digester = Digester::stable(b"");
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let rules: String = (0..rng.usize(1..40))
            .map(|n| {
                let clauses: Vec<_> = (0..rng.u8(1..3)).map(|_| any_clause(rng)).collect();
                format!("- {{ name: r{n}, limit: 1/m, match: [{}] }}\n", clauses.join(", "))
            })
            .collect();
        let set = Rules::of(&format!("rules:\n{rules}"));
        for request in (0..100).map(|_| any_request(rng)) {
            let view = View::new(&request, &set.0, &());
            let tried =
                (0..set.0.rules().len()).filter_map(|at| view.apply(at, &digester).unwrap());
            assert_eq!(
                set.apply(&request).unwrap(),
                tried.collect::<Vec<_>>(),
                "{request:?}\n{rules}"
            );
        }
    }
}

#[test]
fn a_request_tries_one_rule_in_a_thousand() {
    let request =
        get("/api/v1/s7/items").with("host", "t7.example.com").with("k", "t7").at("10.0.7.1");
    for condition in [
        "method: GET, path: /api/v1/sN/**",
        "path: '/api/{version}/sN/*'",
        "path: /api/**, host: tN.example.com",
        "path: /api/**, header.k: tN",
        "path: { regex: '^/api/v1/sN/.+$' }",
    ] {
        let rule = |n: usize| {
            format!(
                "- {{ name: r{n}, limit: 1/m, match: {{ {} }} }}\n",
                condition.replace('N', &n.to_string())
            )
        };
        let rules = Rules::of(&format!("rules:\n{}", (0..1_000).map(rule).collect::<String>()));
        let tried: Vec<_> = View::new(&request, &rules.0, &()).candidates().collect();
        assert_eq!(tried, [7], "{condition}");
    }
}
