//! Why a pool or a class is not ready, or not gone.

use jiff::Timestamp;
use keelson_api::condition::{self, READY, Status};
use keelson_api::karpenter::names::{CLASS_KIND, condition as types, finalizer};
use keelson_api::karpenter::{EC2NodeClass, NodeClassRef, NodePool};
use keelson_planner::resources::quantity_of;
use keelson_runtime::problem::Reason;
use kube::ResourceExt;

use super::claim::not_gone;
use super::node::subject_of;
use super::{Explanation, REPORTED, State, not_found, other_finalizers};
use crate::cluster::{ClaimExt, Cluster, has_finalizer, is_foreign};
use crate::fault::Fault;
use crate::node_class::{self, ResolvedClass};
use crate::preview::{Preview, health, launches};
use crate::wording::{counted, listed};
use crate::{node_pool, provision};

const CLAIMS_SHOWN: usize = 10;

impl Preview {
    pub async fn explain_pool(&self, name: &str) -> Result<Explanation, Fault> {
        if let Some(unready) = self.unready_pool(name).await {
            return Ok(unready);
        }
        let (subject, pool) = (format!("NodePool {name}"), self.shared.cluster().pools.get(name).cloned());
        let pool = pool
            .ok_or_else(|| not_found("NodePool", name, self.shared.cluster().pools.keyed().map(|it| it.0)))?;
        let class = &pool.spec.template.spec.node_class_ref;
        if is_foreign(class) {
            let message =
                format!("its class is a {} of {}, so another provider manages it", class.kind, class.group);
            return Ok(Explanation::new(State::Neutral, &subject, "NotManaged", message));
        }
        self.read_market().await;
        let count = self.shared.cluster().claims_of(name).filter(|it| !it.is_deleting()).count();
        let is_complete =
            pool.spec.replicas.is_some_and(|wanted| usize::try_from(wanted).is_ok_and(|it| it <= count));
        let replicas =
            pool.spec.replicas.map(|wanted| format!(" for spec.replicas: {wanted}")).unwrap_or_default();
        let nodes = counted(count, "node") + &replicas;
        let answer = match provision::next_node(&self.shared, &pool).await {
            Ok(next) => {
                let message =
                    format!("it has {nodes}; the cheapest that it can add is {}", launches::describe(&next));
                Explanation::new(State::Good, &subject, READY, message)
            }
            Err(why) => {
                let message = format!("it is ready and has {nodes}, but can launch no other: {why}");
                Explanation::new(
                    if is_complete { State::Neutral } else { State::Bad },
                    &subject,
                    "CannotLaunch",
                    message,
                )
            }
        };
        Ok(answer.because(self.limits_of(&pool)).because(self.reports_on_pool(name)))
    }

    /// `None` also for a pool that does not exist, or is another provider's.
    pub(super) async fn unready_pool(&self, name: &str) -> Option<Explanation> {
        let subject = format!("NodePool {name}");
        let (pool, invalid, class) = {
            let cluster = self.shared.cluster();
            if let Some((_, why)) = cluster.pools.unreadable().find(|(other, _)| *other == name) {
                return Some(Explanation::of_fault(&subject, &health::unreadable(why)));
            }
            let pool = cluster.own_pools().find(|pool| pool.name_any() == name)?.clone();
            if pool.metadata.deletion_timestamp.is_some() {
                return Some(pool_not_gone(&cluster, &pool, &subject));
            }
            let class = cluster.class_for(&pool.spec.template.spec.node_class_ref).err();
            let invalid = node_pool::read(&pool, cluster.features).err();
            (pool, invalid, class)
        };
        let class = match class {
            Some(fault) => Some(self.class_behind(&pool.spec.template.spec.node_class_ref, &fault).await),
            None => None,
        };
        let answer = match (invalid, &class) {
            (Some(fault), _) => Explanation::of_fault(&subject, &fault),
            (None, Some(class)) => {
                Explanation::new(class.state, &subject, "NodeClassNotReady", "it has no class to launch from")
            }
            (None, None) => return None,
        };
        Some(answer.because(class))
    }

    fn limits_of(&self, pool: &NodePool) -> Option<Explanation> {
        let cluster = self.shared.cluster();
        let limits = node_pool::read(pool, cluster.features).ok()?.limits;
        let usage = node_pool::usage(&cluster, &mut self.shared.catalogue.market(), &pool.name_any());
        let share = |(name, limit)| {
            format!("{name} {} of {}", quantity_of(name, usage.get(name)), quantity_of(name, limit))
        };
        let shares: Vec<_> = limits.iter().map(share).collect();
        (!shares.is_empty()).then(|| Explanation::fact("limits", shares.join(", ")))
    }

    /// What a controller has learned of the pool by launching from it.
    pub(super) fn reports_on_pool(&self, name: &str) -> Vec<Explanation> {
        let Some(pool) = self.shared.cluster().pools.get(name).cloned() else { return Vec::new() };
        let class = &pool.spec.template.spec.node_class_ref.name;
        let trial =
            self.failed_trial(class).map(|it| Explanation::of_fault(&format!("{CLASS_KIND} {class}"), &it));
        let conditions = pool.status.as_ref().map_or(&[][..], |status| &status.conditions);
        let joining = condition::find(conditions, types::NODE_REGISTRATION_HEALTHY)
            .filter(|it| it.status == Status::False && it.observed_generation == pool.metadata.generation);
        trial
            .into_iter()
            .chain(joining.map(|it| Explanation::new(State::Bad, REPORTED, &it.reason, &it.message)))
            .collect()
    }

    /// `fault` is why a pool or claim cannot use the class.
    pub(super) async fn class_behind(&self, reference: &NodeClassRef, fault: &Fault) -> Explanation {
        let explained = match reference.ec2_name() {
            Some(name) => Box::pin(self.explain_class(name)).await.ok(),
            None => None,
        };
        explained.unwrap_or_else(|| Explanation::of_fault("spec.nodeClassRef", fault))
    }

    pub async fn explain_class(&self, name: &str) -> Result<Explanation, Fault> {
        let subject = format!("{CLASS_KIND} {name}");
        let (class, outcome) = {
            let cluster = self.shared.cluster();
            if let Some((_, why)) = cluster.classes.unreadable().find(|(other, _)| *other == name) {
                return Ok(Explanation::of_fault(&subject, &health::unreadable(why)));
            }
            let class = cluster.classes.get(name).cloned();
            let class =
                class.ok_or_else(|| not_found(CLASS_KIND, name, cluster.classes.keyed().map(|it| it.0)))?;
            (class, cluster.resolutions.get(name).map(|latest| latest.outcome.clone()))
        };
        Ok(match outcome {
            None => self.class_not_gone(&class, &subject),
            Some(Ok(resolved)) => {
                let answer = match self.failed_trial(name) {
                    Some(fault) => Explanation::of_fault(&subject, &fault),
                    None => Explanation::new(State::Good, &subject, READY, "all that it selects is there"),
                };
                answer.because(remarks(&class)).because(selected(&resolved))
            }
            Some(Err(fault)) => {
                let unusable = Box::pin(node_class::unusable_targets(&self.shared, &class)).await.into_iter();
                // Of one that does not exist, there is no more to say.
                let unready = unusable.filter(|(_, why)| why.reason == Reason::ReferenceNotReady.as_str());
                let answer = Explanation::new(State::Bad, &subject, &fault.reason, "it is not ready");
                Explanation {
                    objects: unready.map(|(key, _)| key).collect(),
                    ..answer.because(remarks(&class))
                }
            }
        })
    }

    fn class_not_gone(&self, class: &EC2NodeClass, subject: &str) -> Explanation {
        let is_held = has_finalizer(class, finalizer::NODE_CLASS);
        let mut names = node_class::claims_of(&self.shared, &class.name_any());
        names.retain(|_| is_held);
        let mut causes = claims_in_the_way(&self.shared.cluster(), &names);
        let stage = match (is_held, names.len()) {
            (false, _) => "keelson is done with it".to_owned(),
            (true, 0) => {
                let conditions = class.status.as_ref().map_or(&[][..], |status| &status.conditions);
                let said = condition::find(conditions, READY).filter(|it| {
                    it.status == Status::False && it.observed_generation == class.metadata.generation
                });
                causes.extend(
                    said.map(|it| Explanation::new(State::Neutral, REPORTED, &it.reason, &it.message)),
                );
                "goes once a controller has deleted its launch templates and instance profiles".to_owned()
            }
            (true, count) => format!("waits for {}", counted(count, "NodeClaim")),
        };
        causes.extend(other_finalizers(class, finalizer::NODE_CLASS));
        let state = if causes.iter().any(|it| it.state == State::Bad) { State::Bad } else { State::Waiting };
        Explanation::new(state, subject, "Deleting", format!("it is being deleted, and {stage}"))
            .because(causes)
    }
}

fn pool_not_gone(cluster: &Cluster, pool: &NodePool, subject: &str) -> Explanation {
    let stage = match has_finalizer(pool, finalizer::NODE_POOL) {
        true => "goes once a controller has asked for the deletion of its NodeClaims",
        false => "keelson is done with it",
    };
    let name = pool.name_any();
    let draining: Vec<_> =
        cluster.claims_of(&name).filter(|it| it.is_deleting()).map(|it| it.name_any()).collect();
    Explanation::new(State::Waiting, subject, "Deleting", format!("it is being deleted, and {stage}"))
        .because(other_finalizers(pool, finalizer::NODE_POOL))
        .because(claims_in_the_way(cluster, &draining))
}

fn claims_in_the_way(cluster: &Cluster, names: &[String]) -> Vec<Explanation> {
    let (shown, rest) = names.split_at(names.len().min(CLAIMS_SHOWN));
    let explain = |name: &String| match cluster.claims.get(name) {
        Some(claim) if claim.is_deleting() => {
            not_gone(cluster, claim, &subject_of(cluster, claim), Timestamp::now())
        }
        Some(claim) => {
            let message = format!(
                "deleting a class deletes no node; delete this claim, or its NodePool {}",
                claim.pool()
            );
            Explanation::new(State::Bad, &subject_of(cluster, claim), "InUse", message)
        }
        None => Explanation::new(
            State::Bad,
            &format!("NodeClaim {name}"),
            "Unreadable",
            "it may be of this class",
        ),
    };
    let rest = (!rest.is_empty()).then(|| Explanation::fact(&format!("{} more", rest.len()), listed(rest)));
    shown.iter().map(explain).chain(rest).collect()
}

/// The conditions of the preview's own pass that have something to say.
fn remarks(class: &EC2NodeClass) -> Vec<Explanation> {
    let conditions = class.status.iter().flat_map(|status| &status.conditions);
    let telling = conditions
        .filter(|it| it.type_ != READY && it.reason != node_class::WAITING && !it.message.is_empty());
    let remark = |it: &condition::Condition| {
        let state = if it.status == Status::True { State::Neutral } else { State::Bad };
        Explanation::new(state, &it.type_, &it.reason, &it.message)
    };
    telling.map(remark).collect()
}

fn selected(class: &ResolvedClass) -> [Explanation; 4] {
    let subnets: Vec<_> = class.subnets.iter().map(|it| format!("{} in {}", it.id, it.zone)).collect();
    let mut images: Vec<_> = class.images.iter().map(|it| it.id.clone()).collect();
    images.dedup();
    [
        Explanation::fact("subnets", listed(&subnets)),
        Explanation::fact("security groups", listed(&class.security_group_ids)),
        Explanation::fact("images", listed(&images)),
        Explanation::fact("instance profile", &class.instance_profile),
    ]
}
