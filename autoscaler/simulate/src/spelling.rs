//! The words of a pod that its type leaves open, but that the API server would refuse if misspelt.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::PodSpec;
use keelson_planner::resources::{CPU, EPHEMERAL_STORAGE, MEMORY};

const EFFECTS: [&str; 4] = ["", "NoSchedule", "PreferNoSchedule", "NoExecute"];
const RESTART_POLICIES: [&str; 3] = ["Always", "OnFailure", "Never"];

/// Whether a container could ask for it.
pub(crate) fn is_resource(name: &str) -> bool {
    [CPU, MEMORY, EPHEMERAL_STORAGE].contains(&name) || name.starts_with("hugepages-") || name.contains('/')
}

pub(crate) fn check(spec: &PodSpec) -> Result<()> {
    let init_containers = spec.init_containers.as_deref().unwrap_or_default();
    for (list, containers) in [("containers", &spec.containers[..]), ("initContainers", init_containers)] {
        for (index, container) in containers.iter().enumerate() {
            let resources = container.resources.iter();
            for (map, amounts) in
                resources.flat_map(|it| [("requests", &it.requests), ("limits", &it.limits)])
            {
                for (name, _) in amounts.iter().flatten() {
                    ensure!(
                        is_resource(name),
                        "its pods' spec.{list}[{index}].resources.{map}.{name} is not a resource such as cpu, \
                         memory or nvidia.com/gpu"
                    );
                }
            }
            // This is what makes a sidecar, whose requests add to the pod's.
            ensure!(
                container.restart_policy.as_deref().is_none_or(|policy| RESTART_POLICIES.contains(&policy)),
                "its pods' spec.{list}[{index}].restartPolicy must be Always, OnFailure or Never"
            );
        }
    }
    for (index, toleration) in spec.tolerations.iter().flatten().enumerate() {
        ensure!(
            toleration.effect.as_deref().is_none_or(|effect| EFFECTS.contains(&effect)),
            "its pods' spec.tolerations[{index}].effect must be NoSchedule, PreferNoSchedule or NoExecute"
        );
    }
    Ok(())
}
