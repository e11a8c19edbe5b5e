//! Launch templates and instances, through the managers of the generated kinds.

use jiff::Timestamp;
use keelson_api::karpenter::names::tag;
use keelson_ec2::launch_template::LaunchTemplateSpec;
use keelson_planner::CapacityType;
use keelson_runtime::aws::{AwsError, Cause, Operation};
use keelson_runtime::convert::FromSdk;
use keelson_runtime::manager::{Phase, Resource};
use keelson_runtime::path;
use serde_json::json;

use super::Cloud;
use crate::identity;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub id: String,
    pub instance_type: String,
    pub zone: String,
    pub subnet: Option<String>,
    /// Never `Reserved`: to EC2, an instance in a reservation is on demand.
    pub capacity_type: CapacityType,
    /// The capacity reservation that it runs in, whether it was aimed at it or not.
    pub reservation: Option<String>,
    pub image_id: Option<String>,
    /// Those whose autoscaler it has the tags of.
    pub clusters: Vec<String>,
    pub launch_id: Option<String>,
    pub launched: Option<Timestamp>,
    pub phase: Phase,
    /// What EC2 says of why it stopped or ended.
    pub end_reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    pub id: String,
    pub name: String,
    pub class: String,
}

/// The states of an instance that is not ending.
pub(super) const ALIVE: [&str; 4] = ["pending", "running", "stopping", "stopped"];

impl Instance {
    pub fn is_ending(&self) -> bool {
        self.phase.is_ending()
    }
}

impl Cloud {
    pub async fn instance(&self, id: &str) -> Result<Option<Instance>, AwsError> {
        let found = match self.instances.get(id).await {
            Err(error) if error.cause == Cause::Unavailable => {
                self.instance_alone(id).await.map_err(|_| error)
            }
            found => found,
        };
        Ok(found?.as_ref().map(instance))
    }

    /// While a zone is disrupted, EC2 answers only calls that list the IDs of instances elsewhere.
    async fn instance_alone(&self, id: &str) -> Result<Option<Resource>, AwsError> {
        let request = self.ec2.describe_instances().instance_ids(id);
        let reply = self.call(Operation::read("ec2", "DescribeInstances"), || request.clone().send()).await?;
        let listed = reply.reservations.into_iter().flatten().flat_map(|it| it.instances).flatten().next();
        let data = listed.map(|listed| json!(keelson_ec2::types::Instance::from_sdk(listed)));
        Ok(data.and_then(|data| Resource::new(self.instances.kind(), data)))
    }

    pub async fn instances_of_launch(&self, launch_id: &str) -> Result<Vec<Instance>, AwsError> {
        Ok(self.instances.tagged(tag::LAUNCH_ID, launch_id).await?.iter().map(instance).collect())
    }

    /// The instances that an autoscaler launched for the cluster, and that are not ending.
    pub async fn instances_of_cluster(&self, cluster: &str) -> Result<Vec<Instance>, AwsError> {
        self.instances_alive(cluster, (&cluster_filter(cluster), "owned")).await
    }

    pub async fn instances_of_pool(&self, cluster: &str, pool: &str) -> Result<Vec<Instance>, AwsError> {
        self.instances_alive(cluster, (&format!("tag:{}", tag::NODE_POOL), pool)).await
    }

    async fn instances_alive(
        &self,
        cluster: &str,
        (filter, value): (&str, &str),
    ) -> Result<Vec<Instance>, AwsError> {
        let found = self.instances.list(&[(filter, &[value]), ("instance-state-name", &ALIVE)]).await?;
        Ok(found.iter().filter(|found| class_in(cluster, found).is_some()).map(instance).collect())
    }

    /// Returns false if EC2 knows no such instance.
    pub async fn terminate(&self, id: &str) -> Result<bool, AwsError> {
        self.instances.delete(id).await
    }

    /// Returns the ID of the template with the spec's name, which may exist already.
    pub async fn create_template(&self, spec: &LaunchTemplateSpec) -> Result<String, AwsError> {
        // The name says what a template holds, so EC2's refusal of a second one is what prevents twins.
        let token = uuid::Uuid::new_v4().to_string();
        match self.templates.create(spec, &token).await {
            Err(error) if error.code == "InvalidLaunchTemplateName.AlreadyExistsException" => {
                let name = spec.name.as_deref().unwrap_or_default();
                let found = self.templates.list(&[("launch-template-name", &[name])]).await?;
                let found = found.into_iter().find(|found| found.text("launchTemplateName") == Some(name));
                found.map(|found| found.id).ok_or(error)
            }
            outcome => outcome,
        }
    }

    /// The templates that an autoscaler made for the cluster.
    pub async fn templates_of_cluster(&self, cluster: &str) -> Result<Vec<Template>, AwsError> {
        let found = self.templates.list(&[(&cluster_filter(cluster), &["owned"])]).await?;
        let template = |found: &Resource| {
            let (name, class) = (found.text("launchTemplateName")?, class_in(cluster, found)?);
            Some(Template { id: found.id.clone(), name: name.to_owned(), class: class.to_owned() })
        };
        Ok(found.iter().filter_map(template).collect())
    }

    pub async fn delete_template(&self, id: &str) -> Result<(), AwsError> {
        self.templates.delete(id).await.map(drop)
    }
}

fn cluster_filter(cluster: &str) -> String {
    format!("tag:{}", identity::cluster_tag(cluster).0)
}

/// The class of a resource that has all the tags of this cluster's autoscaler. Node groups have only some.
fn class_in<'a>(cluster: &str, resource: &'a Resource) -> Option<&'a str> {
    let is_ours = resource.tag(tag::CLUSTER_NAME) == Some(cluster) && resource.tag(tag::NODE_POOL).is_some();
    resource.tag(tag::NODE_CLASS).filter(|_| is_ours)
}

fn clusters(resource: &Resource) -> Vec<String> {
    let tags = path::all(&resource.data, "tags[]").into_iter().filter(|it| it["value"] == "owned");
    let names = tags.filter_map(|it| it["key"].as_str()?.strip_prefix(tag::CLUSTER_PREFIX));
    names.filter(|_| resource.tag(tag::NODE_POOL).is_some()).map(str::to_owned).collect()
}

fn instance(resource: &Resource) -> Instance {
    let text = |at| resource.text(at).map(str::to_owned);
    let is_spot = resource.text("instanceLifecycle") == Some("spot");
    Instance {
        id: resource.id.clone(),
        instance_type: text("instanceType").unwrap_or_default(),
        zone: text("placement.availabilityZone").unwrap_or_default(),
        subnet: text("subnetID"),
        capacity_type: if is_spot { CapacityType::Spot } else { CapacityType::OnDemand },
        reservation: text("capacityReservationID"),
        image_id: text("imageID"),
        clusters: clusters(resource),
        launch_id: resource.tag(tag::LAUNCH_ID).map(str::to_owned),
        launched: resource.text("launchTime").and_then(|time| time.parse().ok()),
        phase: resource.phase.clone(),
        end_reason: text("stateReason.message").filter(|reason| !reason.is_empty()),
    }
}
