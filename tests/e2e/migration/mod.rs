//! Taking over from ACK and Karpenter, standing down for them, and handing back.

mod guide;
mod in_flight;
mod peers;
mod rivals;
mod upgrade;

use std::collections::BTreeSet;
use std::time::Duration;

use keelson_sandbox::{Options, wait_for};
use serde_json::{Value, json};

use crate::autoscaler::fleet::*;
use crate::autoscaler::manifests::*;
use crate::autoscaler::moves::*;
use crate::harness::{CRDS, Controller, KEELSON};

const GUIDE: &str = include_str!("../../../docs/migrating.md");
const NETWORK: &str = include_str!("../../../examples/network.yaml");
const POOL: &str = include_str!("../../../examples/pool.yaml");
const VPCS: Kind = ("ec2.services.k8s.aws", "v1alpha1", "vpcs");
const INSTANCES: Kind = ("ec2.services.k8s.aws", "v1alpha1", "instances");
const TEMPLATES: Kind = ("ec2.services.k8s.aws", "v1alpha1", "launchtemplates");

/// A Deployment as the rival's chart makes it. Its pods run no process.
fn rival(namespace: &str, name: &str, image: &str) -> Value {
    let container = json!({"name": "controller", "image": format!("mirror.test/{image}")});
    let pod = json!({
        "containers": [container], "terminationGracePeriodSeconds": 2, "tolerations": [{"operator": "Exists"}],
        "nodeName": keelson_sandbox::SYSTEM_NODE,
    });
    merged(deployment(name, 1, pod), json!({"metadata": {"namespace": namespace}}))
}

fn ack(namespace: &str) -> Value {
    rival(namespace, "ack-ec2-controller-ec2-chart", "aws-controllers-k8s/ec2-controller:1.25.1")
}

fn karpenter() -> Value {
    rival("kube-system", "karpenter", "karpenter/controller:1.14.0")
}

fn vpc(name: &str, block: &str) -> Value {
    json!({"apiVersion": "ec2.services.k8s.aws/v1alpha1", "kind": "VPC", "metadata": {"name": name}, "spec": {"cidrBlocks": [block]}})
}

/// Six pods of `app` need an m5.4xlarge if they are to share a node, and else an m5.2xlarge and an m5.large.
fn splittable(app: &str, disruption: Value) -> [Value; 2] {
    [
        pool_of(app, &["m5.large", "m5.2xlarge", "m5.4xlarge"], disruption),
        crate::autoscaler::moves::app(app, 6, "1500m", "1Gi"),
    ]
}

impl Fleet {
    /// Waits until one of the chart's present pods has logged `line`.
    async fn until_logged(&self, line: &str) {
        let logs = async || {
            let mut pods = self.list(PODS, "app.kubernetes.io/name=keelson").await;
            pods.retain(|pod| !is_deleting(pod));
            pods.iter().map(|pod| self.pod_log("keelson", &name(pod))).collect::<String>()
        };
        wait_for(line, logs, |logs| logs.contains(line)).await.unwrap();
    }

    /// What a migration must leave as it is: each claim with its instance and whether it has drifted, and each pod.
    async fn nodes_and_pods(&self) -> BTreeSet<String> {
        let claims = self.list(CLAIMS, "").await.into_iter().map(|claim| {
            let (status, drifted) = (&claim["status"], condition(&claim, "Drifted"));
            format!(
                "{} {} {} {}",
                name(&claim),
                status["providerID"],
                is_deleting(&claim),
                drifted["message"]
            )
        });
        let pods = self.list(PODS, "app,app notin (karpenter,ack-ec2-controller-ec2-chart)").await;
        claims.chain(pods.iter().map(|pod| format!("{} {}", name(pod), pod["spec"]["nodeName"]))).collect()
    }

    /// With no trace of keelson on the claims, their nodes and instances, or on the pools and classes.
    async fn leave_as_karpenter_does(&self) {
        crate::preview::shadow_nodes::as_if_karpenters(self).await;
        self.run("annotate nodeclaims --all keelson.dev/launch-time-").await;
        self.run("annotate nodepools --all --overwrite karpenter.sh/nodepool-hash=1 karpenter.sh/nodepool-hash-version=v3").await;
        for pool in self.list(POOLS, "").await {
            self.run(&format!(
                r#"patch nodepool {} --type=merge -p={{"metadata":{{"finalizers":null}}}}"#,
                name(&pool)
            ))
            .await;
        }
        for id in self.resources("i-").await {
            let tag = [("ResourceId.1", id.as_str()), ("Tag.1.Key", "keelson.dev/launch-id")];
            self.gateway().ec2("DeleteTags", &tag).await.unwrap();
        }
    }

    async fn tag_keys(&self) -> BTreeSet<String> {
        let reply = self.gateway().ec2("DescribeTags", &[]).await.unwrap();
        reply.texts("tagSet/item/key").into_iter().map(str::to_owned).collect()
    }
}
