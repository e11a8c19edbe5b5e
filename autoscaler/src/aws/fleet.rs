//! CreateFleet.

use aws_sdk_ec2::operation::create_fleet::CreateFleetOutput;
use aws_sdk_ec2::types::{
    DefaultTargetCapacityType, FleetLaunchTemplateConfigRequest, FleetLaunchTemplateOverridesRequest,
    FleetLaunchTemplateSpecificationRequest, FleetOnDemandAllocationStrategy, FleetType,
    LaunchTemplateAndOverridesResponse, OnDemandOptionsRequest, ReservedCapacityOptionsRequest, ResourceType,
    SpotAllocationStrategy, SpotOptionsRequest, Tag, TagSpecification, TargetCapacitySpecificationRequest,
};
use keelson_planner::CapacityType;
use keelson_runtime::aws::{AwsError, Operation};

use super::Cloud;
use crate::node_class::Tags;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetRequest {
    pub client_token: String,
    pub count: usize,
    pub capacity_type: CapacityType,
    /// The market type of its reservation, if that has one of its own.
    pub market: Option<&'static str>,
    /// The name of each launch template, and what may be launched from it.
    pub templates: Vec<(String, Vec<Override>)>,
    /// The order in which EC2 is to try them. Empty leaves the choice to EC2's own prices and capacity.
    pub ranking: Vec<Override>,
    pub tags: Tags,
    pub context: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Override {
    pub instance_type: String,
    pub subnet_id: String,
}

/// EC2 answers with success even when it launched nothing, and may list errors beside instances.
#[derive(Clone, Debug, Default)]
pub struct FleetReply {
    /// Each instance's ID, and as much as EC2 says of what it is.
    pub launched: Vec<(String, Override)>,
    pub errors: Vec<FleetError>,
}

#[derive(Clone, Debug, Default)]
pub struct FleetError {
    pub code: String,
    pub message: String,
    /// What EC2 does not name is empty.
    pub about: Override,
}

impl Cloud {
    pub async fn create_fleet(&self, fleet: &FleetRequest) -> Result<FleetReply, AwsError> {
        let is_spot = fleet.capacity_type == CapacityType::Spot;
        let target = match fleet.market {
            Some("capacity-block") => DefaultTargetCapacityType::CapacityBlock,
            Some(_) => DefaultTargetCapacityType::ReservedCapacity,
            None if is_spot => DefaultTargetCapacityType::Spot,
            None => DefaultTargetCapacityType::OnDemand,
        };
        let capacity = TargetCapacitySpecificationRequest::builder()
            .total_target_capacity(fleet.count.try_into().unwrap_or(i32::MAX))
            .default_target_capacity_type(target.clone());
        let tags = sdk_tags(&fleet.tags);
        let tagged = [ResourceType::Instance, ResourceType::Volume, ResourceType::Fleet].map(|resource| {
            TagSpecification::builder().resource_type(resource).set_tags(Some(tags.clone())).build()
        });
        let request = (self.ec2.create_fleet().r#type(FleetType::Instant))
            .client_token(&fleet.client_token)
            .target_capacity_specification(capacity.build())
            .set_launch_template_configs(Some(
                fleet.templates.iter().map(|each| template_config(each, &fleet.ranking)).collect(),
            ))
            .set_tag_specifications(Some(tagged.into()))
            .set_context(fleet.context.clone());
        let (spot, on_demand) = match fleet.ranking.is_empty() {
            true => {
                (SpotAllocationStrategy::PriceCapacityOptimized, FleetOnDemandAllocationStrategy::LowestPrice)
            }
            false => (
                SpotAllocationStrategy::CapacityOptimizedPrioritized,
                FleetOnDemandAllocationStrategy::Prioritized,
            ),
        };
        let request = match fleet.market {
            Some(market) if target == DefaultTargetCapacityType::ReservedCapacity => request
                .reserved_capacity_options(
                    ReservedCapacityOptionsRequest::builder().reservation_types(market.into()).build(),
                ),
            Some(_) => request,
            None if is_spot => {
                request.spot_options(SpotOptionsRequest::builder().allocation_strategy(spot).build())
            }
            None => request
                .on_demand_options(OnDemandOptionsRequest::builder().allocation_strategy(on_demand).build()),
        };
        self.call(Operation::idempotent("ec2", "CreateFleet"), || request.clone().send())
            .await
            .map(|r| reply(&r))
    }
}

pub(super) fn sdk_tags(tags: &Tags) -> Vec<Tag> {
    tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect()
}

fn template_config(
    (name, overrides): &(String, Vec<Override>),
    ranking: &[Override],
) -> FleetLaunchTemplateConfigRequest {
    let template =
        FleetLaunchTemplateSpecificationRequest::builder().launch_template_name(name).version("$Latest");
    let overrides = overrides.iter().map(|each| {
        let priority = ranking.iter().position(|ranked| ranked == each).map(|rank| rank as f64);
        let builder = FleetLaunchTemplateOverridesRequest::builder().set_priority(priority);
        builder.instance_type(each.instance_type.as_str().into()).subnet_id(&each.subnet_id).build()
    });
    FleetLaunchTemplateConfigRequest::builder()
        .launch_template_specification(template.build())
        .set_overrides(Some(overrides.collect()))
        .build()
}

fn reply(output: &CreateFleetOutput) -> FleetReply {
    let launched = output.instances().iter().flat_map(|instance| {
        let mut chosen = named_override(instance.launch_template_and_overrides());
        if let Some(instance_type) = instance.instance_type() {
            instance_type.as_str().clone_into(&mut chosen.instance_type);
        }
        instance.instance_ids().iter().map(move |id| (id.clone(), chosen.clone()))
    });
    let errors = output.errors().iter().map(|error| FleetError {
        code: error.error_code().unwrap_or_default().to_owned(),
        message: error.error_message().unwrap_or_default().to_owned(),
        about: named_override(error.launch_template_and_overrides()),
    });
    FleetReply { launched: launched.collect(), errors: errors.collect() }
}

fn named_override(named: Option<&LaunchTemplateAndOverridesResponse>) -> Override {
    named.and_then(|named| named.overrides()).map_or_else(Override::default, |named| Override {
        instance_type: named.instance_type().map_or("", |name| name.as_str()).to_owned(),
        subnet_id: named.subnet_id().unwrap_or_default().to_owned(),
    })
}
