//! The emulated account: moto, and what the gateway remembers because moto does not.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::catalogue::{Catalogue, InstanceType};
use super::gaps::capacity::Shortage;
use super::gaps::network::Network;
use super::gaps::notices::{self, Notices};
use super::gaps::rules::Rule;
use super::gaps::{self, fixtures, images, instance_types};
use super::kinds::{INSTANCE, KINDS};
use super::parameters::Parameters;
use super::upstream::Upstream;
use super::wire::{AwsError, AwsResult, Protocol, Reply, Request};
use super::xml::Element;
use crate::control_plane::Cluster;
use crate::{REGION, lock};

pub(crate) struct Account {
    pub moto: Upstream,
    pub catalogue: &'static Catalogue,
    pub cluster: Cluster,
    pub shortages: Mutex<Vec<Shortage>>,
    pub notices: Mutex<Notices>,
    pub pod_identities: Mutex<Vec<serde_json::Value>>,
    pub machines: watch::Sender<Machines>,
    /// Also makes each call atomic: a mended call is several calls to moto, which has no locks.
    pub memory: tokio::sync::Mutex<Memory>,
}

#[derive(Default)]
pub(crate) struct Memory {
    /// By action and client token: the parameters and the reply.
    pub tokens: HashMap<(String, String), (Parameters, Element)>,
    /// By resource ID: values to write into its description, by path.
    pub overlays: HashMap<String, BTreeMap<&'static str, String>>,
    /// By group ID.
    pub rules: HashMap<String, Vec<Rule>>,
    /// By template ID and version number: the data as it was sent.
    pub template_data: HashMap<(String, String), Parameters>,
    /// By template name: its ID.
    pub template_ids: HashMap<String, String>,
    pub network: Network,
}

/// The instances that are not terminated, by ID. Kubelets follow this, and so never poll moto.
pub(crate) type Machines = BTreeMap<String, Machine>;

#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub running: bool,
    pub instance_type: &'static InstanceType,
    pub zone: String,
    pub zone_id: String,
    pub private_ip: String,
    pub private_dns_name: String,
    pub family: images::Family,
    /// The size of the volume that the kubelet keeps its data on.
    pub data_volume_gib: u64,
    pub user_data: Arc<[u8]>,
}

/// An EC2 call's exclusive hold on the account.
pub(crate) struct Ec2<'a> {
    pub account: &'a Account,
    pub moto: &'a Upstream,
    pub memory: &'a mut Memory,
}

impl Account {
    pub fn new(moto: Upstream, catalogue: &'static Catalogue, cluster: Cluster) -> Self {
        let (shortages, notices, pod_identities, machines, memory) = Default::default();
        Self { moto, catalogue, cluster, shortages, notices, pod_identities, machines, memory }
    }

    pub async fn answer(&self, request: &Request) -> AwsResult<Reply> {
        let Request { service, action, parameters, region, .. } = request;
        let moto = self.moto.as_caller_of(request);
        // The catalogue and the zones are one region's. These calls need neither.
        let any_region = ["Vpc", "Tags", "SecurityGroup"].iter().any(|noun| action.contains(noun));
        if region != REGION && !any_region && matches!(service.as_str(), "ec2" | "eks" | "ssm") {
            return Err(AwsError::unsupported(&format!("the region {region}, only {REGION}")));
        }
        let body = match (service.as_str(), action.as_str()) {
            ("ec2", _) if parameters.get("DryRun") == Some("true") => {
                return Err(AwsError::new("DryRunOperation", "DryRun is set").with_status(412));
            }
            ("ec2", "DescribeInstanceTypes") => instance_types::describe(self, parameters).await?,
            ("ec2", "DescribeInstanceTypeOfferings") => {
                instance_types::offerings(self.catalogue, parameters)?
            }
            ("ec2", "DescribeSpotPriceHistory") => instance_types::spot_prices(self.catalogue, parameters)?,
            ("ec2", "DescribeInstanceStatus") => {
                notices::instance_statuses(&lock(&self.notices), parameters)?.to_string()
            }
            ("sqs", _) => notices::sqs(&self.notices, action, parameters).await?.to_string(),
            ("arc-zonal-shift", "GetManagedResource") => {
                notices::managed_resource(&lock(&self.notices), parameters).to_string()
            }
            ("ec2", _) if request.protocol == Protocol::Ec2 => {
                self.ec2(&moto, action, parameters.clone()).await?.to_string()
            }
            ("ssm", "GetParameter") if parameters.text("Name").starts_with(images::PARAMETER_ROOT) => {
                images::get_parameter(parameters.text("Name"))?.to_string()
            }
            ("eks", "DescribeCluster") => fixtures::describe_cluster(&self.cluster, parameters)?.to_string(),
            ("eks", "ListClusters") => fixtures::list_clusters(&self.cluster).to_string(),
            ("eks", "ListPodIdentityAssociations") => {
                gaps::pod_identity::list(&lock(&self.pod_identities), parameters).to_string()
            }
            ("eks", "DescribePodIdentityAssociation") => {
                gaps::pod_identity::describe(&lock(&self.pod_identities), parameters)?.to_string()
            }
            ("iam", _) => return gaps::iam::answer(&moto, &mut *self.memory.lock().await, request).await,
            ("ecr", _) => {
                let _turn = self.memory.lock().await;
                return gaps::ecr::answer(&moto, request).await;
            }
            ("pricing", _) => return Err(fixtures::no_pricing()),
            _ => {
                let _turn = self.memory.lock().await;
                return moto.forward(request).await;
            }
        };
        Ok(Reply::ok(request.protocol, body))
    }

    /// Everything that could be left behind.
    pub async fn inventory(&self) -> AwsResult<BTreeSet<String>> {
        let mut found: BTreeSet<String> = self.machines.borrow().keys().cloned().collect();
        for kind in KINDS.into_iter().filter(|kind| kind.id != INSTANCE.id) {
            let reply = self.ec2(&self.moto, kind.describe, Parameters::default()).await?;
            // A VPC's default group, default ACL and main route table come and go with it.
            let is_default = |item: &Element| {
                item.text("groupName") == "default"
                    || item.text("default") == "true"
                    || item.texts("associationSet/item/main").contains(&"true")
            };
            let items =
                kind.items(&reply).into_iter().filter(|item| !is_default(item) && !kind.is_gone(item));
            found.extend(items.map(|item| item.text(kind.id).to_owned()));
        }
        let _turn = self.memory.lock().await;
        found.extend(gaps::iam::inventory(&self.moto).await?);
        found.extend(gaps::ecr::inventory(&self.moto).await?);
        Ok(found)
    }

    async fn ec2(&self, moto: &Upstream, action: &str, parameters: Parameters) -> AwsResult<Element> {
        let memory = &mut *self.memory.lock().await;
        gaps::answer(&mut Ec2 { account: self, moto, memory }, action, parameters).await
    }
}

impl Ec2<'_> {
    /// An instance that is not terminated.
    pub fn machine(&self, id: &str) -> AwsResult<Machine> {
        let machine = self.account.machines.borrow().get(id).cloned();
        machine.ok_or_else(|| match self.memory.overlays.contains_key(id) {
            true => AwsError::new("IncorrectInstanceState", format!("The instance '{id}' is terminated")),
            false => INSTANCE.missing(id),
        })
    }

    /// Makes the resource's description hold `value` at `path` from now on.
    pub fn overlay(&mut self, id: &str, path: &'static str, value: &str) {
        self.memory.overlays.entry(id.to_owned()).or_default().insert(path, value.to_owned());
    }

    pub fn apply_overlays(&self, item: &mut Element, id_path: &str) {
        for (path, value) in self.memory.overlays.get(item.text(id_path)).into_iter().flatten() {
            item.set(path, value);
        }
    }
}
