//! Whether ACK or Karpenter runs for a group that keelson runs too. ACK takes no lease by default, so its
//! Deployments and pods count as well.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use keelson_runtime::path;
use keelson_runtime::util::name_some;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Client, ResourceExt};
use serde_json::Value;

use super::check::{Area, Check};
use super::presence::{self, Presence};
use super::setup::Setup;
use crate::cluster::Objects;
use crate::selection::Entry;

const NAMED: usize = 4;

struct Rival {
    /// The group of keelson's whose work it does.
    group: &'static str,
    title: String,
    lease: String,
}

struct Sign {
    group: &'static str,
    what: String,
    /// Not so a Deployment with no replicas.
    is_active: bool,
}

pub async fn check(setup: &Setup) -> Result<Vec<Check>> {
    let (client, rivals) = (setup.client()?, Rival::all());
    let acts = async {
        let Ok(installation) = setup.installation() else { return false };
        let is_started = setup.deployment().is_some_and(|it| presence::wanted_replicas(it) > 0);
        !installation.options.shadow
            && (is_started || matches!(presence::of(installation).await, Presence::Running(_)))
    };
    let (deployments, pods, leases, acts) = tokio::join!(
        workloads(client, ApiResource::erase::<Deployment>(&()), ListParams::default(), &rivals),
        workloads(
            client,
            ApiResource::erase::<Pod>(&()),
            ListParams::default().fields("status.phase=Running"),
            &rivals
        ),
        leases(client, &rivals),
        acts,
    );
    let (mut checks, mut signs) = (Vec::new(), Vec::new());
    for outcome in [deployments, pods, leases] {
        match outcome {
            Ok(found) => signs.extend(found),
            Err(error) => checks.push(Check::unchecked(Area::Rivals, error.to_string())),
        }
    }
    for rival in &rivals {
        let is_shared = setup.chosen.crds(false).any(|entry| entry.group == rival.group);
        checks.extend(rival.verdict(&signs, is_shared, acts));
    }
    if checks.is_empty() {
        checks.push(Check::passed(Area::Rivals, "no Deployment, pod or lease of ACK or Karpenter was found"));
    }
    Ok(checks)
}

impl Rival {
    fn all() -> Vec<Self> {
        let services: BTreeSet<_> =
            Entry::all().filter(|it| it.is_of_a_service()).map(|it| (&*it.group, &it.api_group)).collect();
        let of_ack = services.into_iter().map(|(group, api_group)| Self {
            group,
            title: format!("ACK's {group} controller"),
            lease: format!("ack-{api_group}"),
        });
        let karpenter = Self {
            group: "autoscaler",
            title: "Karpenter".into(),
            lease: "karpenter-leader-election".into(),
        };
        of_ack.chain([karpenter]).collect()
    }

    /// By the image's repository, under any registry, or by a variable that only its chart sets.
    fn runs_in(&self, container: &Value) -> bool {
        let image = container["image"].as_str().unwrap_or_default().split('@').next().unwrap_or_default();
        let (folder, file) = image.rsplit_once('/').unwrap_or(("", image));
        let repository = format!("{folder}/{}", file.split(':').next().unwrap_or_default());
        let has = |variable: &str| path::all(container, "env[].name").iter().any(|name| *name == variable);
        // keelson takes their variables too.
        if container["args"][0] == "run" {
            false
        } else if self.group == "autoscaler" {
            ["/karpenter/controller", "/karpenter", "/karpenter-controller"]
                .iter()
                .any(|end| repository.ends_with(end))
                || has("KARPENTER_SERVICE")
        } else {
            let name = format!("{}-controller", self.group);
            repository.ends_with(&format!("aws-controllers-k8s/{name}"))
                || repository.ends_with(&format!("/ack-{name}"))
                || (repository.ends_with(&name) && has("ACK_SYSTEM_NAMESPACE"))
        }
    }

    fn verdict(&self, signs: &[Sign], is_shared: bool, keelson_acts: bool) -> Option<Check> {
        let Self { group, title, .. } = self;
        let named = |is_active| {
            let own = signs.iter().filter(|sign| sign.group == *group && sign.is_active == is_active);
            Some(name_some(&own.map(|sign| &sign.what).collect::<Vec<_>>(), NAMED))
                .filter(|it| !it.is_empty())
        };
        let remedy = format!(
            "scale it to 0, also where GitOps would bring it back, or run keelson without the group {group}"
        );
        match (named(true), named(false)) {
            (Some(signs), _) if !is_shared => Some(Check::passed(
                Area::Rivals,
                format!("{title} runs a group that keelson leaves out: {signs}"),
            )),
            (Some(signs), _) if keelson_acts => Some(Check::failed(
                Area::Rivals,
                format!("{title} runs beside keelson, so objects have two writers: {signs}"),
                remedy,
            )),
            (Some(signs), _) => Some(Check::warning(
                Area::Rivals,
                format!("{title} runs: {signs}"),
                format!("before keelson acts, {remedy}"),
            )),
            (None, Some(signs)) => {
                Some(Check::passed(Area::Rivals, format!("{title} is scaled to 0: {signs}")))
            }
            (None, None) => None,
        }
    }
}

async fn workloads(
    client: &Client,
    resource: ApiResource,
    params: ListParams,
    rivals: &[Rival],
) -> Result<Vec<Sign>> {
    let (objects, mut signs) = (Objects::new(client, resource), Vec::new());
    let look = |page: Vec<DynamicObject>| {
        for object in page {
            let containers = ["spec.containers[]", "spec.template.spec.containers[]"]
                .map(|at| path::all(&object.data, at));
            let found = rivals.iter().filter(|rival| containers.iter().flatten().any(|it| rival.runs_in(it)));
            let is_active = object.data["spec"]["replicas"] != 0;
            signs.extend(found.map(|it| Sign {
                group: it.group,
                what: objects.title(&object.metadata),
                is_active,
            }));
        }
        Ok(())
    };
    objects.pages_of(None, params, look).await?;
    Ok(signs)
}

async fn leases(client: &Client, rivals: &[Rival]) -> Result<Vec<Sign>> {
    let (objects, mut found) = (Objects::new(client, ApiResource::erase::<Lease>(&())), Vec::new());
    for rival in rivals {
        let keep = |page: Vec<DynamicObject>| {
            found
                .extend(page.into_iter().filter_map(|it| Some((rival.group, it.try_parse::<Lease>().ok()?))));
            Ok(())
        };
        objects
            .pages_of(None, ListParams::default().fields(&format!("metadata.name={}", rival.lease)), keep)
            .await?;
    }
    let signs = found.iter().map(async |(group, lease)| {
        let what = |holder| {
            format!("Lease {}/{} held by {holder}", lease.namespace().unwrap_or_default(), lease.name_any())
        };
        anyhow::Ok(presence::holder(client, lease).await?.map(|holder| Sign {
            group,
            what: what(holder),
            is_active: true,
        }))
    });
    Ok(futures::future::try_join_all(signs).await?.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rival_is_known_under_a_mirror_and_a_namesake_is_not_taken_for_one() {
        let group = |image: &str, variable: &str| {
            let container = json!({"image": image, "env": [{"name": variable}]});
            Rival::all().into_iter().find(|rival| rival.runs_in(&container)).map(|rival| rival.group)
        };
        assert_eq!(group("mirror.test:5000/karpenter/controller:1.14.0@sha256:ab", ""), Some("autoscaler"));
        assert_eq!(group("mirror.test/x:1", "KARPENTER_SERVICE"), Some("autoscaler"));
        assert_eq!(group("mirror.test/aws-controllers-k8s/iam-controller:1", ""), Some("iam"));
        assert_eq!(group("mirror.test/ec2-controller:1", "ACK_SYSTEM_NAMESPACE"), Some("ec2"));
        assert_eq!(group("mirror.test/iam-controller:1", ""), None);
        assert_eq!(group("mirror.test/aws-controllers-k8s/s3-controller:1", "ACK_SYSTEM_NAMESPACE"), None);
    }
}
