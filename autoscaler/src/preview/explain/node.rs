//! Why a node is still there.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{condition as types, label};
use kube::ResourceExt;

use super::{Explanation, REPORTED, State, not_found};
use crate::claim;
use crate::cluster::{ClaimExt, Cluster, NodeExt, is_foreign};
use crate::disruption::{self, CHOICES, Outlook, Searcher, Stay};
use crate::fault::Fault;
use crate::preview::{Preview, health, launches};
use crate::provision;
use crate::wording::{counted, listed};

/// Reasons to stay that rest on moves which only a running controller remembers.
const REMEMBERED: [&str; 2] = ["BackingOff", "Receiving"];

impl Preview {
    /// Takes the name of its NodeClaim too.
    pub async fn explain_node(&self, name: &str) -> Result<Explanation, Fault> {
        let claim = {
            let cluster = self.shared.cluster();
            match cluster.nodes.get(name) {
                Some(node) => match cluster.claim_of(node) {
                    Some(claim) => claim.name_any(),
                    None => return Ok(unmanaged(&cluster, node)),
                },
                None if cluster.claims.uid(name).is_some() => name.to_owned(),
                None => return Err(not_found("node", name, cluster.nodes.keyed().map(|(name, _)| name))),
            }
        };
        self.explain_claim(&claim).await
    }

    pub async fn explain_claim(&self, name: &str) -> Result<Explanation, Fault> {
        let (claim, subject) = {
            let cluster = self.shared.cluster();
            if let Some((_, why)) = cluster.claims.unreadable().find(|(other, _)| *other == name) {
                return Ok(Explanation::of_fault(&format!("NodeClaim {name}"), &health::unreadable(why)));
            }
            let claim = cluster.claims.get(name).or_else(|| cluster.claim_of(cluster.nodes.get(name)?));
            let claim =
                claim.ok_or_else(|| not_found("NodeClaim", name, cluster.claims.keyed().map(|it| it.0)))?;
            (claim.clone(), subject_of(&cluster, claim))
        };
        if is_foreign(&claim.spec.node_class_ref) {
            return Ok(Explanation::new(State::Neutral, &subject, "NotManaged", of_other_provider(&claim)));
        }
        if let Some(unsettled) = self.unsettled_claim(&claim).await {
            return Ok(unsettled);
        }
        self.read_market().await;
        self.judge_drift().await;
        self.forecast().await?;
        let resizes = provision::resizes(&self.shared).await;
        let outlook = disruption::outlook(&self.shared, &mut Searcher::default()).await;
        let answer = if resizes.iter().flat_map(|it| &it.removed).any(|it| it.name_any() == claim.name_any())
        {
            let message = "keelson would remove it now: its pool has more nodes than replicas";
            Explanation::new(State::Waiting, &subject, "WouldGo", message)
        } else {
            by_outlook(&claim, &outlook, &subject)
        };
        let answer = answer.because(self.reports_on_pool(claim.pool()));
        Ok(answer.because(facts(&self.shared.cluster(), &claim, &outlook)))
    }
}

pub(super) fn subject_of(cluster: &Cluster, claim: &NodeClaim) -> String {
    match cluster.nodes_of(claim).pop() {
        Some(node) => format!("Node {} (NodeClaim {})", node.name_any(), claim.name_any()),
        None => format!("NodeClaim {}", claim.name_any()),
    }
}

fn of_other_provider(claim: &NodeClaim) -> String {
    let class = &claim.spec.node_class_ref;
    format!("its class is a {} of {}, so another provider manages it", class.kind, class.group)
}

fn unmanaged(cluster: &Cluster, node: &Node) -> Explanation {
    let foreign = node.instance_id().and_then(|id| cluster.claims.group(id).next());
    let why = match (
        foreign,
        node.labels().get("eks.amazonaws.com/nodegroup"),
        node.labels().get(label::NODE_POOL),
    ) {
        (Some(claim), ..) => of_other_provider(claim),
        (_, Some(group), _) => format!("it is of the EKS node group {group}"),
        (.., Some(pool)) => format!("it has the label of the NodePool {pool}, but no NodeClaim"),
        _ => "it has no NodeClaim".to_owned(),
    };
    let subject = format!("Node {}", node.name_any());
    Explanation::new(State::Neutral, &subject, "NotManaged", format!("keelson never removes it: {why}"))
}

fn by_outlook(claim: &NodeClaim, outlook: &Outlook, subject: &str) -> Explanation {
    let name = claim.target_name();
    let removal =
        outlook.removals.iter().find(|it| it.order.sources.iter().any(|it| it.claim.target_name() == name));
    let answer = match (removal, outlook.stays.get(&name)) {
        (Some(removal), _) => {
            let others = removal.order.sources.iter().filter(|it| it.claim.target_name() != name);
            let others: Vec<_> = others.map(|it| it.node.clone()).collect();
            let company =
                if others.is_empty() { String::new() } else { format!(", with {}", listed(&others)) };
            let message =
                format!("keelson would remove it now{company}: {}", launches::describe_removal(removal));
            Explanation::new(State::Waiting, subject, "WouldGo", message)
        }
        (None, Some(stay)) => stays(claim, stay, subject),
        (None, None) => {
            let said = claim.condition(types::DISRUPTION_REASON);
            let said = said.map(|it| Explanation::new(State::Neutral, REPORTED, &it.reason, &it.message));
            let message = "a controller has begun to remove it, and drains it once any replacement is ready";
            Explanation::new(State::Waiting, subject, "Disrupted", message).because(said)
        }
    };
    let remembered = claim.condition(types::STAYING).filter(|it| REMEMBERED.contains(&it.reason.as_str()));
    answer.because(remembered.map(|it| Explanation::new(State::Neutral, REPORTED, &it.reason, &it.message)))
}

fn stays(claim: &NodeClaim, stay: &Stay, subject: &str) -> Explanation {
    let Fault { reason, message, passing } = &stay.why;
    let state = match () {
        () if CHOICES.contains(&reason.as_str()) => State::Good,
        () if *passing => State::Waiting,
        () => State::Bad,
    };
    let outdated = stay.outdated.as_ref().map(|why| Explanation::fact("out of date", why));
    let budget = stay.aim.zip(stay.allowed).filter(|_| reason == "Budget").map(|(aim, allowed)| {
        let message = format!(
            "spec.disruption.budgets now allow {} at once for the reason {aim:?}",
            counted(allowed, "node")
        );
        Explanation::fact(&format!("NodePool {}", claim.pool()), message)
    });
    Explanation::new(state, subject, reason, format!("it stays: {message}")).because(outdated).because(budget)
}

fn facts(cluster: &Cluster, claim: &Arc<NodeClaim>, outlook: &Outlook) -> Vec<Explanation> {
    let label = |key| claim.labels().get(key).map_or("?", String::as_str);
    let price = outlook.prices.get(&claim.target_name()).map(|it| format!(" at ${it}/h")).unwrap_or_default();
    let expiry = claim::expiry(claim).map(|at| format!("; it expires at {at:.0}")).unwrap_or_default();
    let pool =
        if claim.pool().is_empty() { String::new() } else { format!(", of the NodePool {}", claim.pool()) };
    let instance = Explanation::fact(
        &format!("instance {}", claim.instance_id().unwrap_or_default()),
        format!(
            "{} {} in {}{price}{pool}{expiry}",
            label(label::CAPACITY_TYPE),
            label(label::INSTANCE_TYPE),
            label(label::ZONE)
        ),
    );
    let nodes = cluster.nodes_of(claim);
    let pods = nodes.iter().flat_map(|node| cluster.pods.group(&node.name_any()));
    let pods: Vec<_> = pods.filter(|pod| pod.is_workload()).map(|pod| pod.key().to_string()).collect();
    let pods = (!pods.is_empty()).then(|| Explanation::fact(&counted(pods.len(), "pod"), listed(&pods)));
    std::iter::once(instance).chain(pods).collect()
}
