//! Deletes the instance profiles that were made for this cluster's classes and that nothing has any use for: those
//! of a class that came back under a new UID, and those that an older Karpenter made at the path `/`.

use std::collections::HashSet;

use keelson_api::karpenter::names::annotation;
use keelson_api::karpenter::{EC2NodeClass, NodeClaim};
use kube::ResourceExt;

use crate::aws::Profile;
use crate::cluster::{ClaimExt, list_afresh};
use crate::fault::Fault;
use crate::node_class::profile::{class_in, cluster_path, names};
use crate::shared::Shared;

/// Something in the cluster that keeps profiles from being deleted.
#[derive(PartialEq, Eq, Hash)]
enum Hold {
    Name(String),
    /// Those under the path of this UID are the class's own affair.
    Uid(String),
    /// This class, or a claim of it, has yet to record which profile it takes.
    Class(String),
}

pub async fn collect(shared: &Shared) -> Result<(), Fault> {
    if !super::is_in_use(shared) {
        return Ok(());
    }
    let mut outcome = Ok(());
    for profile in find(shared).await? {
        outcome = outcome.and(delete_if_unused(shared, &profile).await);
    }
    outcome
}

/// An instance may still have one of them.
pub async fn find(shared: &Shared) -> Result<Vec<Profile>, Fault> {
    let (cloud, cluster) = (&shared.cloud, &shared.context.cluster_name);
    let (cached, has_roles): (HashSet<_>, _) = {
        let known = shared.cluster();
        let of_classes = known.classes.iter().flat_map(|class| held_by_class(class));
        let of_claims = known.claims.iter().filter_map(|claim| held_by_claim(claim));
        (of_classes.chain(of_claims).collect(), known.classes.iter().any(|class| class.spec.role.is_some()))
    };
    if shared.options.isolated_vpc && !has_roles {
        return Ok(Vec::new());
    }
    let is_leaked = |profile: &Profile, held: &_| is_leaked(profile, cluster, cloud.region(), held);
    let mut suspects = Vec::new();
    for listed in cloud.profiles_under("/").await? {
        if is_suspect(&listed, cluster, cloud.region(), &cached) {
            suspects.extend(cloud.profile(&listed.name).await?.filter(|it| is_leaked(it, &cached)));
        }
    }
    if suspects.is_empty() {
        return Ok(suspects);
    }
    // These lists are complete or fail, as they do on one object that cannot be read.
    let of_classes = list_afresh(shared, "", held_by_class).await?.into_iter().flatten();
    let held =
        of_classes.chain(list_afresh(shared, "", held_by_claim).await?.into_iter().flatten()).collect();
    suspects.retain(|profile| is_leaked(profile, &held));
    Ok(suspects)
}

async fn delete_if_unused(shared: &Shared, profile: &Profile) -> Result<(), Fault> {
    if !shared.cloud.is_profile_in_use(profile).await? {
        shared.cloud.delete_profile(profile).await?;
        tracing::info!(profile = profile.name, "deleted an instance profile that nothing used");
    }
    Ok(())
}

fn held_by_class(class: &EC2NodeClass) -> Vec<Hold> {
    let is_undecided = class.spec.instance_profile.is_none() && names(class).next().is_none();
    let own = [class.uid().map(Hold::Uid), is_undecided.then(|| Hold::Class(class.name_any()))];
    names(class).map(|name| Hold::Name(name.to_owned())).chain(own.into_iter().flatten()).collect()
}

fn held_by_claim(claim: &NodeClaim) -> Option<Hold> {
    match claim.annotation(annotation::INSTANCE_PROFILE) {
        Some(name) => Some(Hold::Name(name.to_owned())),
        None => claim.is_launching().then(|| Hold::Class(claim.spec.node_class_ref.name.clone())),
    }
}

/// By its path and name, which is all that a list gives.
fn is_suspect(profile: &Profile, cluster: &str, region: &str, held: &HashSet<Hold>) -> bool {
    let is_left = match profile.path.strip_prefix(&cluster_path(cluster, region)) {
        Some(uid) => !held.contains(&Hold::Uid(uid.trim_end_matches('/').to_owned())),
        None => {
            let hash = profile.name.strip_prefix(cluster).and_then(|rest| rest.strip_prefix('_'));
            profile.path == "/" && hash.is_some_and(|hash| hash.parse::<u64>().is_ok())
        }
    };
    is_left && !held.contains(&Hold::Name(profile.name.clone()))
}

fn is_leaked(profile: &Profile, cluster: &str, region: &str, held: &HashSet<Hold>) -> bool {
    is_suspect(profile, cluster, region, held)
        && class_in(profile, cluster, region)
            .is_some_and(|class| !held.contains(&Hold::Class(class.to_owned())))
}

#[cfg(test)]
mod tests {
    use keelson_api::karpenter::names::tag;
    use serde_json::json;

    use super::*;
    use crate::{fixture, identity};

    #[test]
    fn only_a_profile_with_the_clusters_place_and_tags_that_nothing_names_is_leaked() {
        let made = |name: &str, path: &str, region: &str| {
            let mut tags = identity::class_tags("prod", "general", &fixture::class().spec);
            tags.insert(tag::REGION.into(), region.into());
            Profile { name: name.into(), path: path.into(), tags, ..Profile::default() }
        };
        let leaked =
            |profile: &Profile, held: Vec<Hold>| is_leaked(profile, "prod", "r", &held.into_iter().collect());
        let recording = |name: &str| {
            let status = serde_json::from_value(json!({"instanceProfile": name})).unwrap();
            held_by_class(&EC2NodeClass { status, ..fixture::class() })
        };
        let claim = |steps, fields| Vec::from_iter(held_by_claim(&fixture::claim("a", steps, fields)));
        for profile in [made("prod_1", "/", "r"), made("prod_1", "/karpenter/r/prod/old-uid/", "r")] {
            assert!(
                leaked(&profile, recording("prod_2"))
                    && leaked(&profile, claim(&fixture::RUNNING, json!({})))
            );
            let brought = fixture::class_with(json!({"role": null, "instanceProfile": "prod_1"}));
            let annotated = json!({"metadata": {"annotations": {annotation::INSTANCE_PROFILE: "prod_1"}}});
            for held in [
                recording("prod_1"),
                held_by_class(&brought),
                held_by_class(&fixture::class()),
                claim(&fixture::RUNNING, annotated),
                claim(&[], json!({})),
            ] {
                assert!(!leaked(&profile, held));
            }
        }
        for profile in [
            made("prod_1", "/karpenter/r/prod/general/", "r"),
            made("prod_1", "/karpenter/r/prod-2/old-uid/", "r"),
            made("prod_1", "/", "another-region"),
            made("prod_nodes", "/", "r"),
            Profile { tags: Default::default(), ..made("prod_1", "/karpenter/r/prod/old-uid/", "r") },
        ] {
            assert!(!leaked(&profile, recording("prod_2")), "{profile:?}");
        }
    }
}
