//! `tidegate rules`.

use std::path::PathBuf;

use anyhow::Result;
use http::Method;
use tidegate::control::Switch;
use tidegate::rules::Span;

use super::api::{Api, Call};
use super::show::{or_dash, table, time};
use crate::admin::rules::{History, NewSwitch, Rollback, RuleInForce, Rules, Version};

pub(super) const EXAMPLES: &str = "Examples:
  tidegate rules
  tidegate rules disable api --for 30m
  tidegate rules publish rules.yaml --base 4 --comment 'raise the pro tier'
  tidegate rules rollback 4 --base 5";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the rules in force, and their version on each node (the default)
    List,
    /// Stop a rule from counting and refusing, for a time
    Disable(Timed),
    /// Let a rule count and report but not refuse, for a time
    Shadow(Timed),
    /// Let a shadow rule refuse, for a time
    Enable(Timed),
    /// Put a rule back as it is written
    Restore { rule: String },
    /// Publish rules to every node that has `rules_from: store`
    Publish {
        /// A file with a `rules:` list, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        base: Base,
        /// A note for the history
        #[arg(long)]
        comment: Option<String>,
    },
    /// List the published versions
    History,
    /// Print a published version as it was written
    Show {
        /// The latest, if left out
        version: Option<u64>,
    },
    /// Publish an earlier version again
    Rollback {
        /// The version to go back to
        to: u64,
        #[command(flatten)]
        base: Base,
    },
}

#[derive(clap::Args)]
struct Timed {
    rule: String,
    /// How long until the rule is as written again
    #[arg(long = "for", value_name = "DURATION")]
    lasts: Span,
}

#[derive(clap::Args)]
struct Base {
    /// The version that you mean to replace. If another has come since, nothing is published
    #[arg(long = "base", value_name = "VERSION", default_value_t = 0)]
    base_version: u64,
}

impl Args {
    pub(super) async fn run(self, api: &Api) -> Result<()> {
        let published = |new: Version| format!("Published version {}.", new.version);
        match self.action.unwrap_or(Action::List) {
            Action::List => api.report(Call::new(Method::GET, "/v1/rules"), overview).await,
            Action::Disable(timed) => timed.switch(Switch::Disabled, api).await,
            Action::Shadow(timed) => timed.switch(Switch::Shadow, api).await,
            Action::Enable(timed) => timed.switch(Switch::Enabled, api).await,
            Action::Restore { rule } => {
                api.report(switch_of(&rule, Method::DELETE), |rule| rules(&[rule])).await
            }
            Action::Publish { file, base, comment } => {
                let call = Call::new(Method::PUT, "/v1/rules")
                    .query("base_version", [base.base_version])
                    .query("comment", comment);
                api.report(call.file(&file)?, published).await
            }
            Action::History => {
                api.report(Call::new(Method::GET, "/v1/rules/history"), versions).await
            }
            Action::Show { version } => {
                let call = Call::new(Method::GET, "/v1/rules/published").query("version", version);
                api.report(call, |kept: Version| kept.text).await
            }
            Action::Rollback { to, base: Base { base_version } } => {
                let call = Call::new(Method::POST, "/v1/rules/rollback");
                api.report(call.json(&Rollback { to, base_version })?, published).await
            }
        }
    }
}

impl Timed {
    async fn switch(self, state: Switch, api: &Api) -> Result<()> {
        let call =
            switch_of(&self.rule, Method::PUT).json(&NewSwitch { state, lasts: self.lasts })?;
        api.report(call, |rule| rules(&[rule])).await
    }
}

fn switch_of(rule: &str, method: Method) -> Call {
    Call::new(method, "/v1/rules").segment(rule).segment("switch")
}

fn rules(rules: &[RuleInForce]) -> String {
    let row = |rule: &RuleInForce| {
        let until = rule.switched_until.map(|end| format!(" until {}", time(end)));
        let state = format!("{}{}", rule.state, until.unwrap_or_default());
        [rule.name.clone(), rule.key.clone(), format!("{}: {}", rule.kind, rule.limit), state]
    };
    table(["RULE", "KEY", "ALLOWANCE", "STATE"], rules.iter().map(row))
}

fn overview(answer: Rules) -> String {
    let nodes = answer.nodes.into_iter().map(|node| {
        let source = node.version.map_or("its file".into(), |number| format!("version {number}"));
        let mut notes =
            Vec::from_iter(node.error.as_deref().and_then(|error| error.lines().next()));
        notes.extend((node.digest != answer.digest).then_some("other rules or another secret"));
        notes.extend((node.regions != answer.regions).then_some("other regions"));
        let notes = notes.join("; ");
        [node.node, or_dash(node.region), source, node.digest, notes]
    });
    rules(&answer.rules) + &table(["NODE", "REGION", "RULES FROM", "DIGEST", ""], nodes)
}

fn versions(History { versions }: History) -> String {
    if versions.is_empty() {
        return "Nothing has been published.".into();
    }
    let row = |it: Version| [it.version.to_string(), time(it.published_at), or_dash(it.comment)];
    table(["VERSION", "PUBLISHED AT", "COMMENT"], versions.into_iter().map(row))
}
