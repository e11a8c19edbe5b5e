//! Whether a cluster that has ACK's or Karpenter's CRDs is ready to be taken over.

use std::collections::BTreeSet;

use anyhow::Result;
use keelson_runtime::kubernetes;
use keelson_runtime::rivals::Rival;
use keelson_runtime::util::name_some;
use kube::api::{ApiResource, GroupVersionKind};
use kube::{Client, ResourceExt};
use semver::Version;

use super::check::{Area, Check, Status};
use super::setup::Setup;
use crate::cluster::Objects;
use crate::crds::{self, Situation};

const GUARD: &str = "keelson-migration-guard";
const OLD_KUBELET: &str = "compatibility.karpenter.sh/v1beta1-kubelet-conversion";
const ARGO_TRACKING: &str = "argocd.argoproj.io/tracking-id";
const NAMED: usize = 4;

pub async fn check(setup: &Setup) -> Result<Vec<Check>> {
    let client = setup.client()?;
    let mut theirs = crds::survey(client, &setup.selection).await?;
    // Every ACK controller uses the shared CRDs, so those may stay another chart's for good.
    theirs.retain(|it| it.is_foreign() && setup.chosen.has(&it.own.spec.group, &it.own.spec.names.kind));
    if theirs.is_empty() {
        return Ok(Vec::new());
    }
    let mut checks = [vec![guard(client).await?], owners(&theirs)].concat();
    if setup.chosen.has_autoscaler() {
        checks.extend(kubelet_settings(client).await?);
    }
    if setup.chosen.service_kinds().next().is_some() {
        checks.extend(adoptions(client).await?);
    }
    Ok(checks)
}

/// The last word on a migration, from the checks of what it needs. keelson's own CRDs and pods come with it.
pub fn summary(checks: &[Check]) -> Option<Check> {
    checks.iter().find(|check| check.area == Area::Migration && check.status != Status::NotChecked)?;
    let is_needed = |area| ![Area::Crds, Area::Controller, Area::Rivals, Area::Rbac].contains(&area);
    let failures = checks.iter().filter(|it| it.status == Status::Failed && is_needed(it.area)).count();
    let unchecked = checks.iter().filter(|it| it.status == Status::NotChecked && is_needed(it.area)).count();
    let caveat = if unchecked > 0 { ", as far as it could be checked" } else { "" };
    Some(match failures {
        0 => Check::passed(
            Area::Migration,
            format!("the cluster is ready to migrate{caveat}: docs/migrating.md has the steps"),
        ),
        _ => Check::failed(
            Area::Migration,
            "the cluster is not ready to migrate",
            "mend what has failed first",
        ),
    })
}

/// `tag` is that of its image.
pub fn of_version(rival: &Rival, tag: &str) -> Check {
    let title = &rival.title;
    let Ok(version) = Version::parse(tag.trim_start_matches('v')) else {
        return Check::unchecked(Area::Migration, format!("the image of {title} has no version as its tag"));
    };
    let steps = [
        ((0, 32), "0.32, moving Provisioners and AWSNodeTemplates to v1beta1"),
        ((0, 33), "the last patch of 0.37"),
        ((1, 0), "1.0, by way of the last patch of its minor version, moving manifests to v1"),
        ((1, 1), "1.1 or later"),
    ];
    let steps = if rival.is_karpenter() { &steps[..] } else { &[((1, 0), "1.0 or later")] };
    let due = steps.iter().filter(|(below, _)| (version.major, version.minor) < *below);
    match due.map(|(_, step)| *step).collect::<Vec<_>>().join("; then to ") {
        path if path.is_empty() => {
            Check::passed(Area::Migration, format!("{title} {version} can be taken over"))
        }
        path => Check::failed(
            Area::Migration,
            format!("{title} {version} is too old"),
            format!("upgrade it to {path}"),
        ),
    }
}

async fn guard(client: &Client) -> Result<Check> {
    let bindings = objects(client, "admissionregistration.k8s.io", "v1", "ValidatingAdmissionPolicyBinding");
    Ok(match kubernetes::get("the migration guard", &bindings.api(None), GUARD).await? {
        Some(_) => {
            Check::passed(Area::Migration, format!("{GUARD} keeps the CRDs and objects from being deleted"))
        }
        None => Check::warning(
            Area::Migration,
            "nothing keeps the CRDs and objects from being deleted with the old controller",
            "`kubectl apply -f deploy/migration-guard.yaml`, which needs Kubernetes 1.30",
        ),
    })
}

/// The tools that would delete the CRDs.
fn owners(theirs: &[Situation]) -> Vec<Check> {
    let releases: BTreeSet<_> = theirs.iter().filter_map(Situation::release).collect();
    let of_helm = releases.into_iter().map(|(name, namespace)| {
        Check::warning(
            Area::Migration,
            format!(
                "uninstalling the Helm release {namespace}/{name} would delete its CRDs, with every object"
            ),
            format!(
                "delete its record instead: `kubectl -n {namespace} delete secrets -l owner=helm,name={name}`"
            ),
        )
    });
    let tracked = theirs.iter().filter_map(|it| it.installed.as_ref()?.annotations().get(ARGO_TRACKING));
    let applications: BTreeSet<_> = tracked.filter_map(|id| id.split(':').next()).collect();
    let of_argo = applications.into_iter().map(|name| {
        Check::warning(
            Area::Migration,
            format!("the Argo CD application {name} has CRDs, and would prune them or write them back"),
            format!("remove it alone: `argocd app delete {name} --cascade=false`"),
        )
    });
    of_helm.chain(of_argo).collect()
}

async fn kubelet_settings(client: &Client) -> Result<Option<Check>> {
    let pools = objects(client, "karpenter.sh", "v1", "NodePool").all(None).await?;
    let old = pools.iter().filter(|pool| pool.annotations().contains_key(OLD_KUBELET));
    let names: Vec<_> = old.map(ResourceExt::name_any).collect();
    Ok((!names.is_empty()).then(|| {
        Check::failed(
            Area::Migration,
            format!(
                "these NodePools keep kubelet settings of v1beta1, which keelson does not read: {}",
                name_some(&names, NAMED)
            ),
            format!("move those to the EC2NodeClass's spec.kubelet, and remove the annotation {OLD_KUBELET}"),
        )
    }))
}

async fn adoptions(client: &Client) -> Result<Option<Check>> {
    let adoptions = objects(client, "services.k8s.aws", "v1alpha1", "AdoptedResource");
    let names: Vec<_> = adoptions.all(None).await?.iter().map(|it| adoptions.title(&it.metadata)).collect();
    Ok((!names.is_empty()).then(|| {
        Check::warning(
            Area::Migration,
            format!("keelson does not act on {}", name_some(&names, NAMED)),
            "delete them while ACK runs: the objects that they made stay. Adopt by annotation from now on",
        )
    }))
}

fn objects(client: &Client, group: &str, version: &str, kind: &str) -> Objects {
    Objects::new(client, ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_version_is_told_only_the_steps_that_it_has_left() {
        let steps = |rival: Rival, tag| {
            of_version(&rival, tag).remedy.map_or(0, |path| path.split("; then to ").count())
        };
        let tags = ["v0.31.4", "v0.32.10", "0.36.2", "1.0.8", "1.1.0", "1.14.0"];
        assert_eq!(tags.map(|tag| steps(Rival::karpenter(), tag)), [4, 3, 2, 1, 0, 0]);
        assert_eq!(["v0.0.21", "1.20.0"].map(|tag| steps(Rival::ack("ec2.services.k8s.aws"), tag)), [1, 0]);
        assert_eq!(of_version(&Rival::karpenter(), "latest").status, Status::NotChecked);
    }
}
