//! The commands that run a server.

mod demo;
mod flags;

use std::path::PathBuf;
use std::process::ExitCode;

use tidegate::config::serving::Role;

use self::demo::Demo;
use self::flags::Flags;
use crate::serve::{self, Source};

const SERVE_EXAMPLES: &str = "Examples:
  tidegate serve --upstream http://127.0.0.1:3000 --limit 100/minute
  tidegate serve --upstream http://127.0.0.1:3000 --limit 10/s --key header.x-api-key
  tidegate serve --config tidegate.yaml";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Try it: the gateway, a small API behind it, sample traffic and the dashboard
    #[command(after_help = "Examples:\n  tidegate demo\n  tidegate demo --listen 127.0.0.1:9000")]
    Demo(Demo),
    /// Run the gateway, the decision API and the admin API
    #[command(after_help = SERVE_EXAMPLES, arg_required_else_help = true)]
    #[command(override_usage = "tidegate serve --config <FILE>\n       \
                                tidegate serve --upstream <URL> --limit <RATE> [OPTIONS]")]
    Serve {
        /// The rules file, which is reloaded when it changes
        #[arg(short, long, value_name = "FILE", conflicts_with = "Flags")]
        #[arg(required_unless_present = "Flags")]
        config: Option<PathBuf>,
        #[command(flatten)]
        flags: Box<Flags>,
    },
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Demo(demo) => demo.run(),
            Self::Serve { config: Some(file), .. } => {
                serve::run(Source::File(file), async |_| Ok(()))
            }
            Self::Serve { flags, .. } => {
                let (config, movable) = (flags.into_config()?.into(), &[Role::Check, Role::Admin]);
                serve::run(Source::Fixed { config, movable }, async |_| Ok(()))
            }
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
