//! Running contenders in turn under the same traffic.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::load::{Keys, Schedule, Tally};
use crate::machine::CpuTimer;
use crate::servers::{Absent, Contender, Deployment};

/// More requests than any contender gets in a race over the network.
const REQUESTS: u64 = 100_000_000;

#[derive(Clone)]
pub(crate) struct Traffic {
    pub(crate) keys: Keys,
    pub(crate) in_flight: usize,
    /// High enough that nobody is refused.
    pub(crate) limit: u64,
}

impl Traffic {
    pub(crate) fn new(keys: Keys, in_flight: usize) -> Self {
        Self { limit: keys.limit_for(REQUESTS), keys, in_flight }
    }
}

/// How long each contender runs. Many short turns cancel a machine's drift better than a few long ones.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// Unmeasured, before its first turn and before each later one.
    pub(crate) warm_up: Duration,
    pub(crate) lead_in: Duration,
    pub(crate) rounds: usize,
    pub(crate) turn: Duration,
}

/// One contender's turn.
pub(crate) struct Sample {
    pub(crate) per_second: f64,
    /// CPU microseconds per decision, by program.
    pub(crate) cpu: Vec<(&'static str, f64)>,
    pub(crate) p99: Option<Duration>,
}

impl Sample {
    /// Decisions per CPU-second of one program, or of all.
    pub(crate) fn per_cpu_second(&self, program: Option<&str>) -> f64 {
        let counted =
            self.cpu.iter().filter(|(name, _)| program.is_none_or(|program| program == *name));
        1e6 / counted.map(|(_, microseconds)| microseconds).sum::<f64>()
    }
}

/// A contender that is running and has been shown to limit.
pub(crate) struct Runner {
    pub(crate) name: String,
    pub(crate) deployment: Deployment,
    pub(crate) traffic: Traffic,
    answered: u64,
}

impl Runner {
    /// The inner error is for a contender that is not installed.
    pub(crate) fn start(
        contender: &dyn Contender,
        traffic: &Traffic,
    ) -> Result<Result<Self, Absent>> {
        let name = contender.name();
        match prove_it_limits(contender).and_then(|()| contender.start(traffic.limit)) {
            Ok(deployment) => {
                Ok(Ok(Self { name, deployment, traffic: traffic.clone(), answered: 0 }))
            }
            Err(error) => error.downcast().map(Err).context(name),
        }
    }

    /// Opens fresh connections, since servers close idle ones, and runs unmeasured for a while.
    pub(crate) fn warm_up(&mut self, duration: Duration) -> Result<()> {
        self.deployment
            .driver
            .connect(self.traffic.in_flight)
            .with_context(|| self.name.clone())?;
        self.drive(&Schedule::lasting(duration)).map(drop)
    }

    pub(crate) fn drive(&mut self, schedule: &Schedule) -> Result<Tally> {
        let tally = self
            .deployment
            .driver
            .drive(&self.traffic.keys, schedule)
            .with_context(|| self.name.clone())?;
        ensure!(
            tally.refused == 0,
            "{} refused {} requests that were within the limit",
            self.name,
            tally.refused
        );
        self.answered += tally.allowed;
        Ok(tally)
    }

    pub(crate) fn measure(&mut self, schedule: &Schedule) -> Result<Sample> {
        let processes = self.deployment.parts.processes.clone();
        let timers =
            processes.iter().map(|&(_, pid)| CpuTimer::start(pid)).collect::<Result<Vec<_>>>()?;
        let start = Instant::now();
        let mut tally = self.drive(schedule)?;
        let (decisions, elapsed) = (tally.decisions() as f64, start.elapsed());

        let mut cpu: Vec<(_, f64)> = Vec::new();
        for ((program, _), timer) in processes.into_iter().zip(timers) {
            let microseconds = timer.elapsed()?.as_secs_f64() * 1e6 / decisions;
            match cpu.last_mut() {
                Some((last, total)) if *last == program => *total += microseconds,
                _ => cpu.push((program, microseconds)),
            }
        }
        Ok(Sample { per_second: decisions / elapsed.as_secs_f64(), cpu, p99: tally.p99() })
    }

    /// Holds Tidegate's own count against the answers that were received.
    pub(crate) fn audit(&self) -> Result<()> {
        let Some(admin) = self.deployment.parts.admin else { return Ok(()) };
        let metrics = crate::metrics::Metrics::scrape(admin)?;
        let (counted, fallbacks) = (metrics.decisions()?, metrics.fallback_decisions()?);
        ensure!(
            counted >= self.answered,
            "{} gave {} answers but counted {counted}",
            self.name,
            self.answered
        );
        ensure!(fallbacks == 0, "{} made {fallbacks} decisions without its store", self.name);
        Ok(())
    }
}

/// A limiter that is wired up wrongly is very fast, so each is first started with a tiny limit.
fn prove_it_limits(contender: &dyn Contender) -> Result<()> {
    const LIMIT: u64 = 5;
    if contender.refuses_at_the_limit() {
        let mut deployment = contender.start(LIMIT)?;
        deployment.driver.connect(1)?;
        let allowed =
            deployment.driver.drive(&Keys::Uniform(1), &Schedule::counting(4 * LIMIT))?.allowed;
        ensure!(allowed == LIMIT, "it allowed {allowed} requests under a limit of {LIMIT}");
    }
    Ok(())
}

/// Gives every runner a turn in each round, and returns the samples of each.
pub(crate) fn alternate(runners: &mut [Runner], pace: Pace) -> Result<Vec<Vec<Sample>>> {
    let mut samples: Vec<Vec<Sample>> = runners.iter().map(|_| Vec::new()).collect();
    for round in 0..pace.rounds {
        for (runner, samples) in runners.iter_mut().zip(&mut samples) {
            runner.warm_up(if round == 0 { pace.warm_up } else { pace.lead_in })?;
            samples.push(runner.measure(&Schedule::lasting(pace.turn))?);
        }
    }
    runners.iter().try_for_each(Runner::audit)?;
    Ok(samples)
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
