//! Why a pod is pending.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::events::v1::Event;
use keelson_api::karpenter::names::label;
use keelson_planner::{PlannedNode, PodKey};
use keelson_runtime::kubernetes::{self, KubernetesError};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::{Explanation, REPORTED, State, not_found};
use crate::cluster::Pod;
use crate::fault::Fault;
use crate::preview::{Preview, launches};
use crate::provision::Forecast;
use crate::wording::{counted, listed};

const EVENTS_A_PAGE: u32 = 100;

impl Preview {
    pub async fn explain_pod(&self, namespace: &str, name: &str) -> Result<Explanation, Fault> {
        let raw = self.read_pod(namespace, name).await?;
        let (pod, subject) = (Pod::from_k8s(&raw), format!("Pod {namespace}/{name}"));
        if let Some((state, reason, message)) = why_unplanned(&raw, &pod) {
            return Ok(Explanation::new(state, &subject, reason, message));
        }
        // It may be newer than the list.
        self.shared.suppose(raw);
        self.read_market().await;
        let answer = Box::pin(self.by_forecast(&self.forecast().await?, pod.key(), &subject)).await;
        let said = pod.unschedulable.as_deref().filter(|said| !said.is_empty());
        let scheduler = said.map(|said| Explanation::fact("kube-scheduler", said));
        let reported = if answer.state == State::Bad { None } else { self.last_refusal(&pod).await };
        Ok(answer.because(reported).because(scheduler))
    }

    async fn read_pod(&self, namespace: &str, name: &str) -> Result<core::Pod, Fault> {
        let key = format!("{namespace}/{name}");
        if kubernetes::is_name(namespace) && kubernetes::is_name(name) {
            let api = Api::namespaced(self.shared.context.kube.clone(), namespace);
            if let Some(pod) = kubernetes::call(&format!("read the pod {key}"), api.get_opt(name)).await? {
                return Ok(pod);
            }
        }
        let cluster = self.shared.cluster();
        let namesake = cluster.pods.iter().map(|pod| pod.key()).find(|other| *other.name == *name);
        Err(match namesake {
            Some(other) => Fault::new("NotFound", format!("the pod {key} does not exist, but {other} does")),
            None => not_found("pod", &key, cluster.pods.keyed().map(|(key, _)| key)),
        })
    }

    async fn by_forecast(&self, forecast: &Forecast, key: &PodKey, subject: &str) -> Explanation {
        if let Some(node) = forecast.plan.nodes.iter().find(|node| node.pods.contains(key)) {
            return self.would_launch(node, subject);
        }
        let target = self.shared.cluster().nominations.node_of(key).map(str::to_owned);
        if let Some(target) = target {
            return self.has_a_place(forecast, key, &target, subject).await;
        }
        let pools = forecast.pool_by_pool(&self.shared, key);
        if pools.is_empty() {
            let why = forecast.troubles.get(key).map_or("it is in no plan", String::as_str);
            return Explanation::new(
                State::Bad,
                subject,
                "NoNode",
                format!("no node can be launched for it: {why}"),
            );
        }
        let mut causes = Vec::new();
        for (pool, why) in pools {
            causes.push(match self.unready_pool(&pool).await {
                Some(unready) => unready,
                None => {
                    Explanation { state: State::Bad, ..Explanation::fact(&format!("NodePool {pool}"), why) }
                }
            });
        }
        Explanation::new(State::Bad, subject, "NoNode", "no pool can launch a node for it").because(causes)
    }

    fn would_launch(&self, node: &PlannedNode, subject: &str) -> Explanation {
        let zone = node.offerings.first().map_or("", |it| &it.zone);
        let others = node.instance_types.get(1..).filter(|others| !others.is_empty());
        let fallbacks = others.map(|it| format!("; if EC2 has none, {}", listed(it))).unwrap_or_default();
        let message = format!(
            "{} in {zone}, for {}{fallbacks}",
            launches::describe([node]),
            counted(node.pods.len(), "pod")
        );
        let pool = Explanation {
            state: State::Good,
            ..Explanation::fact(&format!("NodePool {}", node.pool), message)
        };
        Explanation::new(State::Waiting, subject, "WouldLaunch", "keelson would launch a node for it")
            .because([pool.because(self.reports_on_pool(&node.pool))])
    }

    async fn has_a_place(
        &self,
        forecast: &Forecast,
        key: &PodKey,
        target: &str,
        subject: &str,
    ) -> Explanation {
        let (claim, node) = {
            let cluster = self.shared.cluster();
            let node = cluster.node_named_in_plans(target).unwrap_or_else(|| target.to_owned());
            (cluster.claim_named_in_plans(target).cloned(), node)
        };
        if let Some(claim) = claim.filter(|_| !forecast.situation.started.contains_key(target)) {
            let cause = self.unsettled_claim(&claim).await;
            let state = cause.as_ref().map_or(State::Waiting, |cause| cause.state);
            let message = format!("it fits the NodeClaim {}, whose node is on its way", claim.name_any());
            return Explanation::new(state, subject, "NodeOnItsWay", message).because(cause);
        }
        if !forecast.plan.placements.iter().any(|it| it.pod == *key) {
            let message = format!(
                "kube-scheduler has chosen the node {node}, and waits for a volume; see the Events of its \
                 PersistentVolumeClaims"
            );
            return Explanation::new(State::Waiting, subject, "AwaitsVolume", message);
        }
        let message = format!(
            "it fits the node {node}, so none is launched. If kube-scheduler still refuses it after 30 s, keelson \
             plans it again without that node"
        );
        Explanation::new(State::Waiting, subject, "FitsExistingNode", message)
    }

    /// Shortages and pauses after failed launches are known only to the controller that met them.
    async fn last_refusal(&self, pod: &Pod) -> Option<Explanation> {
        let api = Api::<Event>::namespaced(self.shared.context.kube.clone(), &pod.key().namespace);
        let fields = format!("regarding.uid={},reportingController=keelson", pod.uid);
        let params = ListParams::default().fields(&fields).limit(EVENTS_A_PAGE);
        let time = |event: &Event| {
            event
                .series
                .as_ref()
                .map(|it| it.last_observed_time.0)
                .or(event.event_time.as_ref().map(|it| it.0))
        };
        let mut last = None;
        let keep_last = |page: Vec<Event>| {
            last = last.take().into_iter().chain(page).max_by_key(time);
            Ok::<_, KubernetesError>(())
        };
        kubernetes::pages("list Events", &api, params, keep_last).await.ok()?;
        let last = last.filter(|it| it.type_.as_deref() == Some("Warning"))?;
        let message = format!("at {:.0}, {}", time(&last)?, last.note?);
        Some(Explanation::new(State::Neutral, REPORTED, &last.reason?, message))
    }
}

/// `None` for a pod that [needs a node](Pod::needs_node).
fn why_unplanned(raw: &core::Pod, pod: &Pod) -> Option<(State, &'static str, String)> {
    let (spec, status) = (raw.spec.clone().unwrap_or_default(), raw.status.clone().unwrap_or_default());
    let phase = status.phase.as_deref().unwrap_or_default();
    if matches!(phase, "Succeeded" | "Failed") {
        return Some((State::Neutral, "Finished", format!("it has ended as {phase}, and needs no node")));
    }
    if pod.needs_node() {
        return None;
    }
    let gates: Vec<_> = spec.scheduling_gates.into_iter().flatten().map(|gate| gate.name).collect();
    let nominated = status.nominated_node_name.filter(|node| !node.is_empty());
    Some(if pod.deleted_by.is_some() {
        (State::Neutral, "Deleting", "it is being deleted, and needs no node".to_owned())
    } else if let Some(node) = &pod.node {
        match phase {
            "Pending" => (
                State::Waiting,
                "Bound",
                format!("it has the node {node}, whose kubelet has yet to start it"),
            ),
            _ => (State::Good, "Bound", format!("it runs on the node {node}")),
        }
    } else if !gates.is_empty() {
        (
            State::Waiting,
            "SchedulingGated",
            format!("no node is launched while it has the gates {}", listed(&gates)),
        )
    } else if let Some(name) = &pod.planned.daemon_set {
        let said =
            pod.unschedulable.as_deref().map(|it| format!(". kube-scheduler says: {it}")).unwrap_or_default();
        (
            State::Neutral,
            "DaemonSetPod",
            format!("it is of the DaemonSet {name}, so no other node would help{said}"),
        )
    } else if pod.planned.avoids_pools() {
        let message = format!(
            "it asks for a node without the label {}, which every pool's nodes have",
            label::NODE_POOL
        );
        (State::Neutral, "AvoidsPools", message)
    } else if let Some(node) = nominated {
        (
            State::Waiting,
            "Preempting",
            format!("it is nominated to the node {node}, as when others make way for it"),
        )
    } else {
        let scheduler = spec.scheduler_name.unwrap_or_default();
        let message = format!(
            "its scheduler, {scheduler}, has not found it unschedulable, and only then is a node launched"
        );
        (State::Waiting, "NotTried", message)
    })
}
