//! Why a node has not joined, or has not gone.

use jiff::Timestamp;
use keelson_api::condition::Status;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::annotation::DO_NOT_DISRUPT;
use keelson_api::karpenter::names::{condition as types, finalizer};
use kube::ResourceExt;

use super::node::subject_of;
use super::{Explanation, REPORTED, State, other_finalizers};
use crate::claim::drain::{self, Action};
use crate::claim::{self, Step};
use crate::cluster::{ClaimExt, Cluster, has_finalizer};
use crate::disruption::PodBudgets;
use crate::preview::Preview;
use crate::wording::{counted, listed};

impl Preview {
    /// `None` for a claim whose node simply runs.
    pub(super) async fn unsettled_claim(&self, claim: &NodeClaim) -> Option<Explanation> {
        let now = Timestamp::now();
        let (subject, nodes, class) = {
            let cluster = self.shared.cluster();
            let subject = subject_of(&cluster, claim);
            if claim.is_deleting() {
                return Some(not_gone(&cluster, claim, &subject, now));
            }
            (subject, cluster.nodes_of(claim), cluster.class_for(&claim.spec.node_class_ref))
        };
        let says = |state, reason: &str, message: String| Explanation::new(state, &subject, reason, message);
        if !claim.is(types::LAUNCHED) {
            let failure = reported(claim, types::LAUNCHED).map(|it| Explanation { state: State::Bad, ..it });
            let class = match &class {
                Ok(_) => None,
                Err(fault) => Some(self.class_behind(&claim.spec.node_class_ref, fault).await),
            };
            let state = if failure.is_some() || class.is_some() { State::Bad } else { State::Waiting };
            return Some(
                says(state, "NotLaunched", "it has no instance yet".to_owned())
                    .because(class)
                    .because(failure),
            );
        }
        let answer = match claim::next_step(claim, class.ok().as_deref(), &nodes, now) {
            Step::Run(_) => return None,
            Step::Remove(why) => {
                says(State::Waiting, &why.reason, format!("keelson would remove it now: {why}"))
            }
            Step::GiveUp(why) => says(
                State::Bad,
                &why.reason,
                format!("keelson would remove it, unless it runs workloads: {why}"),
            ),
            Step::NodeMissing(name) => says(
                State::Waiting,
                "NodeNotFound",
                format!("keelson would remove it now: its Node {name} is gone"),
            ),
            Step::Wait(open, deadline) => {
                let patience =
                    Explanation::fact("deadline", format!("keelson gives up on it at {deadline:.0}"));
                says(State::Waiting, &open.reason, open.message).because([patience])
            }
            Step::Register(_) => says(
                State::Waiting,
                "NotRegistered",
                "it has joined, and waits for a controller to register it".into(),
            ),
            Step::Initialize(_) => says(
                State::Waiting,
                "NotInitialized",
                "it has started, and waits for a controller to say so".into(),
            ),
        };
        Some(answer.because(Box::pin(self.ended_instance(claim)).await))
    }

    async fn ended_instance(&self, claim: &NodeClaim) -> Option<Explanation> {
        let id = claim.instance_id()?;
        let instance = self.shared.cloud.instance(id).await.inspect_err(|error| self.note(error.to_string()));
        let why = instance.ok()?.filter(|it| it.is_ending())?.end_reason;
        let message = format!("it has ended: {}", why.as_deref().unwrap_or("EC2 gives no reason"));
        Some(Explanation::new(State::Bad, &format!("instance {id}"), "InstanceTerminated", message))
    }
}

/// A step that a controller has tried, and has not got through.
fn reported(claim: &NodeClaim, step: &str) -> Option<Explanation> {
    let said = claim.condition(step).filter(|it| it.status != Status::True && !it.message.is_empty())?;
    let state = if said.status == Status::False { State::Bad } else { State::Waiting };
    Some(Explanation::new(state, REPORTED, &said.reason, &said.message))
}

pub(super) fn not_gone(cluster: &Cluster, claim: &NodeClaim, subject: &str, now: Timestamp) -> Explanation {
    let (mut causes, mut stage) = (Vec::new(), "keelson is done with it");
    if claim.annotation(keelson_runtime::breaker::HELD).is_some() {
        (causes, stage) = (Vec::from_iter(reported(claim, types::DRAINED)), "its drain waits for a person");
    } else if has_finalizer(claim, finalizer::TERMINATION) {
        if !claim.is(types::DRAINED) {
            causes = drain_of(cluster, claim, now);
        }
        stage = match () {
            () if !causes.is_empty() => "its drain waits for pods",
            () if claim.is(types::INSTANCE_TERMINATING) => "EC2 is terminating its instance",
            () => "no pod holds it, so a controller terminates its instance once its volumes have detached",
        };
        let deadline = claim::deadline(claim).filter(|_| !causes.is_empty());
        causes.extend(deadline.map(|at| {
            Explanation::fact("deadline", format!("its pods are deleted by {at:.0}, whatever holds them"))
        }));
        causes.extend(
            [types::VOLUMES_DETACHED, types::INSTANCE_TERMINATING]
                .map(|it| reported(claim, it))
                .into_iter()
                .flatten(),
        );
    }
    causes.extend(other_finalizers(claim, finalizer::TERMINATION));
    let state = if causes.iter().any(|it| it.state == State::Bad) { State::Bad } else { State::Waiting };
    Explanation::new(state, subject, "Deleting", format!("it is being deleted, and {stage}")).because(causes)
}

/// Each pod that may not be evicted, and then the others together.
fn drain_of(cluster: &Cluster, claim: &NodeClaim, now: Timestamp) -> Vec<Explanation> {
    let nodes = cluster.nodes_of(claim);
    let pods: Vec<_> = nodes.iter().flat_map(|node| cluster.pods.group(&node.name_any())).cloned().collect();
    let (mut budgets, mut causes, mut free) = (PodBudgets::new(cluster), Vec::new(), Vec::new());
    for (pod, action) in drain::plan(&pods, claim::deadline(claim), now) {
        let subject = format!("Pod {}", pod.key());
        match (action, budgets.refusal(&pod)) {
            (Action::Protected, _) => {
                causes.push(Explanation::new(
                    State::Bad,
                    &subject,
                    "DoNotDisrupt",
                    format!("it has {DO_NOT_DISRUPT}"),
                ));
            }
            (Action::Evict, Some(refusal)) => causes.push(Explanation::of_fault(&subject, &refusal)),
            _ => free.push(pod.key().to_string()),
        }
    }
    causes.extend((!free.is_empty()).then(|| {
        Explanation::new(
            State::Waiting,
            &format!("{} yet to leave", counted(free.len(), "pod")),
            "Draining",
            listed(&free),
        )
    }));
    causes
}
