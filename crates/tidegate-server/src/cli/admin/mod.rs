//! The commands that call the admin API.

mod api;
mod ban;
mod client;
mod rules;
mod show;
mod usage;

use std::process::ExitCode;

use self::api::Api;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show a client's usage, and why it is blocked
    #[command(after_help = usage::USAGE_EXAMPLES)]
    Usage(Call<usage::Sought>),
    /// Lift a client's bans and clear its rate limits
    #[command(after_help = usage::RESET_EXAMPLES)]
    Reset(Call<usage::Sought>),
    /// Set, show, import and export client records
    #[command(after_help = client::EXAMPLES)]
    Client(Call<client::Args>),
    /// List, add and lift bans
    #[command(after_help = ban::EXAMPLES)]
    Ban(Call<ban::Args>),
    /// List, switch, publish and roll back rules
    #[command(after_help = rules::EXAMPLES)]
    Rules(Call<rules::Args>),
}

#[derive(clap::Args)]
pub(crate) struct Call<T: clap::Args> {
    #[command(flatten)]
    args: T,
    #[command(flatten)]
    api: Api,
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            match self {
                Self::Usage(Call { args, api }) => args.show(&api).await,
                Self::Reset(Call { args, api }) => args.reset(&api).await,
                Self::Client(Call { args, api }) => args.run(&api).await,
                Self::Ban(Call { args, api }) => args.run(&api).await,
                Self::Rules(Call { args, api }) => args.run(&api).await,
            }
        });
        outcome.map(|()| ExitCode::SUCCESS)
    }
}
