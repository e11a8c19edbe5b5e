//! The command line of the fault campaign.

use std::process::ExitCode;

use clap::Parser;
use keelson_campaign::Settings;

#[tokio::main]
async fn main() -> ExitCode {
    match keelson_campaign::run(Settings::parse()).await {
        Ok(report) => {
            println!("{report}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
