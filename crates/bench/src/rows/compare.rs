//! The common kind of row: a race, with each contender's speed as a ratio.

use std::time::Duration;

use anyhow::Result;

use super::Bench;
use crate::profile;
use crate::race::{Pace, Runner, Sample, Traffic, alternate, median};
use crate::report::{Finding, Table, Target, number};
use crate::servers::Contender;

pub(super) struct Comparison<'a> {
    bench: &'a Bench,
    pace: Pace,
    /// Whether the others are variations on the first, rather than its rivals.
    of_variations: bool,
    /// The one program whose CPU time counts, if not all do.
    program: Option<&'static str>,
    entries: Vec<Entry>,
}

struct Entry {
    contender: Box<dyn Contender>,
    traffic: Traffic,
    least_ratio: Option<f64>,
}

impl Bench {
    /// Ratios are the subject's speed over each rival's.
    pub(super) fn race(
        &self,
        subject: impl Contender + 'static,
        traffic: Traffic,
    ) -> Comparison<'_> {
        let entries = vec![Entry { contender: Box::new(subject), traffic, least_ratio: None }];
        Comparison { bench: self, pace: self.pace(), of_variations: false, program: None, entries }
    }

    /// Ratios are each variation's speed over the baseline's.
    pub(super) fn vary(
        &self,
        baseline: impl Contender + 'static,
        traffic: Traffic,
    ) -> Comparison<'_> {
        Comparison { pace: self.brisk_pace(), of_variations: true, ..self.race(baseline, traffic) }
    }
}

impl Comparison<'_> {
    /// Adds a contender under the first one's traffic.
    pub(super) fn with(self, contender: impl Contender + 'static) -> Self {
        let traffic = self.entries[0].traffic.clone();
        self.with_traffic(contender, traffic)
    }

    pub(super) fn with_traffic(
        mut self,
        contender: impl Contender + 'static,
        traffic: Traffic,
    ) -> Self {
        self.entries.push(Entry { contender: Box::new(contender), traffic, least_ratio: None });
        self
    }

    /// Adds a contender whose ratio should be at least `least_ratio`.
    pub(super) fn with_target(self, contender: impl Contender + 'static, least_ratio: f64) -> Self {
        let mut comparison = Self { pace: self.bench.pace(), ..self.with(contender) };
        comparison.entries.last_mut().expect("one was just added").least_ratio = Some(least_ratio);
        comparison
    }

    /// For keys that are hot only under steady traffic: in short turns they would cool in between.
    pub(super) fn in_long_turns(self) -> Self {
        let (lead_in, turn) = (Duration::from_secs(2), Duration::from_secs(3));
        Self {
            pace: Pace { warm_up: lead_in, lead_in, turn, rounds: self.pace.rounds.min(5) },
            ..self
        }
    }

    pub(super) fn counting_only(self, program: &'static str) -> Self {
        Self { program: Some(program), ..self }
    }

    pub(super) fn run(self) -> Result<Vec<Finding>> {
        let (mut runners, mut places) = (Vec::new(), Vec::new());
        for entry in &self.entries {
            places.push(Runner::start(&*entry.contender, &entry.traffic)?.map(|runner| {
                runners.push(runner);
                runners.len() - 1
            }));
        }
        let samples = alternate(&mut runners, self.pace)?;

        let (mut lines, mut findings) = (Vec::new(), Vec::new());
        for (entry, place) in self.entries.iter().zip(places) {
            let name = entry.contender.name();
            let ratios = match place {
                Ok(0) | Err(_) => Vec::new(),
                Ok(place) => self.ratios(&samples[0], &samples[place]),
            };
            match place {
                Ok(place) => lines.push(self.line(&name, &samples[place], &ratios)),
                Err(absent) => println!("{name} is left out: {absent}.\n"),
            }
            findings.extend(entry.least_ratio.map(|least| Finding {
                what: if self.of_variations { name } else { format!("against {name}") },
                figure: median(ratios),
                unit: "×",
                target: Target::AtLeast(least),
            }));
        }
        let ratio = if self.of_variations { "÷ the first" } else { "The first ÷ this" };
        println!(
            "{}",
            Table::new(["", "Per CPU-second", "CPU µs each", "Per second", "p99 ms", ratio], lines)
        );
        if let Some(lines) = self.bench.profile {
            let subjects = if self.of_variations { &mut runners[..] } else { &mut runners[..1] };
            subjects.iter_mut().try_for_each(|runner| profile::print(runner, lines))?;
        }
        Ok(findings)
    }

    /// One for each round.
    fn ratios(&self, first: &[Sample], other: &[Sample]) -> Vec<f64> {
        let (over, under) = if self.of_variations { (other, first) } else { (first, other) };
        over.iter()
            .zip(under)
            .map(|(a, b)| a.per_cpu_second(self.program) / b.per_cpu_second(self.program))
            .collect()
    }

    fn line(&self, name: &str, samples: &[Sample], ratios: &[f64]) -> [String; 6] {
        let typical = |figure: &dyn Fn(&Sample) -> Option<f64>| {
            median(samples.iter().filter_map(figure)).map(number).unwrap_or_default()
        };
        let cpu = samples[0].cpu.iter().enumerate().map(|(place, (program, _))| {
            let microseconds = typical(&|sample| Some(sample.cpu[place].1));
            if samples[0].cpu.len() == 1 {
                microseconds
            } else {
                format!("{microseconds} in {program}")
            }
        });
        let [lowest, highest] =
            [f64::min, f64::max].map(|pick| ratios.iter().copied().fold(f64::NAN, pick));
        let spread =
            |ratio| format!("{}× ({} to {})", number(ratio), number(lowest), number(highest));
        [
            name.to_owned(),
            typical(&|sample| Some(sample.per_cpu_second(self.program))),
            cpu.collect::<Vec<_>>().join(" + "),
            typical(&|sample| Some(sample.per_second)),
            typical(&|sample| sample.p99.map(|p99| p99.as_secs_f64() * 1e3)),
            median(ratios.iter().copied()).map(spread).unwrap_or_default(),
        ]
    }
}
