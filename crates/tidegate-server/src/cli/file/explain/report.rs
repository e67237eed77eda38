//! What the rules made of a request, as text and as JSON.

use std::fmt;
use std::net::IpAddr;

use serde::Serialize;
use tidegate::rules::{Attribute, Explanation, Rule};

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) ip: IpAddr,
    pub(super) blocked: bool,
    pub(super) tier: Option<String>,
    pub(super) rules: Vec<Finding>,
}

#[derive(Serialize)]
pub(super) struct Finding {
    rule: String,
    matched: bool,
    #[serde(flatten)]
    detail: Detail,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Detail {
    Counted {
        key: String,
        client: String,
        missing: Vec<String>,
        tier: Option<String>,
        limit: String,
        cost: u64,
        shadow: bool,
    },
    Refused {
        status: u16,
        reason: String,
    },
    Passed {
        reason: String,
    },
}

impl Finding {
    pub(super) fn new(rule: &Rule, explanation: Explanation, tier: Option<&str>) -> Self {
        let tier = tier.and_then(|tier| rule.tiers.get_key_value(tier));
        let detail = match explanation {
            Explanation::Counted { client, missing, cost } => Detail::Counted {
                key: rule.key.to_string(),
                client,
                missing: missing.iter().map(Attribute::to_string).collect(),
                tier: tier.map(|(name, _)| name.clone()),
                limit: tier.map_or(rule.allowance, |(_, tier)| tier.allowance).to_string(),
                cost,
                shadow: rule.shadow,
            },
            Explanation::Invalid(invalid) => {
                Detail::Refused { status: invalid.status(), reason: invalid.to_string() }
            }
            Explanation::Passed(reason) => Detail::Passed { reason },
        };
        Self { rule: rule.name.clone(), matched: !matches!(detail, Detail::Passed { .. }), detail }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "From {}", self.ip)?;
        if let Some(tier) = &self.tier {
            write!(f, ", in the tier {tier}")?;
        }
        if self.blocked {
            return f.write_str(": the address is in `block`, so no rule is asked.");
        }
        f.write_str(":")?;
        let width = self.rules.iter().map(|finding| finding.rule.len()).max().unwrap_or(0);
        for Finding { rule, matched, detail } in &self.rules {
            write!(f, "\n  {} {rule:<width$}  {detail}", if *matched { "✓" } else { "·" })?;
        }
        Ok(())
    }
}

impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed { reason } => write!(f, "no: {reason}"),
            Self::Refused { status, reason } => write!(f, "refuses with {status}: {reason}"),
            Self::Counted { key, client, missing, tier, limit, cost, shadow } => {
                let at_once = if limit.parse::<u64>().is_ok() { " at once" } else { "" };
                let whom = if key == client { key } else { &format!("{key} = {client}") };
                write!(f, "{limit}{at_once} for {whom}")?;
                let notes = [
                    missing
                        .first()
                        .map(|_| format!("the address stands in for {}", missing.join(" and "))),
                    tier.as_ref().map(|tier| format!("tier {tier}")),
                    (*cost != 1).then(|| format!("cost {cost}")),
                    shadow.then(|| "shadow".to_owned()),
                ];
                notes.iter().flatten().try_for_each(|note| write!(f, "; {note}"))
            }
        }
    }
}
