//! One round's findings, in words. Like things share a line, so that a large cluster gives a short log.

use std::collections::BTreeMap;

use keelson_api::karpenter::names::annotation;
use keelson_planner::{PlannedNode, Price};
use kube::ResourceExt;

use super::journal::Intents;
use crate::cluster::ClaimExt;
use crate::disruption::Outlook;
use crate::drift::Divergence;
use crate::preview::{Health, Resized, launches};
use crate::provision::Forecast;
use crate::wording::{counted, listed};

pub struct Round {
    pub forecast: Forecast,
    /// The nodes that static pools would add.
    pub replicas: Vec<PlannedNode>,
    pub resized: Vec<Resized>,
    pub divergences: Vec<Divergence>,
    pub outlook: Outlook,
    pub health: Vec<Health>,
}

impl Round {
    pub fn intents(&self) -> Intents {
        let mut intents = Intents::new();
        self.of_pods(&mut intents);
        self.of_static_pools(&mut intents);
        self.of_drift(&mut intents);
        for removal in &self.outlook.removals {
            let mut nodes: Vec<_> = removal.order.sources.iter().map(|it| it.node.clone()).collect();
            nodes.sort();
            let verb = if removal.replacements.is_empty() { "remove" } else { "replace" };
            intents.insert(format!("{verb} {}", named("node", &nodes)), launches::describe_removal(removal));
        }
        if self.outlook.inherited_saving > Price::ZERO {
            let (saving, opt_in) = (self.outlook.inherited_saving.dollars(), annotation::REPACK_INHERITED);
            let details = format!(
                "repacking them saves about ${saving:.2}/h, once their pools are annotated {opt_in}=true"
            );
            intents.insert("keep the nodes that it has not launched".to_owned(), details);
        }
        for Health { kind, name, fault } in &self.health {
            intents.extend(
                fault.as_ref().map(|it| (format!("find the {kind} {name} not ready"), it.message.clone())),
            );
        }
        intents
    }

    fn of_pods(&self, intents: &mut Intents) {
        for (pool, nodes) in grouped(self.forecast.plan.nodes.iter().map(|node| (&node.pool, node))) {
            let pods = counted(nodes.iter().map(|node| node.pods.len()).sum(), "pod");
            intents.insert(
                format!("launch nodes in the NodePool {pool}"),
                format!("{}, for {pods}", launches::describe(nodes)),
            );
        }
        for (why, pods) in grouped(self.forecast.troubles.iter().map(|(pod, why)| (why, pod.to_string()))) {
            intents.insert(format!("leave {} without a node", named("pod", &pods)), why.clone());
        }
    }

    fn of_static_pools(&self, intents: &mut Intents) {
        for Resized { pool, launches, shortfall, remove, .. } in &self.resized {
            let changes = [
                ("add replicas to", launches.clone()),
                ("lack replicas of", shortfall.clone()),
                ("remove replicas from", (!remove.is_empty()).then(|| named("NodeClaim", remove))),
            ];
            intents.extend(
                changes
                    .into_iter()
                    .filter_map(|(verb, it)| Some((format!("{verb} the NodePool {pool}"), it?))),
            );
        }
    }

    fn of_drift(&self, intents: &mut Intents) {
        let drifted = self.divergences.iter().filter_map(|it| {
            let drift = it.drift.as_ref()?;
            let hold = self.outlook.stays.get(&it.claim.target_name()).map(|stay| &stay.why.reason);
            Some(((it.claim.pool(), &drift.reason), (it.claim.name_any(), &drift.message, hold)))
        });
        for ((pool, reason), claims) in grouped(drifted) {
            let names: Vec<_> = claims.iter().map(|(name, ..)| name.clone()).collect();
            let holds = grouped(claims.iter().filter_map(|(.., hold)| Some(((*hold)?, ()))));
            let holds: String =
                holds.iter().map(|(why, held)| format!("; {} held back by {why}", held.len())).collect();
            let details = format!("{}: {}{holds}", named("NodeClaim", &names), claims[0].1);
            intents.insert(format!("mark nodes of the NodePool {pool} as {reason}"), details);
        }
        let retagged = self.divergences.iter().filter(|it| !it.tags.is_empty());
        for ((class, tags), claims) in
            grouped(retagged.map(|it| ((&it.claim.spec.node_class_ref.name, &it.tags), it.claim.name_any())))
        {
            intents.insert(
                format!("change the tags {} of the EC2NodeClass {class} in place", listed(tags)),
                named("NodeClaim", &claims),
            );
        }
    }
}

fn grouped<K: Ord, V>(pairs: impl Iterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<K, Vec<V>>::new();
    pairs.for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}

fn named(noun: &str, names: &[String]) -> String {
    format!("the {noun}{} {}", if names.len() == 1 { "" } else { "s" }, listed(names))
}
