//! A pass of `run --shadow`: a rehearsal, reported through the log and two gauges.

use std::time::Duration;

use keelson_api::schema::Outline;
use kube::api::DynamicObject;
use prometheus_client::metrics::gauge::Gauge;

use super::{Action, Forecast, Records, Stage};
use crate::accounts::Place;
use crate::plan::Call;
use crate::problem::{Problem, Remedy};
use crate::reconcile::memory::Memory;
use crate::reconcile::object::Object;
use crate::reconcile::site::Sites;

/// What was last said of an object. It counts in the gauges until it is dropped.
pub struct Shown {
    line: String,
    gauges: Vec<Gauge>,
    records: Records,
}

impl Drop for Shown {
    fn drop(&mut self) {
        for gauge in &self.gauges {
            gauge.dec();
        }
    }
}

/// Returns how soon the next is due, if sooner than the resync.
pub async fn pass(
    sites: &Sites,
    outline: &Outline,
    raw: &DynamicObject,
    memory: &mut Memory,
) -> Option<Duration> {
    let mut site = memory.site.take().unwrap_or_else(|| sites.at(Place::home(&sites.context.aws)));
    let stage = Stage { sites, outline, others: Default::default(), follows_endpoints: true };
    let earlier = memory.shown.as_ref().filter(|_| Records::are_missing(Object { kind: sites.kind, raw }));
    let noted = earlier.map(|shown| shown.records.added_to(raw));
    let forecast = stage.rehearse(noted.as_ref().unwrap_or(raw), &mut site).await;
    memory.site = Some(site);

    let (kind, metrics) = (sites.kind.name.kind, &sites.context.metrics);
    let (line, problem) = (line(&forecast), Problem::merge(&forecast.problems));
    let is_blocked = forecast.action == Action::None && problem.is_some();
    let action = if is_blocked { "blocked" } else { forecast.action.as_str() };
    let was_quiet = memory.shown.is_none() && action == Action::None.as_str();
    if !was_quiet && memory.shown.as_ref().is_none_or(|shown| shown.line != line) {
        let (object, reason) =
            (Object { kind: sites.kind, raw }.key(), problem.as_ref().map(|it| it.reason.as_str()));
        tracing::info!(%object, action, reason, "{line}");
    }
    let calls = forecast.calls.iter().map(|call| metrics.shadow_calls(kind, call.operation));
    let gauges: Vec<_> = calls.chain([metrics.shadow_objects(kind, action)]).collect();
    for gauge in &gauges {
        gauge.inc();
    }
    memory.shown = Some(Shown { line, gauges, records: Records::left_by(&forecast) });

    // Nothing in the cluster says when AWS recovers, or when another controller has closed a difference.
    let waits = |problem: &Problem| matches!(problem.reason.remedy(), Remedy::Retry | Remedy::Poll);
    let differs = !(forecast.calls.is_empty() && forecast.unmade.is_empty());
    memory.next_delay((differs || forecast.problems.iter().any(waits)).then_some(Remedy::Retry))
}

/// Without the calls' inputs, since user data must not reach a log.
fn line(forecast: &Forecast) -> String {
    let id = forecast.id.as_deref().unwrap_or("a resource");
    let step = |call: &Call| match call.place().as_str() {
        "" => call.operation.to_owned(),
        place => format!("{} for {place}", call.operation),
    };
    let mut steps: Vec<_> = forecast.calls.iter().map(step).collect();
    steps.dedup();
    let deed = match forecast.action {
        Action::None => "would do nothing".to_owned(),
        Action::Release => "would let the object go, and delete nothing".to_owned(),
        action if steps.is_empty() => format!("would {} {id}", action.as_str()),
        action => format!("would {} {id}: {}", action.as_str(), steps.join(", ")),
    };
    match Problem::merge(&forecast.problems) {
        Some(problem) => format!("{deed}, and report: {problem}"),
        None => deed,
    }
}
