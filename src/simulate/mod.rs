//! `keelson simulate`: the flags, and where the report goes.

mod live;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use keelson_simulate::{
    MinValuesPolicy, PreferencePolicy, Report, Settings, printable_error, read_sources, simulate_with,
};

use crate::cluster::Target;
use crate::terminal::say_aside;
use crate::terminal::{say, show_progress, takes_colour};

const EXAMPLES: &str = "\
Examples:
  # Set the current cluster's fleet beside the planned one, and write a page to forward
  keelson simulate --html report.html

  # What would it cost with edited pools?
  keelson simulate --live -f pools.yaml

  # The same from a dump, with no access to the cluster
  kubectl get nodes,pods,daemonsets,nodepools,ec2nodeclasses,pvc,pv -A -o yaml > dump.yaml
  keelson simulate -f dump.yaml

  # Price a chart before it is installed
  helm template shop ./chart | keelson simulate -f - pools.yaml -o json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Manifests or a dump: files, folders, or - for standard input [default: read the cluster]
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,

    /// Read the cluster as well as the files, which stand in for its objects of the same names
    #[arg(long)]
    live: bool,

    #[command(flatten)]
    target: Target,

    /// Plan this namespace alone, and put objects that name none in it [default: all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// Plan every namespace, as by default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,

    /// Also write the report as one self-contained page
    #[arg(long, value_name = "FILE", value_parser = page_path)]
    html: Option<PathBuf>,

    /// Find what each family of constraint costs, as is always done for a cluster or a page
    #[arg(long)]
    constraints: bool,

    /// What to print
    #[arg(short, long, value_enum, default_value = "table")]
    output: Output,

    /// The zones to launch in [default: the cluster's, or us-east-1a to us-east-1c]
    #[arg(long, value_name = "ZONE", value_delimiter = ',')]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    zones: Vec<String>,

    /// Whether a pod's preferred affinities and soft spread may buy a node: Respect or Ignore
    #[arg(long, value_name = "POLICY", default_value = "Respect")]
    preference_policy: PreferencePolicy,

    /// Whether a node is launched when a pool's minValues cannot be met: Strict or BestEffort
    #[arg(long, value_name = "POLICY", default_value = "Strict")]
    min_values_policy: MinValuesPolicy,

    /// Plan as the controller does when it does not steer pods to their nodes
    #[arg(long)]
    no_steering: bool,

    /// Go on where a manifest has a field that its kind lacks
    #[arg(long)]
    allow_unknown_fields: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Table,
    Json,
}

pub async fn run(options: Options) -> Result<()> {
    let report = report(&options).await;
    show_progress("");
    let report = report.map_err(printable_error)?;
    report.notes.iter().for_each(|note| say_aside(&format!("note: {note}")));
    say(&match options.output {
        Output::Table if takes_colour() => report.to_coloured_table(),
        Output::Table => report.to_string(),
        Output::Json => report.to_json()?,
    });
    if let Some(path) = &options.html {
        let written = fs::write(path, report.to_html(&options.origin()));
        written.with_context(|| format!("cannot write {}", path.display())).map_err(printable_error)?;
    }
    Ok(())
}

async fn report(options: &Options) -> Result<Report> {
    let settings = options.settings();
    let sources = read_sources(&options.files)?;
    let listing = if options.is_live() { Some(live::list(&options.target, &settings).await?) } else { None };
    simulate_with(&sources, listing, &settings, &show_progress)
}

impl Options {
    fn is_live(&self) -> bool {
        self.live || self.files.is_empty() || self.target.is_given()
    }

    fn settings(&self) -> Settings {
        let mut settings = Settings {
            zones: self.zones.clone(),
            namespace: self.namespace.clone(),
            allow_unknown_fields: self.allow_unknown_fields,
            price_constraints: self.constraints || self.html.is_some(),
            ..Settings::default()
        };
        settings.options.preferences = self.preference_policy;
        settings.options.min_values = self.min_values_policy;
        settings.options.steering = !self.no_steering;
        settings
    }

    /// For the reader of a page, who did not see the command.
    fn origin(&self) -> String {
        let context = || self.target.context().map(|name| format!(" {name}")).unwrap_or_default();
        let cluster = self.is_live().then(|| format!("the cluster{}", context()));
        let files = self.files.iter().map(|path| match path.file_name().unwrap_or(path.as_os_str()) {
            name if name == "-" => "standard input".to_owned(),
            name => name.display().to_string(),
        });
        let read = cluster.into_iter().chain(files).collect::<Vec<_>>().join(", ");
        let scope = self.namespace.as_ref().map(|name| format!(", namespace {name}")).unwrap_or_default();
        format!("Fleet report for {read}{scope}. {}", Timestamp::now().strftime("%F %R UTC"))
    }
}

/// A slip in the order of arguments must not overwrite a manifest.
fn page_path(text: &str) -> Result<PathBuf, String> {
    let lower = text.to_lowercase();
    if text == "-" || [".yaml", ".yml", ".json"].iter().any(|ending| lower.ends_with(ending)) {
        return Err("name the page to write, such as report.html".to_owned());
    }
    Ok(text.into())
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;

    #[test]
    fn each_flag_reaches_the_simulation() {
        let read = |flags: &str| {
            let command = Options::augment_args(clap::Command::new("simulate"));
            let options = Options::from_arg_matches(&command.get_matches_from(flags.split(' '))).unwrap();
            let Settings { allow_unknown_fields, price_constraints, options: planner, .. } =
                options.settings();
            [
                options.is_live(),
                allow_unknown_fields,
                price_constraints,
                !planner.steering,
                planner.preferences == PreferencePolicy::Ignore,
                planner.min_values == MinValuesPolicy::BestEffort,
            ]
        };
        assert_eq!(read("simulate -f a"), [false; 6]);
        let flags = "--live --allow-unknown-fields --constraints --no-steering --preference-policy=Ignore --min-values-policy=BestEffort";
        for (place, flag) in flags.split(' ').enumerate() {
            assert_eq!(
                read(&format!("simulate -f a {flag}")),
                std::array::from_fn(|it| it == place),
                "{flag}"
            );
        }
    }
}
