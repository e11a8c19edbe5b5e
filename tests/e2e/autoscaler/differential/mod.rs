//! The planner against the real kube-scheduler. Planned nodes are created as Nodes, each from any one of
//! its offerings. The scheduler must accept every pod on its node with all the others in place, and must
//! find no node for an unschedulable pod although there is one of every offering.

mod judge;
mod pods;
mod random;
mod world;

use std::collections::BTreeMap;

use fastrand::Rng;
use futures::future::join_all;
use keelson_planner::{Labels, Node, Plan, Pod, PodKey, PoolReason, Reason, Snapshot, Unschedulable};
use keelson_sandbox::{Options, Sandbox};
use serde_json::{Value, from_value, json};

use self::judge::Judge;
use self::random::Choices;

const WORKLOADS: usize = 10;

/// `SEEDS=1-100` runs others.
#[tokio::test]
async fn kube_scheduler_accepts_every_planned_placement_and_finds_no_node_for_an_unschedulable_pod() {
    let sandbox = Sandbox::start(Options { scheduler: true, ..Options::api_only() }).await.unwrap();
    sandbox.apply(&world::objects().to_string()).await.unwrap();
    let (judge, mut score) = (Judge::new(sandbox.client()), Score::default());
    let seeds = std::env::var("SEEDS").unwrap_or_else(|_| "1-16".to_owned());
    let (first, last) = seeds.split_once('-').unwrap();
    for seed in first.parse().unwrap()..=last.parse().unwrap() {
        let (random, snapshot, manifests) = (Rng::with_seed(seed), world::snapshot(), BTreeMap::new());
        Case { judge: &judge, score: &mut score, seed, random, snapshot, manifests }.run().await;
        judge.clear().await;
    }
    let Score { on_existing, on_new, refused, put_off, disagreements } = score;
    eprintln!(
        "{on_existing} pods on existing nodes, {on_new} on new ones, {refused} refused, {put_off} put off"
    );
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n\n"));
    assert!(on_existing > 20 && on_new > 100 && refused > 20);
}

#[derive(Default)]
struct Score {
    on_existing: usize,
    on_new: usize,
    refused: usize,
    put_off: usize,
    disagreements: Vec<String>,
}

struct Case<'a> {
    judge: &'a Judge,
    score: &'a mut Score,
    seed: u64,
    random: Rng,
    snapshot: Snapshot,
    manifests: BTreeMap<PodKey, Value>,
}

fn read(pod: &Value) -> Pod {
    Pod::from_k8s(&from_value(pod.clone()).unwrap())
}

/// A plan also leaves out a pod that would upset the rule of another in the same plan. kube-scheduler has no
/// such scruple once the other is bound, and nor has the next plan.
fn yields_to_other_pods(reason: &Reason) -> bool {
    let yields = |(_, reason): &(String, PoolReason)| {
        matches!(reason, PoolReason::Spread { is_own: false, .. } | PoolReason::Postponed)
    };
    matches!(reason, Reason::Pools(pools) if pools.iter().any(yields))
}

impl Case<'_> {
    async fn run(mut self) {
        for index in 0..self.random.usize(..5) {
            self.add_running_node(index).await;
        }
        for index in 0..WORKLOADS {
            for pod in pods::replicas(&mut self.random, &format!("new{index}"), 5) {
                self.snapshot.pending.push(read(&pod));
                self.manifests.insert(read(&pod).key, pod);
            }
        }
        loop {
            let plan = keelson_planner::plan(&self.snapshot);
            assert_eq!(keelson_planner::check(&self.snapshot, &plan), Ok(()), "seed {}", self.seed);
            self.try_placements(&plan).await;
            let put_off = plan.unschedulable.iter().filter(|left| yields_to_other_pods(&left.reason)).count();
            if put_off == 0 || plan.nodes.is_empty() && plan.placements.is_empty() {
                return self.try_refusals(&plan.unschedulable).await;
            }
            self.score.put_off += put_off;
        }
    }

    /// It is of no pool, and its pods are there whatever their own rules say.
    async fn add_running_node(&mut self, index: usize) {
        let known = self.random.pick(&self.snapshot.pools[0].instance_types[1..]);
        let offering = self.random.pick(&known.offerings);
        let specs = [
            json!({}),
            json!({}),
            json!({}),
            json!({"unschedulable": true}),
            json!({"taints": world::taints_of("kept")}),
        ];
        let mut spec = self.random.pick(&specs);
        // The node controller would taint it.
        if spec["unschedulable"] == true {
            spec["taints"] = json!([{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]);
        }
        let mut node = self.judge.add_node(Labels::new(), spec, (&known, &offering)).await;
        for workload in 0..self.random.usize(..3) {
            for pod in pods::replicas(&mut self.random, &format!("old{index}-{workload}"), 2) {
                self.judge.bind(&pod, &node.name).await;
                node.pods.push(read(&pod));
            }
        }
        self.snapshot.nodes.push(node);
    }

    /// Leaves the plan carried out, in the cluster and in the snapshot.
    async fn try_placements(&mut self, plan: &Plan) {
        let mut seats: Vec<_> = plan.placements.iter().map(|seat| (&seat.pod, seat.node.clone())).collect();
        self.score.on_existing += seats.len();
        for planned in &plan.nodes {
            let pool = self.snapshot.pools.iter().find(|pool| pool.name == planned.pool).unwrap();
            let chosen = self.random.pick(&planned.offerings);
            let known = pool.instance_types.iter().find(|known| known.name == chosen.instance_type).unwrap();
            let offer = (known, known.offering(&chosen.zone, chosen.capacity_type).unwrap());
            let spec = json!({"taints": world::taints_of(&pool.name)});
            let node = self.judge.add_node(planned.labels.clone(), spec, offer).await;
            seats.extend(planned.pods.iter().map(|pod| (pod, node.name.clone())));
            self.score.on_new += planned.pods.len();
            self.snapshot.nodes.push(node);
        }
        join_all(seats.iter().map(|(pod, node)| self.judge.bind(&self.manifests[pod], node))).await;
        for (key, name) in &seats {
            let node = self.snapshot.nodes.iter_mut().find(|node| node.name == *name).unwrap();
            node.pods.extend(self.snapshot.pending.extract_if(.., |pod| pod.key == **key));
        }
        self.judge.until_seen().await;
        for (key, node) in &seats {
            let pod = &self.manifests[key];
            let verdict = self.judge.reschedule(pod, Some(node)).await;
            if verdict.as_ref() != Ok(node) {
                self.judge.remove(pod).await;
                self.judge.bind(pod, node).await;
                self.disagree(key, &format!("was planned on {node}, but got {verdict:?}"));
            }
        }
    }

    async fn try_refusals(&mut self, refusals: &[Unschedulable]) {
        let mut additions = Vec::new();
        for pool in &self.snapshot.pools {
            for known in pool.instance_types.iter() {
                let allowed =
                    known.offerings.iter().filter(|one| pool.requirements.matches(&known.labels(one)));
                let spec = || json!({"taints": world::taints_of(&pool.name)});
                additions.extend(
                    allowed.map(|one| self.judge.add_node(pool.labels.clone(), spec(), (known, one))),
                );
            }
        }
        let offered = join_all(additions).await;
        self.judge.until_seen().await;
        for Unschedulable { pod, reason } in refusals {
            let verdict = self.judge.reschedule(&self.manifests[pod], None).await;
            self.judge.remove(&self.manifests[pod]).await;
            if let Ok(name) = verdict {
                let node = offered.iter().find(|node| node.name == name).map_or(name, describe);
                self.disagree(pod, &format!("fits {node}, although {reason}"));
            }
        }
        self.score.refused += refusals.len();
    }

    fn disagree(&mut self, pod: &PodKey, how: &str) {
        let nodes: Vec<_> = self.snapshot.nodes.iter().map(describe).collect();
        let pods: Vec<_> = self.manifests.values().map(Value::to_string).collect();
        let (seed, nodes, pods) = (self.seed, nodes.join("\n"), pods.join("\n"));
        self.score.disagreements.push(format!("seed {seed}: {pod} {how}\n{nodes}\n{pods}"));
    }
}

fn describe(node: &Node) -> String {
    use super::manifests::{CAPACITY_TYPE, TYPE, ZONE};
    let labels = ["pool", TYPE, ZONE, CAPACITY_TYPE].map(|key| node.label(key).unwrap_or("-")).join(" ");
    let pods =
        node.pods.iter().map(|pod| format!("{} ({}{})", pod.key, pod.labels["app"], pod.labels["version"]));
    format!("{} [{labels}, {} taints] {}", node.name, node.taints.len(), pods.collect::<Vec<_>>().join(", "))
}
