//! `keelson explain`.

use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::installation;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    installation: installation::Flags,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    options.installation.find().await?;
    bail!("explain is not built yet")
}
