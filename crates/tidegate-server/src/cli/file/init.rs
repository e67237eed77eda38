//! `tidegate init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};

use super::{DEFAULT_FILE, print};

const STARTER: &str = include_str!("starter.yaml");

#[derive(clap::Args)]
pub(crate) struct Init {
    /// Where to write it, or `-` for standard output. An existing file is never replaced
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
}

impl Init {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        if self.file == Path::new("-") {
            return print(STARTER.trim_end());
        }
        let name = self.file.display();
        match File::create_new(&self.file).and_then(|mut file| file.write_all(STARTER.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!("{name} already exists; name another file, or `-` to print the starter")
            }
            written => written.with_context(|| format!("cannot write {name}"))?,
        }
        print(format_args!(
            "Wrote {name}. Set its upstream, then run: tidegate serve --config {name}"
        ))
    }
}
