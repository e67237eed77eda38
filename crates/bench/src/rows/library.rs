//! The library beside governor, in this process.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::time::Instant;

use anyhow::{Result, ensure};
use governor::{Quota, RateLimiter};
use tidegate::rules::{Attributes, Rate, Rule};
use tidegate::{Limiter, Settings};

use super::{Bench, Row};
use crate::report::{Finding, Table, Target, number};

pub(super) const ROWS: &[Row] = &[Row { name: "library", title: "Library", run }];

/// No key reaches it, and none recovers between two of its requests.
const PER_HOUR: u32 = 100_000;

const CHECKS_PER_TURN: usize = 1_000_000;

fn run(bench: &Bench) -> Result<Vec<Finding>> {
    let (mut lines, mut findings) = (Vec::new(), Vec::new());
    for count in [10_000, 1_000_000] {
        let governor = RateLimiter::keyed(Quota::per_hour(NonZeroU32::try_from(PER_HOUR)?));
        let rule = Rule::limit("api", Rate::per_hour(PER_HOUR)).with_key("user".parse()?);
        let limiter = Limiter::new(Settings::with_rules([rule]))?;
        let handle = limiter.rule("api")?;
        let is_allowed = |check: tidegate::Check| check.now().is_ok_and(|it| it.is_allowed());

        let mut turns = [const { Vec::new() }; 4];
        for _ in 0..if bench.quick { 5 } else { 11 } {
            // Drawn beforehand, so that each key is at hand, as one from a request would be.
            let draw = |_| format!("client-{:09}", fastrand::usize(..count));
            let keys: Vec<_> = (0..CHECKS_PER_TURN).map(draw).collect();
            turns[0].push(turn(&keys, |key| governor.check_key(key).is_ok())?);
            turns[1]
                .push(turn(&keys, |key| handle.check_now(key, 1).is_ok_and(|it| it.is_allowed()))?);
            turns[2]
                .push(turn(&keys, |key| limiter.check_rule("api", key, 1).is_ok_and(is_allowed))?);
            turns[3].push(turn(&keys, |key| {
                is_allowed(limiter.check(&Attributes::new().with("user", key)))
            })?);
        }
        let medians = turns.map(|mut nanos| {
            nanos.sort_by(f64::total_cmp);
            nanos[nanos.len() / 2]
        });
        let calls =
            ["governor", "`RuleHandle::check_now`", "`Limiter::check_rule`", "`Limiter::check`"];
        lines.extend(calls.into_iter().zip(medians).map(|(call, nanos)| {
            [call.into(), number(count as f64), number(nanos), number(medians[0] / nanos) + "×"]
        }));
        findings.push(Finding {
            what: format!("{} keys, against governor", number(count as f64)),
            figure: Some(medians[0] / medians[1]),
            unit: "×",
            target: Target::AtLeast(2.0),
        });
    }
    println!("{}", Table::new(["", "Keys", "ns per check", "Speed"], lines));
    Ok(findings)
}

/// The nanoseconds that `check` takes for each of `keys`.
#[inline(never)]
fn turn(keys: &[String], check: impl Fn(&String) -> bool) -> Result<f64> {
    let began = Instant::now();
    let allowed = keys.iter().filter(|key| check(black_box(key))).count();
    ensure!(allowed == keys.len(), "only {allowed} checks were allowed");
    Ok(began.elapsed().as_nanos() as f64 / keys.len() as f64)
}
