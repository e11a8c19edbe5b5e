//! Runs one controller through scenarios in the sandbox, and measures it from outside. It must not know the
//! controller's code. See docs/performance.md.

mod account;
mod audit;
mod cluster;
mod controller;
mod network;
mod procfs;
mod report;
mod scenarios;
mod synthetic;
mod trial;
mod workloads;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};

use crate::controller::Product;
use crate::report::Report;
use crate::scenarios::Scenario;

/// Measures keelson, ACK or Karpenter against a local cluster and emulated AWS
#[derive(Parser)]
struct Settings {
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<Scenario>,
    /// The controller's binary
    #[arg(long, value_name = "PATH")]
    controller: PathBuf,
    /// Which controller that is
    #[arg(long = "as", default_value = "keelson")]
    product: Product,
    /// The directory of its CRDs [default: keelson's, from this checkout]
    #[arg(long, value_name = "DIR", required_if_eq_any([("product", "ack"), ("product", "karpenter")]))]
    crds: Option<PathBuf>,
    /// Give a peer more concurrency and higher client limits than its defaults
    #[arg(long)]
    tuned: bool,
    /// How often to run each scenario, each time in a new sandbox
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=100))]
    runs: u32,
    /// Multiplies the number of pods and networks, from 0.001 to 100
    #[arg(long, default_value_t = 1.0, value_parser = scale)]
    scale: f64,
    /// The workloads of `price` [default: all]
    #[arg(long, value_delimiter = ',', value_parser = workloads::TABLES.map(|(name, _)| name))]
    workload: Vec<String>,
    /// The pool's consolidationPolicy in `settle`
    #[arg(long, default_value = "WhenEmptyOrUnderutilized", value_parser = ["WhenEmptyOrUnderutilized", "Balanced"])]
    policy: String,
    /// How long a fleet must go without a launch or a termination to count as settled
    #[arg(long, default_value_t = 330, value_parser = clap::value_parser!(u64).range(1..=3600))]
    quiet_seconds: u64,
    /// How long any one wait may take
    #[arg(long, default_value_t = 3600, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    deadline_seconds: u64,
    /// Keep the logs of runs that succeed, too
    #[arg(long)]
    keep_logs: bool,
    #[arg(short, long, default_value = "text")]
    output: Format,
    /// More flags for the controller
    #[arg(last = true)]
    flags: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    /// One object a line, for each scenario
    Json,
}

fn scale(text: &str) -> Result<f64> {
    let scale = text.parse()?;
    ensure!((0.001..=100.0).contains(&scale), "it is not between 0.001 and 100");
    Ok(scale)
}

#[tokio::main]
async fn main() -> ExitCode {
    match measure(&Settings::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn measure(settings: &Settings) -> Result<()> {
    let product = settings.product;
    ensure!(settings.controller.is_file(), "{} is not a file", settings.controller.display());
    for scenario in &settings.scenarios {
        ensure!(scenario.suits(product), "{} has no part in `{}`", name(&product), name(scenario));
    }
    ensure!(
        product != Product::Karpenter || procfs::has_only_loopback()?,
        "Karpenter listens on every interface, so it is started only where loopback is the only one: \
         put `unshare -rn sh -c 'ip link set lo up && exec \"$@\"' -` before this command"
    );
    for &scenario in &settings.scenarios {
        let mut report = Report::new(name(&scenario), name(&product), settings.tuned, settings.scale);
        for run in 1..=settings.runs {
            let title = format!("{}, run {run} of {}", name(&scenario), settings.runs);
            eprintln!("{title}");
            report.add(scenario.run(settings).await.context(title)?);
        }
        match settings.output {
            Format::Text => println!("{report}"),
            Format::Json => println!("{}", serde_json::to_string(&report)?),
        }
    }
    Ok(())
}

/// As it is written on the command line.
fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_needs_its_own_crds_and_a_scale_has_limits() {
        let parse = |more: &str| {
            Settings::try_parse_from(format!("bench idle --controller x {more}").split_whitespace())
        };
        assert!(parse("--as ack").is_err());
        assert_eq!(parse("--as ack --crds y -- --log-level=debug").unwrap().flags, ["--log-level=debug"]);
        for scale in ["0", "NaN", "101", "much"] {
            assert!(parse(&format!("--scale {scale}")).is_err(), "{scale}");
        }
    }
}
