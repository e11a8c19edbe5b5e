//! Instances after launch. moto has no monitoring calls, changes anything in any state, starts
//! terminated instances, and stops halfway through a batch.

use base64::prelude::*;

use super::attributes::only_one_attribute;
use super::filters::Filter;
use super::network::reservations;
use super::{describe, launch, launch_templates};
use crate::gateway::account::Ec2;
use crate::gateway::catalogue::InstanceType;
use crate::gateway::kinds::INSTANCE;
use crate::gateway::parameters::Parameters;
use crate::gateway::wire::{AwsError, AwsResult};
use crate::gateway::xml::Element;

const NEEDS_A_STOP: [&str; 5] = ["InstanceType", "UserData", "Kernel", "Ramdisk", "EbsOptimized"];

pub(super) fn mend(ec2: &Ec2<'_>, instance: &mut Element) {
    ec2.apply_overlays(instance, "instanceId");
    reservations::mend_instance(&ec2.memory.network, instance);
    // An instance's groups are those of its first interface, which moto does not keep up to date.
    let groups = instance.entry("groupSet").clone();
    for interface in instance.all_mut("networkInterfaceSet/item") {
        if interface.text("attachment/deviceIndex") == "0" {
            *interface.entry("groupSet") = groups.clone();
        }
    }
}

/// Takes a request's list of IDs as a filter, since moto cuts a reply to such a list at 100.
pub(super) fn ids_as_filter(ec2: &Ec2<'_>, parameters: &mut Parameters) -> AwsResult<Option<Filter>> {
    let values = known_ids(ec2, parameters)?;
    parameters.take("InstanceId");
    Ok((!values.is_empty()).then(|| Filter { name: "instance-id".to_owned(), values }))
}

pub(super) fn instance_type(ec2: &Ec2<'_>, name: &str) -> AwsResult<&'static InstanceType> {
    let found = ec2.account.catalogue.types.get(name);
    found.ok_or_else(|| AwsError::invalid(format!("Invalid value '{name}' for InstanceType")))
}

pub(super) async fn change_state(
    ec2: &mut Ec2<'_>,
    action: &str,
    parameters: Parameters,
) -> AwsResult<Element> {
    let ids = known_ids(ec2, &parameters)?;
    let terminating = action == "TerminateInstances";
    let protection = if terminating { "disableApiTermination" } else { "disableApiStop" };
    for id in &ids {
        if !terminating {
            ec2.machine(id)?;
        }
        if action != "StartInstances" {
            let reply = ec2
                .moto
                .call("DescribeInstanceAttribute", [("InstanceId", &**id), ("Attribute", protection)])
                .await?;
            if reply.text(&format!("{protection}/value")) == "true" {
                let message =
                    format!("The instance '{id}' is protected; modify its '{protection}' attribute");
                return Err(AwsError::new("OperationNotPermitted", message));
            }
        }
    }
    // moto fails on the interfaces of an instance that it has already terminated.
    let (live, ended): (Vec<_>, Vec<_>) = ids.into_iter().partition(|id| ec2.machine(id).is_ok());
    let mut reply = Element::new(&format!("{action}Response"), []);
    if !live.is_empty() || ended.is_empty() {
        let mut parameters = parameters;
        parameters.set_strings("InstanceId", &live);
        reply = ec2.moto.call(action, parameters).await?;
    }
    for id in ended {
        let state = |name| Element::record(name, &[("code", "48"), ("name", "terminated")]);
        let item = Element::new(
            "item",
            [Element::leaf("instanceId", id), state("currentState"), state("previousState")],
        );
        reply.entry("instancesSet").children.push(item);
    }
    for id in live.iter().filter(|_| action != "StartInstances") {
        reservations::vacate(&mut ec2.memory.network, id);
    }
    ec2.account.machines.send_modify(|machines| {
        for id in live {
            if terminating {
                machines.remove(&id);
            }
            machines.entry(id).and_modify(|machine| machine.running = action == "StartInstances");
        }
    });
    Ok(reply)
}

pub(super) async fn modify_attribute(ec2: &mut Ec2<'_>, mut parameters: Parameters) -> AwsResult<Element> {
    let id = parameters.required("InstanceId")?.to_owned();
    let mut machine = ec2.machine(&id)?;
    // Of the two spellings, moto reads `Attribute` and `Value` as text whatever the type.
    if let Some(name) = parameters.0.remove("Attribute")
        && let Some(value) = parameters.0.remove("Value")
    {
        parameters.set(&format!("{}.Value", parameter_name(name)), value);
    }
    let mut names: Vec<_> =
        parameters.0.keys().filter_map(|key| Some(key.split_once('.')?.0.to_owned())).collect();
    names.dedup();
    only_one_attribute(names.len())?;
    let name = names.concat();
    let value = parameters.text(&format!("{name}.Value")).to_owned();
    if machine.running && NEEDS_A_STOP.contains(&name.as_str()) {
        return Err(AwsError::new(
            "IncorrectInstanceState",
            format!("The instance '{id}' is not in the 'stopped' state"),
        ));
    }
    match name.as_str() {
        "InstanceType" => machine.instance_type = instance_type(ec2, &value)?,
        "UserData" => {
            machine.user_data = launch_templates::decode_user_data(&value)?.into();
            // moto decodes it twice.
            parameters.set("UserData.Value", BASE64_STANDARD.encode(&value));
        }
        "InstanceInitiatedShutdownBehavior" => {
            let attribute = ("Attribute", "instanceInitiatedShutdownBehavior");
            parameters = Parameters::from([("InstanceId", &*id), attribute, ("Value", &value)]);
        }
        "GroupId" => {
            let reservation = describe::one(ec2, &INSTANCE, "instance-id", &id).await?;
            launch::group_ids(
                ec2,
                &parameters.strings("GroupId"),
                reservation.text("instancesSet/item/vpcId"),
            )
            .await?;
        }
        "Kernel" | "Ramdisk" => {
            ec2.overlay(&id, if name == "Kernel" { "kernelId" } else { "ramdiskId" }, &value);
            return Ok(Element::new("ModifyInstanceAttributeResponse", []));
        }
        "DisableApiTermination"
        | "DisableApiStop"
        | "SourceDestCheck"
        | "EbsOptimized"
        | "BlockDeviceMapping" => {}
        // moto would take anything else for an empty list of groups.
        _ => return Err(AwsError::unsupported(&format!("changing an instance's {name}"))),
    }
    let reply = ec2.moto.call("ModifyInstanceAttribute", parameters).await?;
    ec2.account.machines.send_modify(|machines| drop(machines.insert(id, machine)));
    Ok(reply)
}

/// moto clears the options that a request leaves out.
pub(super) async fn modify_metadata_options(
    ec2: &mut Ec2<'_>,
    mut parameters: Parameters,
) -> AwsResult<Element> {
    let reservation =
        describe::one(ec2, &INSTANCE, "instance-id", parameters.required("InstanceId")?).await?;
    for option in
        reservation.all("instancesSet/item/metadataOptions").iter().flat_map(|options| &options.children)
    {
        parameters.set_default(&parameter_name(option.name.clone()), &option.content);
    }
    parameters.take("State");
    ec2.moto.call("ModifyInstanceMetadataOptions", parameters).await
}

pub(super) fn set_monitoring(
    ec2: &mut Ec2<'_>,
    parameters: &Parameters,
    state: &str,
) -> AwsResult<Vec<Element>> {
    let ids = known_ids(ec2, parameters)?;
    let items = ids.iter().map(|id| {
        ec2.overlay(id, "monitoring/state", state);
        Element::record("item", &[("instanceId", id)])
            .with(Element::record("monitoring", &[("state", state)]))
    });
    Ok(vec![Element::new("instancesSet", items)])
}

fn parameter_name(mut name: String) -> String {
    name.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    name
}

/// Every instance gets overlays at launch, and keeps them once terminated.
fn known_ids(ec2: &Ec2<'_>, parameters: &Parameters) -> AwsResult<Vec<String>> {
    let ids = parameters.strings("InstanceId");
    let unknown: Vec<_> = ids.iter().filter(|id| !ec2.memory.overlays.contains_key(*id)).cloned().collect();
    if unknown.is_empty() { Ok(ids) } else { Err(INSTANCE.missing(&unknown.join(", "))) }
}
