//! `keelson conformance`: tries what keelson assumes of EC2 in an account, with resources that cost nothing.

mod checks;
mod trial;

use std::process::ExitCode;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use self::trial::{TAG, Trial};
use crate::account::Account;
use crate::terminal::{say, say_aside};

#[derive(clap::Args)]
pub struct Options {
    /// Create the resources and delete them again. Without this, it only names them
    #[arg(long)]
    yes: bool,

    #[command(flatten)]
    account: Account,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let aws = options.account.connect(None).await?;
    let (account, region) = (&aws.account().await?.id, aws.region());
    say(&format!(
        "In the account {account} and {region}, this creates one VPC with 6 security groups and a route table, and one \
         launch template.\nThey cost nothing, have the tag {TAG}, and are deleted at the end."
    ));
    if !options.yes {
        say("Nothing was created. Add --yes to go ahead.");
        return Ok(ExitCode::SUCCESS);
    }
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let trial = Trial::new(aws.clone());
    let outcome = tokio::select! {
        outcome = checks::run(&trial) => outcome,
        _ = interrupt.recv() => Err(anyhow::anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow::anyhow!("interrupted")),
    };
    if let Err(error) = &outcome {
        say_aside(&format!("error: {error:#}"));
    }
    trial.clean_up().await?;
    say("Everything that was created is deleted.");
    Ok(if outcome.is_ok_and(|all_hold| all_hold) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
