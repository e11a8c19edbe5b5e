//! The pool, and the pods that come and go in it.

use serde_json::{Value, json};

pub const BUDGET: usize = 2;
/// The apps at their largest need more.
pub const CPU_LIMIT: u32 = 24;
/// Its pods have `karpenter.sh/do-not-disrupt`.
pub const PROTECTED_APP: &str = "protected";

pub struct App {
    pub name: &'static str,
    cpu: &'static str,
    pub most: u32,
    /// What it has when the faults stop, which fits the limit.
    pub last: u32,
}

pub const APPS: [App; 4] = [
    App { name: "web", cpu: "700m", most: 10, last: 3 },
    App { name: "batch", cpu: "1500m", most: 10, last: 2 },
    App { name: "large", cpu: "3", most: 3, last: 1 },
    // None is left, since they would hold up the drains that were begun by hand.
    App { name: PROTECTED_APP, cpu: "300m", most: 2, last: 0 },
];

impl App {
    pub fn deployment(&self) -> Value {
        let labels = json!({"app": self.name});
        let annotations =
            (self.name == PROTECTED_APP).then(|| json!({"karpenter.sh/do-not-disrupt": "true"}));
        let container =
            json!({"name": "main", "image": "pause", "resources": {"requests": {"cpu": self.cpu}}});
        let template = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": {"containers": [container]}});
        json!({"metadata": {"name": self.name}, "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}})
    }
}

pub fn disruption_budget() -> Value {
    json!({"metadata": {"name": "web"}, "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}})
}

pub fn pool() -> Value {
    let one_of = |key, values: &[&str]| json!({"key": key, "operator": "In", "values": values});
    let node = json!({
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "requirements": [
            one_of("node.kubernetes.io/instance-type", &["c5.large", "c5.xlarge", "c5.2xlarge", "m5.large"]),
            one_of("karpenter.sh/capacity-type", &["on-demand"]),
        ],
    });
    let disruption = json!({"consolidateAfter": "0s", "budgets": [{"nodes": BUDGET.to_string()}]});
    let spec = json!({"template": {"spec": node}, "disruption": disruption, "limits": {"cpu": CPU_LIMIT}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}, "spec": spec})
}
