//! What edits of pools and classes would do to the nodes.

use std::collections::HashSet;

use keelson_api::condition::Status;
use keelson_api::karpenter::names::CLASS_KIND;
use keelson_api::karpenter::names::condition::INITIALIZED;
use keelson_api::karpenter::{EC2NodeClass, NodeClaim, NodePool};
use keelson_runtime::directory::ObjectKey;
use keelson_runtime::problem::Reason;
use kube::ResourceExt;
use serde::Serialize;

use super::health::{self, POOL_KIND};
use super::rehearsal::{Outages, Workers};
use super::{Preview, launches};
use crate::cluster::{ClaimExt, Cluster};
use crate::disruption::{self, Outlook, Searcher};
use crate::drift::{self, Divergence};
use crate::fault::Fault;
use crate::provision::{self, MOST_REPLICAS, Resize};
use crate::wording::listed;
use crate::{node_class, node_pool};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Effects {
    pub drifted: Vec<DriftedNode>,
    /// The NodeClaims that are drifted, and would be so no more.
    pub restored: Vec<String>,
    pub retagged: Vec<Retagged>,
    pub resized: Vec<Resized>,
    pub not_ready: Vec<NotReady>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DriftedNode {
    /// `None` until it has joined.
    pub node: Option<String>,
    pub claim: String,
    pub pool: String,
    /// With `message`, the condition `Drifted` that it would have.
    pub reason: String,
    pub message: String,
    pub fields: Vec<String>,
    /// Whether it is drifted without the edits too.
    pub already_drifted: bool,
    /// `None` if its replacement would begin at once.
    pub held_by: Option<Hold>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Hold {
    pub reason: String,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct Retagged {
    pub instance: String,
    pub claim: String,
    pub class: String,
    /// The keys that would be set or removed.
    pub tags: Vec<String>,
}

/// A static pool.
#[derive(Debug, Serialize)]
pub struct Resized {
    pub pool: String,
    pub add: usize,
    /// The types and price of those.
    pub launches: Option<String>,
    /// Why it would stay short of its `replicas`.
    pub shortfall: Option<String>,
    /// NodeClaims.
    pub remove: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct NotReady {
    pub kind: &'static str,
    pub name: String,
    pub reason: String,
    pub message: String,
}

/// The names of what is edited. With none, everything is looked at.
struct Edited {
    pools: HashSet<String>,
    classes: HashSet<String>,
}

impl Edited {
    fn is_nothing(&self) -> bool {
        self.pools.is_empty() && self.classes.is_empty()
    }

    fn concerns(&self, claim: &NodeClaim) -> bool {
        self.is_nothing()
            || self.pools.contains(claim.pool())
            || self.classes.contains(&claim.spec.node_class_ref.name)
    }
}

impl Preview {
    /// Takes the objects whole, as they would be stored. With none, it gives the present drift of every node.
    ///
    /// `will_be_ready` says so of the objects that classes refer to, which may be applied with them.
    /// The preview shows the cluster with these objects in it from then on.
    pub async fn effects(
        &self,
        pools: Vec<NodePool>,
        classes: Vec<EC2NodeClass>,
        will_be_ready: impl Fn(&ObjectKey) -> bool,
    ) -> Result<Effects, Fault> {
        let shared = &self.shared;
        let edited = Edited {
            pools: pools.iter().map(ResourceExt::name_any).collect(),
            classes: classes.iter().map(ResourceExt::name_any).collect(),
        };
        let divergences = || {
            let mut all = drift::divergences(shared);
            all.retain(|it| edited.concerns(&it.claim));
            all
        };
        // A claim that Karpenter made is taken over first, under its pool and class as they are.
        self.judge_wholly(&edited, &self.outages).await?;
        let before = drifted_names(&divergences());
        if !edited.is_nothing() {
            let outages = self.suppose(pools, classes, &edited).await;
            self.judge_wholly(&edited, &outages).await?;
        }
        let (divergences, mut effects) = (divergences(), Effects::default());
        let after = drifted_names(&divergences);
        effects.restored = before.difference(&after).cloned().collect();
        effects.restored.sort();

        let is_resized = |it: &Resize| edited.is_nothing() || edited.pools.contains(&it.pool);
        if !after.is_empty()
            || provision::resizes(shared).await.iter().any(|it| it.missing > 0 && is_resized(it))
        {
            self.read_market().await;
        }
        let mut outlook = Outlook::default();
        if !after.is_empty() {
            self.forecast().await?;
            outlook = disruption::outlook(shared, &mut Searcher::default()).await;
        }
        effects.resized =
            provision::resizes(shared).await.into_iter().filter(is_resized).map(resized).collect();
        let awaiting = Box::pin(self.awaiting(&edited, will_be_ready)).await;
        let cluster = shared.cluster();
        for divergence in divergences {
            effects.retagged.extend(retagged(&divergence));
            let is_old = before.contains(&divergence.claim.name_any());
            let halt = self.halt_of(&cluster, divergence.claim.pool());
            effects.drifted.extend(drifted(&cluster, divergence, is_old, halt, &outlook));
        }
        effects.not_ready = self.not_ready(&cluster, &edited, &awaiting);
        Ok(effects)
    }

    /// In an outage nodes go unjudged, which would read as no drift, or excuse the edit at the next judgement.
    async fn judge_wholly(&self, edited: &Edited, outages: &Outages) -> Result<(), Fault> {
        let of_class = |claim: &NodeClaim| {
            let class = claim.spec.node_class_ref.ec2_name()?;
            Some(outages.get(class)?.clone().at(&format!("cannot look up the {CLASS_KIND} {class}")))
        };
        let outage = self
            .shared
            .cluster()
            .own_claims()
            .filter(|it| !it.is_deleting() && edited.concerns(it))
            .find_map(|it| of_class(it));
        let outage = match outage {
            Some(fault) => Some(fault),
            None => self.judge_drift().await.filter(|fault| fault.passing),
        };
        outage.map_or(Ok(()), |fault| Err(fault.at("cannot tell which nodes would drift")))
    }

    /// A controller disrupts no pool whose class fails its dry run. An edit of the class may mend that.
    fn halt_of(&self, cluster: &Cluster, pool: &str) -> Option<Fault> {
        let class = cluster.pools.get(pool)?.spec.template.spec.node_class_ref.ec2_name()?;
        let is_unchanged = self.stored_classes.get(class)?.spec == cluster.classes.get(class)?.spec;
        let fault = self.failed_trial(class).filter(|_| is_unchanged)?;
        Some(fault.at(&format!("its {CLASS_KIND} {class} is not ready")))
    }

    async fn suppose(&self, pools: Vec<NodePool>, classes: Vec<EC2NodeClass>, edited: &Edited) -> Outages {
        let shared = &self.shared;
        pools.into_iter().for_each(|pool| shared.suppose(pool));
        for mut class in classes {
            // It names the instance profile that the class has.
            class.status = self.stored_classes.get(&class.name_any()).and_then(|it| it.status.clone());
            shared.suppose(class);
        }
        Workers::default().look_up_classes(shared, |name| edited.classes.contains(name)).await
    }

    /// The edited classes that lack nothing but objects which are about to be made.
    async fn awaiting(&self, edited: &Edited, will_be_ready: impl Fn(&ObjectKey) -> bool) -> HashSet<String> {
        let reasons =
            [Reason::ReferenceNotFound.as_str(), Reason::ReferenceNotReady.as_str(), node_class::WAITING];
        let mut awaiting = HashSet::new();
        for name in &edited.classes {
            let Some(class) = self.shared.cluster().classes.get(name).cloned() else { continue };
            let mut conditions = class.status.iter().flat_map(|status| &status.conditions);
            if !conditions.all(|it| it.status == Status::True || reasons.contains(&it.reason.as_str())) {
                continue;
            }
            let missing = node_class::unusable_targets(&self.shared, &class).await;
            if !missing.is_empty() && missing.iter().all(|(key, _)| will_be_ready(key)) {
                let missing: Vec<_> = missing.iter().map(|(key, _)| key.to_string()).collect();
                self.note(format!(
                    "the {CLASS_KIND} {name} waits for {}, so what it selects and any drift from that are not known yet",
                    listed(&missing)
                ));
                awaiting.insert(name.clone());
            }
        }
        awaiting
    }

    /// A class that is not edited gets a note instead, if its nodes go unchecked for that.
    fn not_ready(&self, cluster: &Cluster, edited: &Edited, awaiting: &HashSet<String>) -> Vec<NotReady> {
        let only_awaits = |kind, name: &str| match cluster.pools.get(name).filter(|_| kind == POOL_KIND) {
            Some(pool) => {
                let class = pool.spec.template.spec.node_class_ref.ec2_name();
                class.is_some_and(|it| awaiting.contains(it))
                    && node_pool::read(pool, cluster.features).is_ok()
            }
            None => kind == CLASS_KIND && awaiting.contains(name),
        };
        let mut found = Vec::new();
        for health::Health { kind, name, fault } in health::all(cluster) {
            let Some(Fault { reason, message, .. }) = fault.filter(|_| !only_awaits(kind, &name)) else {
                continue;
            };
            let is_its = |claim: &NodeClaim| edited.concerns(claim) && claim.spec.node_class_ref.name == name;
            if if kind == POOL_KIND { &edited.pools } else { &edited.classes }.contains(&name) {
                found.push(NotReady { kind, name, reason, message });
            } else if kind == CLASS_KIND && cluster.own_claims().any(|claim| is_its(claim)) {
                self.note(format!(
                    "no node is checked against the {kind} {name}, which is not ready: {message}"
                ));
            }
        }
        found
    }
}

fn drifted_names(divergences: &[Divergence]) -> HashSet<String> {
    divergences.iter().filter(|it| it.drift.is_some()).map(|it| it.claim.name_any()).collect()
}

fn drifted(
    cluster: &Cluster,
    found: Divergence,
    already_drifted: bool,
    halt: Option<Fault>,
    outlook: &Outlook,
) -> Option<DriftedNode> {
    let (Fault { reason, message, .. }, claim) = (found.drift?, found.claim);
    let hold = |why: &Fault| Hold { reason: why.reason.clone(), message: why.message.clone() };
    let starting =
        (!claim.is(INITIALIZED)).then(|| hold(&Fault::new("Starting", "it has not finished starting")));
    let stay = outlook.stays.get(&claim.target_name()).map(|stay| &stay.why);
    Some(DriftedNode {
        node: cluster.nodes_of(&claim).pop().map(|node| node.name_any()),
        held_by: halt.as_ref().or(stay).map(hold).or(starting),
        pool: claim.pool().to_owned(),
        claim: claim.name_any(),
        fields: found.fields,
        reason,
        message,
        already_drifted,
    })
}

fn retagged(Divergence { claim, tags, .. }: &Divergence) -> Option<Retagged> {
    Some(Retagged {
        instance: claim.instance_id().filter(|_| !tags.is_empty())?.to_owned(),
        claim: claim.name_any(),
        class: claim.spec.node_class_ref.name.clone(),
        tags: tags.clone(),
    })
}

pub(super) fn resized(resize: Resize) -> Resized {
    let added = resize.added.as_deref().unwrap_or_default();
    let limited = shortfall(resize.missing, added.len());
    Resized {
        add: added.len(),
        launches: (!added.is_empty()).then(|| launches::describe(added)),
        shortfall: resize.added.err().or(limited),
        remove: resize.removed.iter().map(|claim| claim.name_any()).collect(),
        pool: resize.pool,
    }
}

fn shortfall(missing: usize, added: usize) -> Option<String> {
    let cause = if added < MOST_REPLICAS { "its limits allow" } else { "a preview plans no more than" };
    (added < missing).then(|| format!("it lacks {missing}, and {cause} {added}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortfall_names_its_cause() {
        assert_eq!(shortfall(3, 3), None);
        assert_eq!(shortfall(6000, 2).unwrap(), "it lacks 6000, and its limits allow 2");
        assert_eq!(
            shortfall(6000, MOST_REPLICAS).unwrap(),
            "it lacks 6000, and a preview plans no more than 5000"
        );
    }
}
