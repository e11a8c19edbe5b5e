//! A sandbox with nodes, and ways to look at it as a user would.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use keelson_sandbox::fixtures::{NodeNetwork, discoverable_subnet};
use keelson_sandbox::{Options, Process, wait_for};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use serde_json::{Value, json};

pub use crate::harness::condition;
use crate::harness::{ANY_PORTS, CRDS, Cluster, KEELSON};

pub type Kind = (&'static str, &'static str, &'static str);

pub const CLASSES: Kind = ("karpenter.k8s.aws", "v1", "ec2nodeclasses");
pub const POOLS: Kind = ("karpenter.sh", "v1", "nodepools");
pub const CLAIMS: Kind = ("karpenter.sh", "v1", "nodeclaims");
pub const OVERLAYS: Kind = ("karpenter.sh", "v1alpha1", "nodeoverlays");
pub const BUFFERS: Kind = ("autoscaling.x-k8s.io", "v1beta1", "capacitybuffers");
pub const NODES: Kind = ("", "v1", "nodes");
pub const PODS: Kind = ("", "v1", "pods");
const EVENTS: Kind = ("events.k8s.io", "v1", "events");

/// The path is the kubeconfig of a controller that has the chart's RBAC.
pub struct Fleet(Cluster, PathBuf);

impl Deref for Fleet {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl Fleet {
    pub async fn start(options: Options) -> Self {
        let cluster = Cluster::start(options).await;
        let kubeconfig = crate::identity::kubeconfig(&cluster, &[]).await;
        Self(cluster, kubeconfig)
    }

    /// Karpenter's CRDs and no others, and from now on only the autoscaler's IAM policy.
    pub async fn install_karpenter_crds(&self) {
        crate::iam::enforce_autoscaler(self, "");
        self.install(&[CLASSES, POOLS, CLAIMS]).await;
    }

    pub async fn install(&self, kinds: &[Kind]) {
        let files = kinds.iter().map(|(group, _, plural)| format!("{CRDS}/{plural}.{group}.yaml"));
        self.install_crds(files).await.unwrap();
    }

    /// Makes a network outside the cluster, with the discovery tag. Returns its IDs, sorted.
    pub async fn discoverable_network(&self) -> Vec<String> {
        let network = NodeNetwork::create(self.gateway()).await.unwrap();
        let subnet =
            discoverable_subnet(self.gateway(), &network.vpc, "us-east-1a", "10.0.0.0/20").await.unwrap();
        vec![network.group, subnet, network.vpc]
    }

    /// The same with subnets in two more zones.
    pub async fn discoverable_zones(&self) {
        let vpc = self.discoverable_network().await.remove(2);
        for place in [("us-east-1b", "10.0.16.0/20"), ("us-east-1c", "10.0.32.0/20")] {
            self.discoverable_subnet(&vpc, place).await;
        }
    }

    pub async fn discoverable_subnet(&self, vpc: &str, (zone, block): (&str, &str)) -> String {
        discoverable_subnet(self.gateway(), vpc, zone, block).await.unwrap()
    }

    /// It has no user data, and so never becomes a node.
    pub async fn run_instance(&self, tags: &[(&str, &str)]) -> String {
        let names = (1..=tags.len())
            .map(|n| ["Key", "Value"].map(|part| format!("TagSpecification.1.Tag.{n}.{part}")));
        let names: Vec<_> = names.collect();
        let mut parameters = vec![
            ("ImageId", keelson_sandbox::IMAGE_ID),
            ("InstanceType", "m5.large"),
            ("MinCount", "1"),
            ("MaxCount", "1"),
            ("TagSpecification.1.ResourceType", "instance"),
        ];
        parameters.extend(
            names.iter().zip(tags).flat_map(|([key, value], tag)| [(&**key, tag.0), (&**value, tag.1)]),
        );
        let reply = self.gateway().ec2("RunInstances", &parameters).await.unwrap();
        reply.text("instancesSet/item/instanceId").to_owned()
    }

    /// One that an autoscaler of this cluster has launched and forgotten.
    pub async fn leaked_instance(&self) -> String {
        let tags = [
            ("kubernetes.io/cluster/sandbox", "owned"),
            ("eks:eks-cluster-name", "sandbox"),
            ("karpenter.sh/nodepool", "gone"),
            ("karpenter.k8s.aws/ec2nodeclass", "general"),
        ];
        self.run_instance(&tags).await
    }

    pub fn controller(&self) -> Process {
        self.controller_with(&[])
    }

    pub fn controller_with(&self, more_flags: &[&str]) -> Process {
        self.controller_through(&self.1, more_flags)
    }

    pub fn controller_through(&self, kubeconfig: &Path, more_flags: &[&str]) -> Process {
        self.command(KEELSON)
            .env("KUBECONFIG", kubeconfig)
            .args(["run", "--cluster-name=sandbox", "--disable-leader-election"])
            .args(ANY_PORTS)
            .args(more_flags)
            .spawn()
            .unwrap()
    }

    pub async fn put(&self, objects: impl IntoIterator<Item = Value>) {
        let items: Vec<_> = objects.into_iter().collect();
        self.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).await.unwrap();
    }

    pub async fn list(&self, kind: Kind, labels: &str) -> Vec<Value> {
        self.list_with(kind, ListParams::default().labels(labels)).await
    }

    pub fn api(&self, (group, version, plural): Kind) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, ""), plural);
        Api::all_with(self.client(), &resource)
    }

    async fn list_with(&self, kind: Kind, params: ListParams) -> Vec<Value> {
        let list = self.api(kind).list(&params).await.unwrap();
        list.into_iter().map(|object| json!(object)).collect()
    }

    /// Null if it does not exist.
    pub async fn get(&self, kind: Kind, name: &str) -> Value {
        self.list_with(kind, ListParams::default().fields(&format!("metadata.name={name}")))
            .await
            .pop()
            .unwrap_or_default()
    }

    pub async fn until_count(&self, kind: Kind, labels: &str, count: usize) -> Vec<Value> {
        let what = format!("{count} {} with {labels:?}", kind.2);
        wait_for(&what, async || self.list(kind, labels).await, |found| found.len() == count).await.unwrap()
    }

    /// Waits until a condition has this status and a message that holds `text`, and returns it.
    pub async fn until_condition(
        &self,
        kind: Kind,
        name: &str,
        (type_, status): (&str, &str),
        text: &str,
    ) -> Value {
        let what = format!("{name} to have {type_}={status} with {text:?}");
        let holds =
            |found: &Value| found["status"] == status && found["message"].as_str().unwrap().contains(text);
        wait_for(&what, async || condition(&self.get(kind, name).await, type_).clone(), holds).await.unwrap()
    }

    /// Waits for an Event of keelson's about the object that holds `text`, and returns its note.
    pub async fn until_event(&self, name: &str, reason: &str, text: &str) -> String {
        let params = ListParams::default()
            .fields(&format!("regarding.name={name},reason={reason},reportingController=keelson"));
        let notes = async || -> Vec<_> {
            self.list_with(EVENTS, params.clone()).await.iter().map(|event| text_of(&event["note"])).collect()
        };
        let what = format!("a {reason} Event on {name} with {text:?}");
        let notes =
            wait_for(&what, notes, |notes| notes.iter().any(|note| note.contains(text))).await.unwrap();
        notes.into_iter().find(|note| note.contains(text)).unwrap()
    }

    /// Waits until this many of the app's pods run, and returns the Ready claims of their nodes.
    pub async fn running(&self, app: &str, pods: usize) -> Vec<Value> {
        let probe = async || {
            let mut found = self.list(PODS, &format!("app={app}")).await;
            found.retain(|pod| {
                pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
            });
            let nodes: BTreeSet<_> = found.iter().map(|pod| text_of(&pod["spec"]["nodeName"])).collect();
            let mut claims = self.list(CLAIMS, "").await;
            claims.retain(|claim| {
                nodes.contains(&text_of(&claim["status"]["nodeName"]))
                    && condition(claim, "Ready")["status"] == "True"
            });
            (found.len() == pods && claims.len() == nodes.len()).then_some(claims)
        };
        wait_for(&format!("{pods} running pods of {app}"), probe, Option::is_some).await.unwrap().unwrap()
    }

    /// Waits until every claim has its instance, and returns them.
    pub async fn until_launched(&self) -> Vec<Value> {
        let all_have = |claims: &Vec<Value>| claims.iter().all(|claim| !instance_id(claim).is_empty());
        wait_for("every claim to launch", async || self.list(CLAIMS, "").await, all_have).await.unwrap()
    }

    /// Everything in the account that was not there at the start, sorted.
    pub async fn resources(&self, prefix: &str) -> Vec<String> {
        let ids: BTreeSet<_> = self.leftovers().await.unwrap().into_iter().collect();
        ids.into_iter().filter(|id| id.starts_with(prefix)).collect()
    }

    /// How many instances each call of CreateFleet has asked for.
    pub fn launch_sizes(&self) -> Vec<usize> {
        let calls = self.gateway().calls_of("CreateFleet").into_iter().filter(|call| call.write);
        calls
            .map(|call| call.parameters["TargetCapacitySpecification.TotalTargetCapacity"].parse().unwrap())
            .collect()
    }

    /// How many instances there have ever been, terminated ones included.
    pub async fn ever_launched(&self) -> usize {
        let reply = self.gateway().ec2("DescribeInstances", &[]).await.unwrap();
        reply.texts("reservationSet/item/instancesSet/item/instanceId").len()
    }
}

pub fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn name(object: &Value) -> String {
    text_of(&object["metadata"]["name"])
}

pub fn label(object: &Value, key: &str) -> String {
    text_of(&object["metadata"]["labels"][key])
}

pub fn annotation(object: &Value, key: &str) -> String {
    text_of(&object["metadata"]["annotations"][key])
}

pub fn node_of(claim: &Value) -> String {
    text_of(&claim["status"]["nodeName"])
}

pub fn instance_id(claim: &Value) -> String {
    annotation(claim, "keelson.dev/instance-id")
}

/// In dollars an hour.
pub fn price(claim: &Value) -> f64 {
    annotation(claim, "keelson.dev/usd-per-hour").parse().unwrap()
}
