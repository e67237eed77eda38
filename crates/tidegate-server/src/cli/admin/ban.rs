//! `tidegate ban`.

use anyhow::Result;
use http::Method;
use tidegate::rules::{Attribute, Span};

use super::api::{Api, Call};
use super::show::{self, counted};
use super::usage::Sought;
use crate::admin::bans::{Bans, Lifted, NewBan};

pub(super) const EXAMPLES: &str = "Examples:
  tidegate ban add ip 203.0.113.7 --for 1h --reason scraping
  tidegate ban list
  tidegate ban lift 203.0.113.7";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the bans in force, the latest first
    List {
        /// The most to list
        #[arg(long)]
        limit: Option<usize>,
    },
    /// Refuse a client on every node, for a time
    Add {
        /// The attribute that names the client, such as ip or header.x-api-key
        attribute: Attribute,
        /// Its value
        value: String,
        /// `id` if VALUE is a digest
        #[arg(long, value_parser = ["value", "id"])]
        by: Option<String>,
        /// How long the ban lasts
        #[arg(long = "for", value_name = "DURATION")]
        lasts: Span,
        /// A note for other operators
        #[arg(long)]
        reason: Option<String>,
    },
    /// Lift a client's bans
    Lift(Sought),
}

impl Args {
    pub(super) async fn run(self, api: &Api) -> Result<()> {
        match self.action {
            Action::List { limit } => {
                let words = |Bans { total, bans }| {
                    format!("{}{} in force.", show::bans(&bans), counted(total, "ban"))
                };
                api.report(Call::new(Method::GET, "/v1/bans").query("limit", limit), words).await
            }
            Action::Add { attribute, value, by, lasts, reason } => {
                let id = (by.as_deref() == Some("id")).then(|| value.parse()).transpose()?;
                let (attribute, value) = (Some(attribute), id.is_none().then_some(value));
                let ban = NewBan { attribute, value, id, lasts, reason, ..NewBan::default() };
                let call = Call::new(Method::POST, "/v1/bans").json(&ban)?;
                api.report(call, |ban| show::bans(&[ban])).await
            }
            Action::Lift(sought) => {
                let words =
                    |Lifted { bans_lifted }| format!("Lifted {}.", counted(bans_lifted, "ban"));
                api.report(sought.call(Method::DELETE, "/v1/bans"), words).await
            }
        }
    }
}
