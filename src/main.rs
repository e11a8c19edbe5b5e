//! The `keelson` command: a module per subcommand, which wires the crates together. It must not know the generator,
//! the benchmark or the fault campaign.

// They panic once a pipe has closed. `terminal` has what does not.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod account;
mod cluster;
mod completion;
mod conformance;
mod crds;
mod doctor;
mod explain;
mod finalizers;
mod hand_back;
mod iam_policy;
mod import;
mod installation;
mod plan;
mod prices;
mod run;
#[cfg(feature = "sandbox")]
mod sandbox;
mod selection;
mod services;
mod simulate;
mod terminal;

use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser};
use keelson_simulate::printable_error;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Run the controller
    Run(Box<run::Options>),
    /// Show what applying manifests would do to AWS and the nodes, changing nothing
    Plan(Box<plan::Options>),
    /// Say why a pod is pending, a node is still there, or an object is not ready or not gone
    Explain(Box<explain::Options>),
    /// Print manifests that adopt an existing network
    Import(Box<import::Options>),
    /// Check an installation, and give the remedy for each failure
    Doctor(Box<doctor::Options>),
    /// Print, check or install the CRDs without Helm
    #[command(subcommand)]
    Crds(crds::Command),
    /// Let go of every object, for a permanent uninstall
    #[command(subcommand)]
    Finalizers(finalizers::Command),
    /// Leave the cluster as ACK and Karpenter expect it
    HandBack(Box<hand_back::Options>),
    /// Print the least IAM policy for the chosen kinds
    IamPolicy(Box<iam_policy::Options>),
    /// Print a region's on-demand prices, for a controller that cannot reach the Pricing API
    Prices(account::Account),
    /// Check in an AWS account that EC2 behaves as keelson assumes. It creates nothing without --yes
    Conformance(conformance::Options),
    /// Price the fleet that keelson would run for manifests or a cluster, changing nothing
    Simulate(simulate::Options),
    /// Print a shell's completion script
    Completion(completion::Options),
    /// A local cluster with emulated AWS
    #[cfg(feature = "sandbox")]
    #[command(subcommand)]
    Sandbox(sandbox::Command),
}

/// Each thread has a heap of its own, so one for each core of a large node would multiply the memory.
const MOST_THREADS: usize = 4;

fn main() -> ExitCode {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        runtime.worker_threads(std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS));
    }
    match runtime.enable_all().build() {
        Ok(runtime) => runtime.block_on(start()),
        Err(error) => {
            terminal::say_aside(&format!("error: cannot start: {error}"));
            ExitCode::FAILURE
        }
    }
}

async fn start() -> ExitCode {
    let mut definition = Command::command();
    if completion::is_plugin() {
        definition = definition.bin_name("kubectl keelson");
    }
    if completion::answer_kubectl(&mut definition) {
        return ExitCode::SUCCESS;
    }
    let command = match definition.try_get_matches().and_then(|matches| Command::from_arg_matches(&matches)) {
        Ok(command) => command,
        Err(error) => return refuse_arguments(&error),
    };
    let outcome = Box::pin(command.run()).await;
    terminal::show_progress("");
    outcome.unwrap_or_else(|error| {
        terminal::say_aside(&format!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

impl Command {
    async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Plan(options) => return plan::run(*options).await.map_err(printable_error),
            Self::Explain(options) => return explain::run(*options).await.map_err(printable_error),
            Self::Import(options) => return import::run(*options).await.map_err(printable_error),
            Self::Doctor(options) => return doctor::run(*options).await.map_err(printable_error),
            Self::Conformance(options) => return conformance::run(options).await.map_err(printable_error),
            Self::Run(options) => run::run(*options).await?,
            Self::Crds(command) => crds::run(command).await?,
            Self::Finalizers(command) => finalizers::run(command).await?,
            Self::HandBack(options) => hand_back::run(*options).await.map_err(printable_error)?,
            Self::IamPolicy(options) => iam_policy::run(&options)?,
            Self::Prices(options) => prices::run(options).await?,
            Self::Completion(options) => completion::run(&options, Self::command()),
            Self::Simulate(options) => simulate::run(options).await?,
            #[cfg(feature = "sandbox")]
            Self::Sandbox(command) => sandbox::run(command).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn refuse_arguments(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    terminal::say_aside(&one_line(error));
    // From `plan`, 2 means that there are changes.
    ExitCode::from(if std::env::args_os().nth(1).is_some_and(|name| name == "plan") { 1 } else { 2 })
}

/// A crashing pod's log is often read by its last line alone.
fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let paragraphs =
        text.split("\n\n").filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
    let paragraphs: Vec<_> =
        paragraphs.map(|part| part.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    paragraphs.join("; ")
}
