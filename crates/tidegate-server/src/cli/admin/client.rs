//! `tidegate client`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use http::Method;
use tidegate::rules::{Allowance, Attribute, Span};

use super::api::{Api, Call};
use super::show::{self, counted};
use crate::admin::clients::Imported;
use crate::admin::record::{Day, Record};

pub(super) const EXAMPLES: &str = "Examples:
  tidegate client set header.x-api-key k123 --tier pro --label Acme
  tidegate client set header.x-api-key k123 --limit api=5000/minute --for 1h
  tidegate client import --attribute header.x-api-key customers.csv
  tidegate client export > clients.jsonl";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show a client's record
    #[command(visible_alias = "get")]
    Show(Place),
    /// Replace a client's record, or with --for lay a temporary one over it
    Set {
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        fields: Fields,
    },
    /// Delete a client's records
    Delete {
        #[command(flatten)]
        place: Place,
        /// Only the temporary one
        #[arg(long)]
        temporary: bool,
    },
    /// Store the records in a file of JSON lines, a JSON list or CSV
    Import {
        /// The file, or - for standard input
        file: PathBuf,
        /// The attribute of the records that name none
        #[arg(long)]
        attribute: Option<Attribute>,
    },
    /// Print every record, as JSON lines
    Export,
}

#[derive(clap::Args)]
struct Place {
    /// The attribute that names the client, such as header.x-api-key
    attribute: Attribute,
    /// Its value
    value: String,
    /// `id` if VALUE is a digest
    #[arg(long, value_parser = ["value", "id"])]
    by: Option<String>,
}

#[derive(clap::Args)]
struct Fields {
    /// Its tier
    #[arg(long)]
    tier: Option<String>,
    /// A limit of its own; may be repeated
    #[arg(long = "limit", value_name = "RULE=LIMIT", value_parser = limit)]
    limits: Vec<(String, Allowance)>,
    /// The name to show in place of its digest
    #[arg(long)]
    label: Option<String>,
    /// Its `account` attribute
    #[arg(long)]
    account: Option<String>,
    /// The day on which its monthly quotas start
    #[arg(long, value_name = "DAY")]
    anchor_day: Option<Day>,
    /// The region that counts it under `scope: home`
    #[arg(long, value_name = "REGION")]
    home: Option<String>,
    /// How long the record lasts, if not for good
    #[arg(long = "for", alias = "expires-in", value_name = "DURATION")]
    expires_in: Option<Span>,
}

fn limit(text: &str) -> Result<(String, Allowance)> {
    let (rule, limit) = text.rsplit_once('=').context("write it like api=500/minute")?;
    Ok((rule.into(), limit.parse()?))
}

impl Place {
    fn call(&self, method: Method) -> Call {
        let call = Call::new(method, "/v1/clients");
        call.segment(self.attribute.as_str()).segment(&self.value).query("by", &self.by)
    }
}

impl From<Fields> for Record {
    fn from(fields: Fields) -> Self {
        let Fields { tier, limits, label, account, anchor_day, home, expires_in } = fields;
        let limits = limits.into_iter().collect();
        Self { tier, limits, label, account, anchor_day, home, expires_in, ..Self::default() }
    }
}

impl Args {
    pub(super) async fn run(self, api: &Api) -> Result<()> {
        let record = |record: Record| show::record(&record);
        match self.action {
            Action::Show(place) => api.report(place.call(Method::GET), record).await,
            Action::Set { place, fields } => {
                api.report(place.call(Method::PUT).json(&Record::from(fields))?, record).await
            }
            Action::Delete { place, temporary } => {
                let call = place.call(Method::DELETE).query("temporary", [temporary]);
                api.report(call, |()| "Deleted.".into()).await
            }
            Action::Import { file, attribute } => {
                let call = Call::new(Method::POST, "/v1/clients").query("attribute", attribute);
                api.report(call.file(&file)?, imported).await
            }
            Action::Export => api.stream(Call::new(Method::GET, "/v1/clients")).await,
        }
    }
}

fn imported(Imported { imported, expired }: Imported) -> String {
    let ended =
        if expired > 0 { format!(" Left out {expired} that had ended.") } else { "".into() };
    format!("Imported {}.{ended}", counted(imported, "record"))
}
