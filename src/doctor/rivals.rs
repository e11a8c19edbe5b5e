//! Whether ACK or Karpenter runs for a group that keelson runs too. ACK takes no lease by default, so its
//! Deployments and pods count as well.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use keelson_runtime::rivals::{Container, Rival, Share, Workload};
use keelson_runtime::util::name_some;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Client, ResourceExt};
use serde::Deserialize;

use super::check::{Area, Check};
use super::migration;
use super::setup::Setup;
use crate::cluster::Objects;
use crate::installation::presence::{self, Presence};
use crate::selection::Entry;

const NAMED: usize = 4;

struct Sign {
    group: String,
    namespace: Option<String>,
    what: String,
    /// The tag of its image. A lease has none.
    version: Option<String>,
    /// It acts on other objects than keelson.
    is_apart: bool,
    /// Not so a Deployment with no replicas.
    is_active: bool,
}

pub async fn check(setup: &Setup) -> Result<Vec<Check>> {
    let (client, rivals) = (setup.client()?, all());
    let scope =
        &Scope { shares: setup.options().shares()?, ignored: setup.options().namespaces_without_rivals() };
    let acts = async {
        let Ok(installation) = setup.installation() else { return false };
        let is_started = setup.deployment().is_some_and(|it| presence::wanted_replicas(it) > 0);
        !installation.options.shadow
            && (is_started || matches!(presence::of(installation).await, Presence::Running(_)))
    };
    let (deployments, pods, leases, acts) = tokio::join!(
        workloads(client, ApiResource::erase::<Deployment>(&()), ListParams::default(), &rivals, scope),
        workloads(
            client,
            ApiResource::erase::<Pod>(&()),
            ListParams::default().fields("status.phase=Running"),
            &rivals,
            scope
        ),
        leases(client, &rivals, scope),
        acts,
    );
    let (mut checks, mut signs) = (Vec::new(), Vec::new());
    for outcome in [deployments, pods, leases] {
        match outcome {
            Ok(found) => signs.extend(found),
            Err(error) => checks.push(Check::unchecked(Area::Rivals, error.to_string())),
        }
    }
    // The lease of a rival that is apart is apart too.
    let apart: BTreeSet<_> =
        signs.iter().filter(|it| it.is_apart).map(|it| (it.group.clone(), it.namespace.clone())).collect();
    for lease in signs.iter_mut().filter(|sign| sign.version.is_none()) {
        lease.is_apart = apart.contains(&(lease.group.clone(), lease.namespace.clone()));
    }
    for rival in &rivals {
        let is_shared = setup.chosen.own_crds().any(|entry| entry.group == rival.group);
        checks.extend(verdict(rival, &signs, is_shared, acts.then(|| setup.options().detects_rivals())));
    }
    if checks.is_empty() {
        checks.push(Check::passed(Area::Rivals, "no Deployment, pod or lease of ACK or Karpenter was found"));
    }
    let is_chosen = |rival: &&Rival| setup.chosen.own_crds().any(|entry| entry.group == rival.group);
    for rival in rivals.iter().filter(|_| !acts).filter(is_chosen) {
        let own = signs.iter().filter(|sign| sign.group == rival.group && !sign.is_apart);
        let versions: BTreeSet<_> = own.filter_map(|sign| sign.version.as_deref()).collect();
        checks.extend(versions.into_iter().map(|version| migration::of_version(rival, version)));
    }
    Ok(checks)
}

/// What keelson acts on, and where it is told to see no rival.
struct Scope {
    shares: Vec<Share>,
    ignored: BTreeSet<String>,
}

impl Scope {
    fn ignores(&self, object: &impl ResourceExt) -> bool {
        object.namespace().is_some_and(|namespace| self.ignored.contains(&namespace))
    }

    fn misses(&self, rival: &Rival, container: &Container) -> bool {
        self.shares.iter().any(|share| share.rival.group == rival.group && share.overlap(container).is_none())
    }
}

fn all() -> Vec<Rival> {
    let services: BTreeSet<_> =
        Entry::all().filter(|it| it.is_of_a_service()).map(|it| &it.api_group).collect();
    services.into_iter().map(|api_group| Rival::ack(api_group)).chain([Rival::karpenter()]).collect()
}

/// `yields` is whether a keelson that acts stands down for rivals.
fn verdict(rival: &Rival, signs: &[Sign], is_shared: bool, yields: Option<bool>) -> Option<Check> {
    let Rival { group, title, .. } = rival;
    let named = |is_wanted: fn(&Sign) -> bool| {
        let own = signs.iter().filter(|sign| sign.group == *group && is_wanted(sign));
        Some(name_some(&own.map(|sign| &sign.what).collect::<Vec<_>>(), NAMED)).filter(|it| !it.is_empty())
    };
    let remedy = format!(
        "scale it to 0, also where GitOps would bring it back, or run keelson without the group {group}"
    );
    let passed = |what: &str, signs: String| Check::passed(Area::Rivals, format!("{title} {what}: {signs}"));
    let Some(signs) = named(|sign| sign.is_active && !sign.is_apart) else {
        let apart =
            named(|sign| sign.is_active).map(|signs| passed("acts on other objects than keelson", signs));
        return apart.or_else(|| Some(passed("is scaled to 0", named(|_| true)?)));
    };
    let failed = |what: &str| {
        Check::failed(Area::Rivals, format!("{title} runs beside keelson, {what}: {signs}"), &remedy)
    };
    Some(match yields {
        _ if !is_shared => passed("runs a group that keelson leaves out", signs.clone()),
        Some(true) => failed("which stands down rather than give objects two writers"),
        Some(false) => failed("so objects have two writers"),
        None => Check::warning(
            Area::Rivals,
            format!("{title} runs: {signs}"),
            format!("before keelson acts, {remedy}"),
        ),
    })
}

async fn workloads(
    client: &Client,
    resource: ApiResource,
    params: ListParams,
    rivals: &[Rival],
    scope: &Scope,
) -> Result<Vec<Sign>> {
    let (objects, mut signs) = (Objects::new(client, resource), Vec::new());
    let look = |page: Vec<DynamicObject>| {
        for object in page {
            let workload = Workload::deserialize(&object.data).unwrap_or_default();
            let found = rivals.iter().filter_map(|rival| Some((rival, rival.container_in(&workload)?)));
            signs.extend(found.map(|(rival, container)| Sign {
                group: rival.group.clone(),
                namespace: object.namespace(),
                what: objects.title(&object.metadata),
                version: Some(container.tag().to_owned()),
                is_apart: scope.ignores(&object) || scope.misses(rival, container),
                is_active: workload.is_active(),
            }));
        }
        Ok(())
    };
    objects.pages_of(None, params, look).await?;
    Ok(signs)
}

async fn leases(client: &Client, rivals: &[Rival], scope: &Scope) -> Result<Vec<Sign>> {
    let (objects, mut found) = (Objects::new(client, ApiResource::erase::<Lease>(&())), Vec::new());
    for rival in rivals {
        let keep = |page: Vec<DynamicObject>| {
            found.extend(
                page.into_iter().filter_map(|it| Some((&rival.group, it.try_parse::<Lease>().ok()?))),
            );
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
            group: (*group).clone(),
            namespace: lease.namespace(),
            what: what(holder),
            version: None,
            is_apart: scope.ignores(lease),
            is_active: true,
        }))
    });
    Ok(futures::future::try_join_all(signs).await?.into_iter().flatten().collect())
}
