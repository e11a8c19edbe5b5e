//! CreateFleet of type instant. moto launches the first override whatever the strategy, and never fails.

use std::collections::HashMap;

use super::launch_templates::{self, Version};
use super::network::reservations;
use super::{capacity, describe, instances, launch, tags};
use crate::gateway::account::Ec2;
use crate::gateway::kinds::SUBNET;
use crate::gateway::parameters::Parameters;
use crate::gateway::wire::{AwsError, AwsResult};
use crate::gateway::xml::Element;

/// An override's members: their names in the request, in the reply and in RunInstances.
const OVERRIDES: [(&str, &str, Option<&str>); 6] = [
    ("InstanceType", "instanceType", Some("InstanceType")),
    ("SubnetId", "subnetId", Some("SubnetId")),
    ("AvailabilityZone", "availabilityZone", Some("Placement.AvailabilityZone")),
    ("ImageId", "imageId", Some("ImageId")),
    ("Priority", "priority", None),
    ("MaxPrice", "maxPrice", None),
];

/// One template with one override.
struct Pool<'a> {
    template: &'a Version,
    overrides: Parameters,
    instance_type: String,
    zone: Option<String>,
    priority: f64,
}

pub(super) async fn create(ec2: &mut Ec2<'_>, parameters: &Parameters) -> AwsResult<Vec<Element>> {
    if parameters.get("Type") != Some("instant") {
        return Err(AwsError::unsupported("fleets of any type but instant"));
    }
    let targets = targets(&parameters.member("TargetCapacitySpecification"))?;
    parameters.required("LaunchTemplateConfigs.1.LaunchTemplateSpecification.Version")?;
    if parameters.list("LaunchTemplateConfigs").len() > 50 {
        return Err(AwsError::invalid("A fleet takes 50 launch template configs at most"));
    }
    let mut configs = Vec::new();
    for config in parameters.list("LaunchTemplateConfigs") {
        let reference = config.member("LaunchTemplateSpecification");
        let template = match launch_templates::only_version(ec2, &reference) {
            Some(template) => template,
            None => launch_templates::version(ec2, &reference, reference.get("Version")).await?,
        };
        configs.push((template, config));
    }
    let subnets = describe::all(ec2, &SUBNET, Parameters::default()).await?;
    let mut pools = pools(&configs, &subnets)?;
    let fleet_id = format!("fleet-{}", uuid::Uuid::new_v4());

    let addresses = |subnet: &Element| subnet.text("availableIpAddressCount").parse().unwrap_or(u32::MAX);
    let mut free: HashMap<_, _> = SUBNET
        .items(&subnets)
        .into_iter()
        .map(|it| (it.text("subnetId").to_owned(), addresses(it)))
        .collect();
    let (mut launched, mut errors) = (Vec::new(), Vec::new());
    for (spot, mut missing) in targets.into_iter().filter(|(_, count)| *count > 0) {
        rank(ec2, &mut pools, parameters, spot)?;
        for pool in &pools {
            let (name, zone) = (&pool.instance_type, pool.zone.as_deref().unwrap_or_default());
            while missing > 0 {
                let free = free.entry(pool.overrides.text("SubnetId").to_owned()).or_insert(u32::MAX);
                // With no room, the launch says why.
                let count = capacity::room(ec2.account, name, zone, spot).min(*free).clamp(1, missing);
                let item = pool.to_xml(spot);
                match pool.launch(ec2, request(parameters, &fleet_id, spot, count), spot).await {
                    Ok(reservation) => {
                        launched.push(with_instances(item, &reservation));
                        capacity::take(ec2.account, name, zone, spot, count);
                        (missing, *free) = (missing - count, free.saturating_sub(count));
                    }
                    Err(AwsError { code, message, .. }) => {
                        errors.push(
                            item.with(Element::leaf("errorCode", code))
                                .with(Element::leaf("errorMessage", message)),
                        );
                        break;
                    }
                }
            }
        }
    }
    Ok(vec![
        Element::leaf("fleetId", fleet_id),
        Element::new("errorSet", errors),
        Element::new("fleetInstanceSet", launched),
    ])
}

/// How many on-demand and how many spot instances, each with whether it is spot.
fn targets(target: &Parameters) -> AwsResult<[(bool, u32); 2]> {
    target.required("TotalTargetCapacity")?;
    let count = |name| target.number::<u32>(name).map(Option::unwrap_or_default);
    let (on_demand, spot) = (count("OnDemandTargetCapacity")?, count("SpotTargetCapacity")?);
    let rest = count("TotalTargetCapacity")?.checked_sub(on_demand.saturating_add(spot));
    let rest = rest.ok_or_else(|| AwsError::invalid("The parts of the target capacity exceed its total"))?;
    match target.required("DefaultTargetCapacityType")? {
        "on-demand" | "capacity-block" | "reserved-capacity" => Ok([(false, on_demand + rest), (true, spot)]),
        "spot" => Ok([(false, on_demand), (true, spot + rest)]),
        other => Err(AwsError::unsupported(&format!("the capacity type {other}"))),
    }
}

fn pools<'a>(configs: &'a [(Version, Parameters)], subnets: &Element) -> AwsResult<Vec<Pool<'a>>> {
    let subnets = SUBNET.items(subnets);
    let mut pools = Vec::new();
    for (template, config) in configs {
        let mut all_overrides = config.list("Overrides");
        if all_overrides.is_empty() {
            all_overrides.push(Parameters::default());
        }
        for overrides in all_overrides {
            if let Some(name) =
                overrides.0.keys().find(|name| !OVERRIDES.iter().any(|(known, ..)| known == name))
            {
                return Err(AwsError::unsupported(&format!("{name} in a fleet's overrides")));
            }
            let subnet = subnets.iter().find(|subnet| subnet.text("subnetId") == overrides.text("SubnetId"));
            let zone =
                subnet.map(|subnet| subnet.text("availabilityZone")).or(overrides.get("AvailabilityZone"));
            pools.push(Pool {
                template,
                instance_type: overrides
                    .get("InstanceType")
                    .unwrap_or(template.data.text("InstanceType"))
                    .to_owned(),
                zone: zone.map(str::to_owned),
                priority: overrides.number("Priority")?.unwrap_or(f64::INFINITY),
                overrides,
            });
        }
    }
    Ok(pools)
}

/// Puts the best pool first. All pools that have capacity have equally much, so price decides the
/// strategies that weigh capacity.
fn rank(ec2: &Ec2<'_>, pools: &mut [Pool<'_>], parameters: &Parameters, spot: bool) -> AwsResult<()> {
    let name = if spot { "SpotOptions.AllocationStrategy" } else { "OnDemandOptions.AllocationStrategy" };
    let by_priority = match (spot, parameters.get(name).unwrap_or("lowest-price")) {
        (false, "prioritized") | (true, "capacity-optimized-prioritized") => true,
        (_, "lowest-price") | (true, "price-capacity-optimized" | "capacity-optimized" | "diversified") => {
            false
        }
        (_, other) => return Err(AwsError::invalid(format!("{name} cannot be '{other}'"))),
    };
    let priority = |pool: &Pool<'_>| if by_priority { pool.priority } else { 0.0 };
    let price = |pool: &Pool<'_>| pool.price(ec2, spot).unwrap_or(f64::INFINITY);
    pools.sort_by(|left, right| {
        priority(left).total_cmp(&priority(right)).then(price(left).total_cmp(&price(right)))
    });
    Ok(())
}

/// What RunInstances needs from the fleet itself.
fn request(fleet: &Parameters, fleet_id: &str, spot: bool, count: u32) -> Parameters {
    let mut request = Parameters::from([("ClientToken", fleet.text("ClientToken"))]);
    request.set("MinCount", count);
    request.set("MaxCount", count);
    if spot {
        request.set("InstanceMarketOptions.MarketType", "spot");
    }
    let origin =
        tags::specification("instance", vec![[("Key", "aws:ec2:fleet-id"), ("Value", fleet_id)].into()]);
    request.set_list("TagSpecification", fleet.list("TagSpecification").into_iter().chain([origin]));
    request
}

fn with_instances(mut item: Element, reservation: &Element) -> Element {
    let ids = reservation.texts("instancesSet/item/instanceId");
    item.entry("instanceIds").children = ids.iter().map(|id| Element::leaf("item", id)).collect();
    for (name, path) in [
        ("instanceType", "instanceType"),
        ("subnetId", "subnetId"),
        ("availabilityZone", "placement/availabilityZone"),
    ] {
        item.set(name, reservation.text(&format!("instancesSet/item/{path}")));
    }
    item
}

impl Pool<'_> {
    fn price(&self, ec2: &Ec2<'_>, spot: bool) -> Option<f64> {
        let instance_type = ec2.account.catalogue.types.get(&self.instance_type)?;
        if spot {
            instance_type.spot_price(self.zone.as_deref().unwrap_or_default())
        } else {
            instance_type.on_demand_price
        }
    }

    async fn launch(&self, ec2: &mut Ec2<'_>, mut request: Parameters, spot: bool) -> AwsResult<Element> {
        // The launch checks capacity too, but only after several calls to moto.
        if let (Some(zone), None) = (&self.zone, self.template.data.get(reservations::TARGET)) {
            capacity::check(ec2.account, instances::instance_type(ec2, &self.instance_type)?, zone, spot)?;
        }
        if spot && self.overrides.number("MaxPrice")?.is_some_and(|limit| self.price(ec2, spot) > Some(limit))
        {
            return Err(AwsError::new("SpotMaxPriceTooLow", "The spot price is above MaxPrice"));
        }
        for (name, _, parameter) in OVERRIDES {
            if let (Some(value), Some(parameter)) = (self.overrides.get(name), parameter) {
                request.set(parameter, value);
            }
        }
        launch::launch(ec2, launch::with_template(&request, self.template)).await
    }

    fn to_xml(&self, spot: bool) -> Element {
        let Version { template_id, number, .. } = self.template;
        let choice = [
            Element::record(
                "launchTemplateSpecification",
                &[("launchTemplateId", template_id), ("version", number)],
            ),
            Element::record(
                "overrides",
                &OVERRIDES.map(|(name, reply, _)| (reply, self.overrides.text(name))),
            ),
        ];
        let lifecycle = Element::leaf("lifecycle", if spot { "spot" } else { "on-demand" });
        Element::new("item", [Element::new("launchTemplateAndOverrides", choice), lifecycle])
    }
}
