//! Says on each node that stays why it does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use keelson_api::condition::Status;
use keelson_api::karpenter::names::condition as types;
use keelson_api::karpenter::{DisruptionReason, NodeClaim};
use keelson_planner::{LEAST_SPOT_TYPES, Price, Unschedulable, Verdict};
use kube::Resource;

use super::prices::Prices;
use super::review::{INHERITED, RECEIVING, Review, SETTLING, Standing};
use super::search::Searcher;
use super::{AT_ONCE, halts, report_failure};
use crate::cluster::ClaimExt;
use crate::fault::CLASS_UNKNOWN;
use crate::fault::{Fault, holds};
use crate::shared::Shared;
use crate::time::after;

/// The rest waits for the next pass, so that reports do not hold up moves.
const CLAIMS_PER_PASS: usize = 100;
/// Estimates differ a little from one search to the next, which is worth a write only this often.
const REWORDING: Duration = Duration::from_secs(600);
const TOO_LITTLE: &str = "SavingTooSmall";
/// The reasons to stay that are a setting or a sum, and no obstacle.
pub const CHOICES: [&str; 6] =
    [TOO_LITTLE, INHERITED, "SpotToSpot", "NotEmpty", "ConsolidationOff", "StaticPool"];

#[derive(Default)]
pub struct Reporter {
    /// When each node's reason was last written.
    written: BTreeMap<String, Timestamp>,
}

impl Reporter {
    pub async fn report(&mut self, shared: &Shared, review: &Review, searcher: &Searcher, prices: &Prices) {
        let (now, mut writes) = (Timestamp::now(), Vec::new());
        self.written.retain(|name, _| review.nodes.contains_key(name));
        for (name, standing) in &review.nodes {
            let stored = standing.claim.condition(types::STAYING);
            let may_reword = self.written.get(name).is_none_or(|at| after(*at, REWORDING) <= now);
            let why = why_staying(review, standing, searcher, prices.get(name).copied()).filter(|why| {
                stored.is_none_or(|it| {
                    it.reason != why.reason
                        || it.message != why.message && (why.reason != TOO_LITTLE || may_reword)
                })
            });
            if writes.len() < CLAIMS_PER_PASS
                && (why.is_some() || standing.is_consolidatable != standing.claim.is(types::CONSOLIDATABLE))
            {
                self.written.extend(why.as_ref().map(|_| (name.clone(), now)));
                writes.push((standing.claim.clone(), standing.is_consolidatable, why));
            }
        }
        let writing = |(claim, is_consolidatable, why)| async move {
            report_failure(write(shared, claim, is_consolidatable, why).await)
        };
        futures::stream::iter(writes).for_each_concurrent(AT_ONCE, writing).await;
    }
}

async fn write(
    shared: &Shared,
    claim: Arc<NodeClaim>,
    is_consolidatable: bool,
    why: Option<Fault>,
) -> Result<(), Fault> {
    let update = |claim: &mut NodeClaim| {
        match is_consolidatable {
            true => claim.set_condition(holds(types::CONSOLIDATABLE)),
            false => claim.remove_condition(types::CONSOLIDATABLE),
        }
        why.iter().for_each(|why| claim.set_condition(why.condition(types::STAYING, Status::True)));
    };
    shared.edit(&claim, update).await?;
    if let Some(why) = why.filter(|why| ![SETTLING, RECEIVING].contains(&why.reason.as_str())) {
        let is_choice = CHOICES.contains(&why.reason.as_str());
        shared.note(
            &claim.object_ref(&()),
            if is_choice { "Unconsolidatable" } else { "DisruptionBlocked" },
            &why.message,
        );
    }
    Ok(())
}

/// `None` while that is not known, or would be outdated before anyone read it.
pub fn why_staying(
    review: &Review,
    standing: &Standing,
    searcher: &Searcher,
    price: Option<Price>,
) -> Option<Fault> {
    let why = obstacle(review, standing, searcher, price)?;
    Some(match &standing.outdated {
        Some(outdated) => Fault { message: format!("{why}, although it is out of date ({outdated})"), ..why },
        None => why,
    })
}

/// The same, without what is out of date about the node.
pub fn obstacle(
    review: &Review,
    standing: &Standing,
    searcher: &Searcher,
    price: Option<Price>,
) -> Option<Fault> {
    let (pool, room) = (standing.claim.pool(), review.rooms.get(standing.claim.pool()));
    let waits = |aim| standing.wait.clone().or_else(|| Some(room?.why_not_yet(aim)));
    let why = match (&standing.aim, searcher.verdicts.get(&standing.claim.target_name())) {
        (Err(fault), _) if fault.reason == halts::STALE || fault.reason == CLASS_UNKNOWN => {
            return None;
        }
        _ if standing.outdated.is_some()
            && room.is_some_and(|room| room.allowed(DisruptionReason::Drifted) == 0) =>
        {
            room?.why_not_yet(DisruptionReason::Drifted)
        }
        (Err(fault), _) => fault.clone(),
        (Ok(DisruptionReason::Drifted), _) if searcher.static_faults.contains_key(pool) => Fault::new(
            "NoReplacement",
            format!("its pool can launch no replacement: {}", searcher.static_faults[pool]),
        ),
        (
            Ok(DisruptionReason::Drifted | DisruptionReason::Underutilized),
            Some(Verdict::NoPlace(Unschedulable { pod, reason })),
        ) => Fault::new("NoReplacement", format!("the pod {pod} would have no node: {reason}")),
        (Ok(DisruptionReason::Underutilized), verdict) => match (price, verdict) {
            (None, _) => {
                Fault::new("PriceUnknown", "its price is not known, so neither is what a move would save")
            }
            (_, Some(Verdict::Waits)) if standing.awaits_opt_in() => {
                waits(DisruptionReason::Underutilized)?.at("moving its pods would save money")
            }
            (_, None | Some(Verdict::Receives | Verdict::Untried)) if standing.awaits_opt_in() => {
                waits(DisruptionReason::Underutilized)?
            }
            (_, Some(Verdict::Waits)) => waits(DisruptionReason::Underutilized)?,
            (_, Some(Verdict::SavesTooLittle { .. })) if standing.is_resting => super::review::resting(),
            (Some(price), Some(verdict)) => of_verdict(verdict, price)?,
            (_, None) => return None,
        },
        (Ok(aim), _) => waits(*aim)?,
    };
    Some(why)
}

fn of_verdict(verdict: &Verdict, price: Price) -> Option<Fault> {
    Some(match verdict {
        Verdict::Receives => Fault::passing(RECEIVING, "pods of other nodes are to move to it"),
        Verdict::SavesTooLittle { elsewhere, tried } => {
            let about = if *tried { "" } else { "about " };
            let message = format!(
                "it costs ${price}/h, and its pods would cost {about}${:.4}/h elsewhere",
                elsewhere.dollars()
            );
            Fault::new(
                TOO_LITTLE,
                if *elsewhere < price {
                    format!("{message}, which is not worth their eviction")
                } else {
                    message
                },
            )
        }
        Verdict::StaysSpot => Fault::new(
            "SpotToSpot",
            "its pods do not fit on other nodes, and a spot node is replaced only with the feature gate SpotToSpotConsolidation",
        ),
        Verdict::FewSpotTypes(count) => Fault::new(
            "SpotToSpot",
            format!(
                "only {count} spot types are cheap enough to replace it, and {LEAST_SPOT_TYPES} are needed"
            ),
        ),
        Verdict::FewValues => {
            Fault::new(TOO_LITTLE, "too few types are cheap enough to replace it for its pool's minValues")
        }
        Verdict::Goes | Verdict::Waits | Verdict::NoPlace(_) | Verdict::Untried => return None,
    })
}
