//! Marks the nodes whose turn will come, so that the scheduler prefers others.

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Taint};
use keelson_api::karpenter::DisruptionReason;
use keelson_api::karpenter::names::taint;
use keelson_planner::Verdict;
use kube::ResourceExt;

use super::review::{Review, SETTLING, Standing};
use super::search::Searcher;
use super::{AT_ONCE, halts, report_failure};
use crate::cluster::{ClaimExt, NodeExt};
use crate::fault::Fault;
use crate::shared::Shared;

/// Sets the soft taint, which comes before any eviction: kube-scheduler would otherwise give evicted pods to the
/// emptiest nodes, and those are the next to go.
pub async fn mark_leaving(shared: &Shared, review: &Review, searcher: &Searcher) {
    let changes: Vec<_> = review
        .nodes
        .iter()
        .filter_map(|(name, standing)| {
            let wanted =
                shared.options.steer_pods && is_leaving(review, standing, searcher.verdicts.get(name));
            (wanted != standing.node.has_taint(taint::LEAVING)).then(|| (standing.node.name_any(), wanted))
        })
        .collect();
    let mark = |(name, wanted): (String, bool)| async move {
        let soft = Taint {
            key: taint::LEAVING.to_owned(),
            effect: "PreferNoSchedule".to_owned(),
            ..Taint::default()
        };
        let change = |node: &mut Node| {
            if wanted { node.add_taint(soft.clone()) } else { node.remove_taint(taint::LEAVING) }
        };
        report_failure(shared.edit_latest(&name, change).await.map_err(Fault::from));
    };
    futures::stream::iter(changes).for_each_concurrent(AT_ONCE, mark).await;
}

pub fn is_leaving(review: &Review, standing: &Standing, verdict: Option<&Verdict>) -> bool {
    let was_leaving = standing.node.has_taint(taint::LEAVING);
    let room = review.rooms.get(standing.claim.pool());
    // While `consolidateAfter` runs, new pods are welcome. A stray one does not call off the node's going, though.
    let is_welcoming = !was_leaving && standing.wait.as_ref().is_some_and(|wait| wait.reason == SETTLING);
    match &standing.aim {
        Err(fault) if fault.reason == halts::STALE => was_leaving,
        _ if standing.is_doomed && standing.outdated.is_some() => room.is_some(),
        Err(_) => false,
        _ if standing.awaits_opt_in() => false,
        Ok(aim) => {
            let goes =
                *aim == DisruptionReason::Empty || matches!(verdict, Some(Verdict::Waits | Verdict::Goes));
            goes && !is_welcoming && room.is_some_and(|room| room.quota(*aim).whole > 0)
        }
    }
}
