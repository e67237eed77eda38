//! `tidegate usage` and `tidegate reset`.

use anyhow::Result;
use http::Method;

use super::api::{Api, Call};
use super::show::{self, counted, or_dash, table, time};
use crate::admin::usage::{Reset, Standing, Unchecked, Usage, UsageAnswer};

pub(super) const USAGE_EXAMPLES: &str = "Examples:
  tidegate usage k123
  tidegate usage --rule login 203.0.113.7 alice";

pub(super) const RESET_EXAMPLES: &str = "A quota is reset only when it is named.

Examples:
  tidegate reset k123
  tidegate reset --rule monthly k123";

#[derive(clap::Args)]
pub(crate) struct Sought {
    /// A key's value, a record's label or a digest; for a compound key, each of its values
    #[arg(required_unless_present_any = ["rule", "named"])]
    client: Vec<String>,
    /// The same as CLIENT
    #[arg(long = "client", value_name = "CLIENT", conflicts_with = "client")]
    named: Vec<String>,
    /// Only this rule
    #[arg(long)]
    rule: Option<String>,
    /// Read CLIENT in this one way
    #[arg(long, value_parser = ["value", "label", "id"])]
    by: Option<String>,
    /// The client's tier, if its requests carry it and its record does not
    #[arg(long)]
    tier: Option<String>,
}

impl Sought {
    pub(super) fn call(&self, method: Method, path: &str) -> Call {
        Call::new(method, path)
            .query("client", self.client.iter().chain(&self.named))
            .query("rule", &self.rule)
            .query("by", &self.by)
            .query("tier", &self.tier)
    }

    pub(super) async fn show(&self, api: &Api) -> Result<()> {
        let words = |answer| match answer {
            UsageAnswer::OneRule(usage) => rules(&[usage]),
            UsageAnswer::EveryRule(answer) => standing(&answer),
        };
        api.report(self.call(Method::GET, "/v1/usage"), words).await
    }

    pub(super) async fn reset(&self, api: &Api) -> Result<()> {
        let words = |Reset { reset, bans_lifted, unchecked }| {
            let rules = if reset.is_empty() { "no rule".into() } else { reset.join(", ") };
            let rest = how_to_ask("reset", &unchecked);
            format!("Reset {rules}. Lifted {}.{rest}", counted(bans_lifted, "ban"))
        };
        api.report(self.call(Method::DELETE, "/v1/usage"), words).await
    }
}

fn how_to_ask(command: &str, unchecked: &[Unchecked]) -> String {
    let line = |Unchecked { rule, key }: &Unchecked| {
        let values = key.join("> <");
        format!(
            "\nRule {rule} was not checked; it needs: tidegate {command} --rule {rule} <{values}>"
        )
    };
    unchecked.iter().map(line).collect()
}

fn rules(rules: &[Usage]) -> String {
    let row = |usage: &Usage| {
        let left = match usage.remaining.zip(usage.limit) {
            Some((remaining, limit)) => format!("{remaining} of {limit}"),
            None if usage.store_down => "store down".into(),
            None => "unlimited".into(),
        };
        let client = if usage.key.is_empty() { "everybody".into() } else { usage.who.to_string() };
        let state = if usage.blocked { "blocked".into() } else { usage.state.to_string() };
        [usage.rule.clone(), client, left, or_dash(usage.reset_at.map(time)), state]
    };
    table(["RULE", "CLIENT", "REMAINING", "WHOLE AT", "STATE"], rules.iter().map(row))
}

fn standing(standing: &Standing) -> String {
    let spent = standing.rules.iter().filter(|usage| usage.blocked);
    let mut causes: Vec<_> = spent.map(|usage| format!("rule {}", usage.rule)).collect();
    causes.extend((!standing.bans.is_empty()).then(|| "a ban".into()));
    causes.extend(standing.on_block_list.then(|| "the block list".into()));
    let verdict = match &causes[..] {
        [] if standing.rules.iter().any(|usage| usage.store_down) => {
            "Unknown: a store is down".into()
        }
        [] if standing.unchecked.is_empty() => "Not blocked".into(),
        [] => "Not blocked by the rules that were checked".into(),
        causes => format!("Blocked by {}", causes.join(", ")),
    };
    let denials = standing.denials.iter().map(|denials| {
        [
            denials.rule.clone(),
            denials.who.to_string(),
            denials.count.to_string(),
            time(denials.last_at),
        ]
    });
    format!(
        "{verdict}.{}\n\n{}{}{}{}",
        how_to_ask("usage", &standing.unchecked),
        rules(&standing.rules),
        show::bans(&standing.bans),
        table(["DENIED HERE BY", "CLIENT", "TIMES", "LAST AT"], denials),
        standing.records.iter().map(show::record).collect::<String>(),
    )
}
