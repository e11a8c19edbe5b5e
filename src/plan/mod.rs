//! `keelson plan`: what applying manifests would do.
//!
//! `manifests` reads the files, `proposal` works out what kubectl would make of each object, `resources`
//! and `nodes` ask the controllers' own code, and `report` and `text` say it.

mod manifests;
mod merge;
mod nodes;
mod proposal;
mod report;
mod resources;
mod schema;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use keelson_simulate::input::read_sources;

use self::manifests::Sort;
use self::proposal::{Fate, Proposal, Survey};
use self::report::Report;
use crate::installation::{self, Installation};
use crate::terminal::{Output, Page, note, say, say_json, show_progress};

const EXAMPLES: &str = "\
Exits with 0 for no change, 2 for changes, and 1 for an error or a refused edit.

Examples:
  # What would kubectl apply do?
  keelson plan -f network/

  # Which nodes would an edited pool replace?
  helm template pools ./chart | keelson plan -f -

  # What would kubectl delete do?
  keelson plan --delete -f network/zone-c.yaml

  # What differs now, before keelson is installed?
  keelson plan --cluster-name prod -- --deletion-policy=retain";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Manifests: files, folders, or - for standard input [default: show present drift]
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,

    /// Plan the deletion of the files' objects instead
    #[arg(long, requires = "files")]
    delete: bool,

    /// For objects that name none [default: the kubeconfig's]. With no files, show this one alone
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// With no files, show every namespace, as by default
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "files"])]
    all_namespaces: bool,

    /// What to print
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,

    #[command(flatten)]
    installation: installation::Flags,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let namespace = options.namespace.as_deref();
    let manifests = manifests::read(&read_sources(&options.files)?, namespace)?;
    let installation = options.installation.find().await?;
    let report = if options.files.is_empty() {
        present_drift(&installation, namespace).await?
    } else {
        let manifests = manifests::placed(manifests, installation.namespace(namespace))?;
        let survey = Survey::for_manifests(&installation, &manifests).await?;
        let proposals = if options.delete {
            survey.deletions(&installation, manifests).await?
        } else {
            survey.applications(&installation, manifests).await?
        };
        effects(&installation, survey, &proposals).await?
    };
    if report.is_empty() && report.unchanged == 0 {
        note("no AWS resource was compared");
    }
    if !installation.knows_cluster_name() && !report.is_empty() {
        note("the cluster's name is not known, so tags and ownership may be wrong. Pass --cluster-name");
    }
    match options.output {
        Output::Json => say_json(&report)?,
        Output::Text => {
            let mut page = Page::for_stdout();
            text::write(&report, &mut page);
            say(page.text());
        }
    }
    Ok(ExitCode::from(report.exit_code()))
}

async fn present_drift(installation: &Installation, namespace: Option<&str>) -> Result<Report> {
    let survey = Survey::of_everything(installation, namespace).await?;
    let keys = survey.keys().filter(|key| namespace.is_none_or(|name| key.namespace == name)).collect();
    let foreseen = resources::foresee(installation, survey, &[], keys).await?;
    show_progress("looking at the nodes");
    let has_nodes = namespace.is_none() && installation.options.groups.runs_autoscaler();
    let nodes = if has_nodes { nodes::drift(installation, &[]).await? } else { Default::default() };
    Ok(Report::new(&[], foreseen, nodes))
}

async fn effects(installation: &Installation, survey: Survey, proposals: &[Proposal]) -> Result<Report> {
    let foreseen = resources::foresee(installation, survey, proposals, Vec::new()).await?;
    let shapes_nodes = |it: &&Proposal| {
        !matches!(it.manifest.sort, Sort::Resource(_)) && !matches!(it.fate, Fate::Deleted | Fate::Refused)
    };
    let proposed: Vec<_> = proposals.iter().filter(shapes_nodes).filter_map(|it| it.after.clone()).collect();
    show_progress("looking at the nodes");
    let nodes =
        if proposed.is_empty() { Default::default() } else { nodes::drift(installation, &proposed).await? };
    Ok(Report::new(proposals, foreseen, nodes))
}
