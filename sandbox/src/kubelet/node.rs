//! The Node that a kubelet and the cloud provider make of an instance.

use anyhow::{Context, Result};
use keelson_api::quantity::Quantity;
use serde_json::{Value, json};

use super::now;
use super::user_data::KubeletConfig;
use crate::gateway::{Family, InstanceType, Machine};
use crate::tools::kubernetes_version;
use crate::{REGION, SYSTEM_NODE};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

pub(super) fn of_instance(id: &str, machine: &Machine, config: &KubeletConfig) -> Result<Value> {
    let Machine { instance_type, zone, private_dns_name, .. } = machine;
    let name = if config.named_by_instance_id { id } else { private_dns_name };
    let architecture = if is_arm(instance_type) { "arm64" } else { "amd64" };
    let (capacity, allocatable) = resources(instance_type, machine.family, machine.data_volume_gib, config)?;
    let mut node = ready_node(name, architecture, zone, capacity, allocatable);
    let labels = &mut node["metadata"]["labels"];
    for (key, value) in &config.labels {
        if labels[key].is_null() {
            labels[key] = json!(value);
        }
    }
    labels["node.kubernetes.io/instance-type"] = json!(instance_type.name);
    labels["beta.kubernetes.io/instance-type"] = json!(instance_type.name);
    labels["topology.k8s.aws/zone-id"] = json!(machine.zone_id);
    if let Family::Windows(build) = machine.family {
        labels["kubernetes.io/os"] = json!("windows");
        labels["beta.kubernetes.io/os"] = json!("windows");
        labels["node.kubernetes.io/windows-build"] = json!(build);
        node["status"]["nodeInfo"]["operatingSystem"] = json!("windows");
    }
    node["spec"] =
        json!({"providerID": format!("aws:///{zone}/{id}"), "taints": config.register_with_taints});
    node["status"]["addresses"] = json!([
        {"type": "InternalIP", "address": machine.private_ip},
        {"type": "InternalDNS", "address": private_dns_name},
        {"type": "Hostname", "address": private_dns_name},
    ]);
    Ok(node)
}

pub(super) fn system() -> Value {
    let resources = json!({"cpu": "4", "memory": "16Gi", "ephemeral-storage": "20Gi", "pods": "110"});
    let mut node = ready_node(SYSTEM_NODE, "amd64", &format!("{REGION}a"), resources.clone(), resources);
    node["spec"] =
        json!({"taints": [{"key": "CriticalAddonsOnly", "value": "true", "effect": "NoSchedule"}]});
    node["status"]["addresses"] = json!([{"type": "InternalIP", "address": "127.0.0.1"}]);
    node
}

pub(super) fn condition(kind: &str, status: &str, reason: &str) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "lastHeartbeatTime": now(), "lastTransitionTime": now()})
}

fn ready_node(name: &str, architecture: &str, zone: &str, capacity: Value, allocatable: Value) -> Value {
    json!({
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name,
            "kubernetes.io/arch": architecture,
            "kubernetes.io/os": "linux",
            "beta.kubernetes.io/arch": architecture,
            "beta.kubernetes.io/os": "linux",
            "topology.kubernetes.io/region": REGION,
            "topology.kubernetes.io/zone": zone,
            "failure-domain.beta.kubernetes.io/region": REGION,
            "failure-domain.beta.kubernetes.io/zone": zone,
        }},
        "status": {
            "capacity": capacity,
            "allocatable": allocatable,
            "conditions": [
                condition("MemoryPressure", "False", "KubeletHasSufficientMemory"),
                condition("DiskPressure", "False", "KubeletHasNoDiskPressure"),
                condition("PIDPressure", "False", "KubeletHasSufficientPID"),
                condition("Ready", "True", "KubeletReady"),
            ],
            "nodeInfo": {
                "architecture": architecture,
                "operatingSystem": "linux",
                "kubeletVersion": format!("v{}.0-simulated", kubernetes_version()),
            },
        },
    })
}

fn is_arm(instance_type: &InstanceType) -> bool {
    instance_type.architectures.iter().any(|architecture| architecture == "arm64")
}

/// Capacity and allocatable, with the reservations that the image makes unless it is told others.
fn resources(
    instance_type: &InstanceType,
    family: Family,
    disk_gib: u64,
    config: &KubeletConfig,
) -> Result<(Value, Value)> {
    let InstanceType { vcpus, interfaces, addresses_per_interface, .. } = *instance_type;
    let interface_pods = interfaces * addresses_per_interface.saturating_sub(1) + 2;
    let per_core =
        config.pods_per_core.filter(|pods| *pods > 0).map_or(u64::MAX, |pods| u64::from(pods) * vcpus);
    let pods = config.max_pods.map_or(interface_pods, u64::from).min(per_core);
    let reserved_for = if matches!(family, Family::Al2 | Family::Al2023) { interface_pods } else { pods };
    // The firmware and the kernel keep some memory, less than the 7.5% that autoscalers allow for.
    let nominal_mib = instance_type.memory_mib.saturating_sub(if is_arm(instance_type) { 64 } else { 0 });
    let store = config.uses_instance_store.then(|| instance_type.instance_store_bytes()).flatten();
    let (millicores, memory, disk) =
        (vcpus * 1000, nominal_mib * 94 / 100 * MIB, store.unwrap_or(disk_gib * GIB));

    let reserved = |resource: &str, default: u64| -> Result<u64> {
        let read = |text: &String| {
            amount(text, resource == "cpu").with_context(|| format!("the reserved {resource}"))
        };
        let kube = config.kube_reserved.get(resource).map_or(Ok(default), read)?;
        Ok(kube.saturating_add(config.system_reserved.get(resource).map_or(Ok(0), read)?))
    };
    let eviction = |signal: &str, default: &str, total: u64| -> Result<u64> {
        let threshold = config.eviction_hard.get(signal).map_or(default, String::as_str);
        match threshold.strip_suffix('%') {
            Some("100") => Ok(0),
            Some(percent) => percent
                .parse()
                .map(|percent: f64| (total as f64 * percent / 100.0) as u64)
                .map_err(Into::into),
            None => amount(threshold, false),
        }
        .with_context(|| format!("the eviction threshold {signal}"))
    };
    let free_millicores = millicores.saturating_sub(reserved("cpu", reserved_millicores(vcpus))?);
    let free_memory = memory
        .saturating_sub(reserved("memory", (11 * reserved_for + 255) * MIB)?)
        .saturating_sub(eviction("memory.available", "100Mi", memory)?);
    let free_disk = disk.saturating_sub(reserved("ephemeral-storage", GIB)?).saturating_sub(eviction(
        "nodefs.available",
        "10%",
        disk,
    )?);
    let list = |millicores: u64, memory: u64, disk: u64| {
        let (cpu, memory) = (format!("{millicores}m"), format!("{}Ki", memory >> 10));
        json!({"cpu": cpu, "memory": memory, "ephemeral-storage": disk.to_string(), "pods": pods.to_string()})
    };
    Ok((list(millicores, memory, disk), list(free_millicores, free_memory, free_disk)))
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_millicores(vcpus: u64) -> u64 {
    let cores_in = |from: u64, to: u64| vcpus.min(to).saturating_sub(from);
    60 * cores_in(0, 1) + 10 * cores_in(1, 2) + 5 * cores_in(2, 4) + 5 * cores_in(4, u64::MAX) / 2
}

fn amount(text: &str, in_thousandths: bool) -> Result<u64> {
    let quantity: Quantity = text.parse()?;
    Ok(u64::try_from(if in_thousandths { quantity.millis() } else { quantity.units() })?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn m5_large() -> InstanceType {
        InstanceType {
            vcpus: 2,
            memory_mib: 8192,
            interfaces: 3,
            addresses_per_interface: 10,
            ..Default::default()
        }
    }

    #[test]
    fn an_m5_large_allocates_at_least_the_usual_estimate() {
        let (capacity, allocatable) =
            resources(&m5_large(), Family::Al2023, 20, &KubeletConfig::default()).unwrap();
        assert_eq!(capacity["memory"], format!("{}Ki", 7700 * 1024));
        // The estimate is 6903Mi.
        let (memory, disk) = (format!("{}Ki", 7026 * 1024), (17 * GIB).to_string());
        assert_eq!(
            allocatable,
            json!({"cpu": "1930m", "memory": memory, "ephemeral-storage": disk, "pods": "29"})
        );
    }

    #[test]
    fn configured_reservations_replace_the_images_key_by_key() {
        let config = json!({"maxPods": 50, "podsPerCore": 4, "kubeReserved": {"cpu": "0.5"}, "systemReserved": {"memory": "1Gi"}});
        let (_, allocatable) =
            resources(&m5_large(), Family::Al2023, 20, &serde_json::from_value(config).unwrap()).unwrap();
        assert_eq!([&allocatable["cpu"], &allocatable["pods"]], ["1500m", "8"]);
        assert_eq!(allocatable["memory"], format!("{}Ki", (7026 - 1024) * 1024));
    }
}
