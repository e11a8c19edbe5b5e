//! What running instances are attached to, and changes of their tags.

use aws_sdk_ec2::types::{self as ec2, Filter, Tag};
use keelson_runtime::aws::{AwsError, Operation};

use super::Cloud;
use super::fleet::sdk_tags;
use crate::node_class::Tags;

/// EC2 takes 200 filter values in a call, and advises small batches for tags.
const IDS_A_CALL: usize = 150;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attachments {
    pub instance: String,
    pub subnet: String,
    /// Those of its primary interface.
    pub security_groups: Vec<String>,
    pub reservation: Option<String>,
    /// The IDs of its volumes and interfaces, whoever made them.
    pub parts: Vec<String>,
}

impl Cloud {
    /// Leaves out instances that are ending, or that EC2 does not list.
    pub async fn attachments(&self, instances: &[String]) -> Result<Vec<Attachments>, AwsError> {
        let states = ["pending", "running", "stopping", "stopped"].map(str::to_owned);
        let mut found = Vec::new();
        for ids in instances.chunks(IDS_A_CALL) {
            let filters = vec![one_of("instance-id", ids), one_of("instance-state-name", &states)];
            let request = self.ec2.describe_instances().set_filters(Some(filters)).max_results(1000);
            let send = |token| request.clone().set_next_token(token).send();
            let listed = self.pages(Operation::read("ec2", "DescribeInstances"), send, |reply| {
                let instances = reply.reservations().iter().flat_map(ec2::Reservation::instances);
                (instances.filter_map(attachments).collect(), reply.next_token)
            });
            found.extend(listed.await?);
        }
        Ok(found)
    }

    /// Those of the resources that have a tag with this key.
    pub async fn having_tag(&self, resources: &[String], key: &str) -> Result<Vec<String>, AwsError> {
        let mut found = Vec::new();
        for ids in resources.chunks(IDS_A_CALL) {
            let filters = vec![one_of("resource-id", ids), one_of("key", &[key.to_owned()])];
            let request = self.ec2.describe_tags().set_filters(Some(filters)).max_results(1000);
            let send = |token| request.clone().set_next_token(token).send();
            let listed = self.pages(Operation::read("ec2", "DescribeTags"), send, |reply| {
                (reply.tags().iter().filter_map(|tag| tag.resource_id.clone()).collect(), reply.next_token)
            });
            found.extend(listed.await?);
        }
        Ok(found)
    }

    pub async fn tag(&self, resources: &[String], tags: &Tags) -> Result<(), AwsError> {
        for ids in resources.chunks(IDS_A_CALL).filter(|_| !tags.is_empty()) {
            let request =
                self.ec2.create_tags().set_resources(Some(ids.into())).set_tags(Some(sdk_tags(tags)));
            self.call(Operation::idempotent("ec2", "CreateTags"), || request.clone().send()).await?;
        }
        Ok(())
    }

    pub async fn untag(&self, resources: &[String], keys: &[String]) -> Result<(), AwsError> {
        let tags: Vec<_> = keys.iter().map(|key| Tag::builder().key(key).build()).collect();
        // A call that names no tag would remove them all.
        for ids in resources.chunks(IDS_A_CALL).filter(|_| !tags.is_empty()) {
            let request = self.ec2.delete_tags().set_resources(Some(ids.into())).set_tags(Some(tags.clone()));
            self.call(Operation::idempotent("ec2", "DeleteTags"), || request.clone().send()).await?;
        }
        Ok(())
    }
}

fn one_of(name: &str, values: &[String]) -> Filter {
    Filter::builder().name(name).set_values(Some(values.into())).build()
}

fn attachments(instance: &ec2::Instance) -> Option<Attachments> {
    let volumes = instance.block_device_mappings().iter().filter_map(|it| it.ebs()?.volume_id.clone());
    let interfaces = instance.network_interfaces().iter().filter_map(|it| it.network_interface_id.clone());
    Some(Attachments {
        instance: instance.instance_id.clone()?,
        subnet: instance.subnet_id.clone().unwrap_or_default(),
        security_groups: instance.security_groups().iter().filter_map(|it| it.group_id.clone()).collect(),
        reservation: instance.capacity_reservation_id.clone(),
        parts: volumes.chain(interfaces).collect(),
    })
}
