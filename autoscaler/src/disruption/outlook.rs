//! What one pass would start now, and why each other node would stay, for previews.

use std::collections::BTreeMap;

use keelson_api::karpenter::DisruptionReason;
use keelson_planner::{PlannedNode, Price};

use super::gauges;
use super::order::{self, Order};
use super::prices::Prices;
use super::review::{Review, Standing};
use super::search::Searcher;
use super::{Moves, begin_pass, report, review};
use crate::cluster::ClaimExt;
use crate::fault::Fault;
use crate::shared::Shared;

/// Nodes have the names that plans know them by.
#[derive(Default)]
pub struct Outlook {
    pub removals: Vec<Removal>,
    /// The other initialized nodes that are not on their way out.
    pub stays: BTreeMap<String, Stay>,
    pub prices: Prices,
    /// What repacking inherited nodes would save, once their pools are opted in.
    pub inherited_saving: Price,
}

pub struct Removal {
    pub order: Order,
    pub replacements: Vec<PlannedNode>,
}

pub struct Stay {
    pub why: Fault,
    /// What it would go for, if anything.
    pub aim: Option<DisruptionReason>,
    /// How many of its pool's nodes may be disrupted for that at once.
    pub allowed: Option<usize>,
    pub outdated: Option<String>,
}

impl Removal {
    /// Replacing a node that is out of date may cost more.
    pub fn saving(&self) -> f64 {
        self.order.price.dollars() - self.replacements.iter().map(|it| it.price).sum::<Price>().dollars()
    }
}

pub async fn outlook(shared: &Shared, searcher: &mut Searcher) -> Outlook {
    let (mut review, prices, empty) = begin_pass(shared);
    let moves = searcher.search_through(shared, &review, &prices).await;
    let mut removals: Vec<_> =
        empty.into_iter().map(|order| Removal { order, replacements: Vec::new() }).collect();
    let untouched = {
        let cluster = &mut *shared.cluster();
        for found in moves {
            let replacements = found.plan.nodes.clone();
            let order = order::for_moves(cluster, &mut review, &prices, vec![found], false).pop();
            removals.extend(order.map(|order| Removal { order, replacements }));
        }
        // None of them begins, so their saving is still to be had.
        cluster.moves = Moves::default();
        (!removals.is_empty()).then(|| self::review(shared, cluster))
    };
    gauges::set_metrics(shared, untouched.as_ref().unwrap_or(&review), searcher, &prices);
    let stay = |(name, standing): (&String, _)| {
        (name.clone(), stay(&review, standing, searcher, prices.get(name).copied(), !removals.is_empty()))
    };
    let stays = review.nodes.iter().map(stay).collect();
    Outlook { removals, stays, prices, inherited_saving: searcher.inherited_saving }
}

fn stay(
    review: &Review,
    standing: &Standing,
    searcher: &Searcher,
    price: Option<Price>,
    others_go: bool,
) -> Stay {
    let room = review.rooms.get(standing.claim.pool());
    let aim = standing.outdated.as_ref().map(|_| DisruptionReason::Drifted).or(standing.aim.clone().ok());
    // A controller says nothing of these, because its next pass knows more.
    let undecided = || match (&standing.aim, room) {
        (Err(fault), _) => fault.clone(),
        (Ok(aim), Some(room)) if room.quota(*aim).free == 0 => room.why_not_yet(*aim),
        _ if others_go => {
            Fault::passing("NotTried", "other nodes are tried first, and its turn comes after their moves")
        }
        _ => Fault::passing("NotTried", "other nodes are tried first, and its turn comes in a later search"),
    };
    Stay {
        why: report::obstacle(review, standing, searcher, price).unwrap_or_else(undecided),
        allowed: room.zip(aim).map(|(room, aim)| room.allowed(aim)),
        outdated: standing.outdated.clone(),
        aim,
    }
}
