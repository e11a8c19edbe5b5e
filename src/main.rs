//! The `keelson` command: a module per subcommand, which wires the crates together.

mod cluster;
mod crds;
mod finalizers;
mod iam_policy;
mod prices;
mod run;
#[cfg(feature = "sandbox")]
mod sandbox;
mod selection;
mod services;
mod simulate;

use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Run the controller
    Run(Box<run::Options>),
    /// Print, check or install the CRDs without Helm
    #[command(subcommand)]
    Crds(crds::Command),
    /// Let go of every object, for a permanent uninstall
    #[command(subcommand)]
    Finalizers(finalizers::Command),
    /// Print the least IAM policy for the chosen kinds
    IamPolicy(Box<iam_policy::Options>),
    /// Print a region's on-demand prices, for a controller that cannot reach the Pricing API
    Prices(prices::Options),
    /// Price the fleet that keelson would run for manifests or a cluster, changing nothing
    Simulate(simulate::Options),
    /// A local cluster with emulated AWS
    #[cfg(feature = "sandbox")]
    #[command(subcommand)]
    Sandbox(sandbox::Command),
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::try_parse() {
        Ok(Command::Run(options)) => run::run(*options).await,
        Ok(Command::Crds(command)) => crds::run(command).await,
        Ok(Command::Finalizers(command)) => finalizers::run(command).await,
        Ok(Command::IamPolicy(options)) => iam_policy::run(&options),
        Ok(Command::Prices(options)) => prices::run(options).await,
        Ok(Command::Simulate(options)) => simulate::run(options).await,
        #[cfg(feature = "sandbox")]
        Ok(Command::Sandbox(command)) => sandbox::run(command).await,
        Err(error) => return refuse_arguments(&error),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// One line, because a crashing pod's log is often read by its last line alone.
fn refuse_arguments(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let text = error.to_string();
    let paragraphs =
        text.split("\n\n").filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
    let paragraphs: Vec<_> =
        paragraphs.map(|part| part.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    eprintln!("{}", paragraphs.join("; "));
    ExitCode::from(2)
}
