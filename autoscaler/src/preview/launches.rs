//! Planned nodes and moves, in words.

use std::collections::BTreeMap;

use keelson_api::karpenter::DisruptionReason;
use keelson_planner::{PlannedNode, Price};

use crate::disruption::Removal;
use crate::wording::listed;

/// As `2 on-demand m5.large, 1 spot c5.xlarge at $0.26/h`, by each node's cheapest offering.
pub fn describe<'a>(nodes: impl IntoIterator<Item = &'a PlannedNode>) -> String {
    let (mut counts, mut price) = (BTreeMap::<_, usize>::new(), Price::ZERO);
    for (node, best) in nodes.into_iter().filter_map(|node| Some((node, node.offerings.first()?))) {
        *counts.entry((&best.instance_type, best.capacity_type.as_str())).or_default() += 1;
        price = price + node.price;
    }
    let sorts: Vec<_> =
        counts.iter().map(|((name, market), count)| format!("{count} {market} {name}")).collect();
    format!("{} at ${price}/h", listed(&sorts))
}

/// Why the nodes would go, what would take their place, and what that would save.
pub fn describe_removal(removal: &Removal) -> String {
    let why = removal.order.sources.first().map_or("", |source| &source.why);
    let instead = match removal.replacements.is_empty() {
        true => String::new(),
        false => format!("; it launches {} first", describe(&removal.replacements)),
    };
    let saving = match removal.order.reason {
        DisruptionReason::Drifted => String::new(),
        _ => format!("; that saves ${}/h", Price::from_dollars(removal.saving())),
    };
    format!("{why}{instead}{saving}")
}
