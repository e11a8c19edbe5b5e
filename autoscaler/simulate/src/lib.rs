//! `keelson simulate`: runs the planner on manifests or on a cluster's objects, with the built-in catalogue
//! in place of AWS. Where the objects include nodes, the plan is set beside them. It must call neither Kubernetes nor AWS.

mod cluster;
mod constraints;
mod controllers;
mod daemons;
mod fleet;
pub mod input;
mod manifests;
mod pools;
mod report;
mod spelling;
mod text;
mod volumes;
mod workloads;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use keelson_planner::{Effort, Options, Plan, Snapshot};
pub use keelson_planner::{MinValuesPolicy, PreferencePolicy};

pub use self::cluster::{Listing, Wanted};
use self::cluster::{Observed, Today};
pub use self::input::{Source, read_sources};
use self::manifests::Manifests;
use self::report::Findings;
pub use self::report::Report;
use self::text::counted;
pub use self::text::{printable, printable_error};

/// A node that stays can leave further pods with no node, by what it takes of a limit. This ends the chase.
const MOST_REPLANS: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Where nodes may be launched. Empty for the cluster's zones, or else three of us-east-1.
    pub zones: Vec<String>,
    /// The only namespace whose workloads are planned, and that of objects which name none.
    pub namespace: Option<String>,
    /// Whether a field that its kind does not have is a note, and not an error.
    pub allow_unknown_fields: bool,
    /// Whether to find what constraints cost even with no fleet to compare.
    pub price_constraints: bool,
    pub options: Options,
}

/// What was skipped or assumed, each said once.
type Notes = BTreeSet<String>;

/// Plans for files alone.
pub fn simulate(sources: &[Source], settings: &Settings) -> Result<Report> {
    simulate_with(sources, None, settings, &|_| {})
}

/// An object in the files stands in for the listed one of the same name. `progress` is told each long step.
pub fn simulate_with(
    sources: &[Source],
    listing: Option<Listing>,
    settings: &Settings,
    progress: &dyn Fn(&str),
) -> Result<Report> {
    let mut notes = Notes::new();
    progress("reading the objects");
    Manifests::read(sources, listing, settings, &mut notes)
        .and_then(|manifests| report(&manifests, settings, notes, progress))
        .map_err(printable_error)
}

fn report(
    manifests: &Manifests,
    settings: &Settings,
    mut notes: Notes,
    progress: &dyn Fn(&str),
) -> Result<Report> {
    let mut snapshot = Snapshot { options: settings.options, ..Snapshot::default() };
    let observed = Observed::new(manifests);
    workloads::add(&mut snapshot, manifests, settings, &mut notes)?;
    let (overlays, static_nodes) = pools::add(&mut snapshot, manifests, &observed, settings, &mut notes)?;
    let mut today = None;
    if manifests.is_cluster && settings.namespace.is_some() {
        notes.insert("namespaces share today's nodes, so one alone is not compared with them".to_owned());
    } else if !observed.nodes.is_empty() {
        today = Some(Today::new(observed.nodes, manifests, overlays, &mut snapshot, &mut notes));
    } else if manifests.is_cluster {
        notes.insert("the cluster has no node to compare the plan with".to_owned());
    }

    let (mut plan, mut solve_time) = checked_plan(&snapshot, progress)?;
    for _ in 0..MOST_REPLANS {
        if !today.as_mut().is_some_and(|today| today.keep_nodes_of_unplanned(&plan, &mut snapshot)) {
            break;
        }
        (plan, solve_time) = checked_plan(&snapshot, progress)?;
    }
    let constraints = (settings.price_constraints || manifests.is_cluster)
        .then(|| constraints::costs(&snapshot, &plan, progress));
    snapshot.options.effort = Effort::FirstFit;
    let first_fit = keelson_planner::plan(&snapshot);
    let findings = Findings { static_nodes, plan, first_fit, solve_time, today, constraints };
    Ok(Report::new(&snapshot, findings, notes))
}

fn checked_plan(snapshot: &Snapshot, progress: &dyn Fn(&str)) -> Result<(Plan, Duration)> {
    progress(&format!("planning for {}", counted(snapshot.pending.len(), "pod")));
    let started = Instant::now();
    let plan = keelson_planner::plan(snapshot);
    let solve_time = started.elapsed();
    keelson_planner::check(snapshot, &plan)
        .map_err(|why| anyhow!("the plan was refused, which is a fault in keelson: {why}"))?;
    Ok((plan, solve_time))
}
