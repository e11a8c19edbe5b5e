//! The instance profile of a class: the user's own, or one that is made for the class's role.

use std::time::Duration;

use keelson_api::karpenter::EC2NodeClass;
use keelson_api::karpenter::names::tag;
use keelson_runtime::aws::{AwsError, Cause};
use kube::{Resource, ResourceExt};
use serde_json::json;
use tokio::time::timeout;

use super::deletion::CLEAN_UP_INCOMPLETE;
use super::profile_check::ProfileCheck;
use super::profile_object;
use crate::aws::{Cloud, Profile};
use crate::fault::Fault;
use crate::identity;
use crate::shared::Shared;

pub(super) const NOT_FOUND: &str = "InstanceProfileNotFound";
const HINT_PATIENCE: Duration = Duration::from_secs(20);

pub(super) async fn ensure(
    shared: &Shared,
    class: &EC2NodeClass,
    check: &mut ProfileCheck,
) -> Result<String, Fault> {
    let (name, field) =
        match (&class.spec.role, &class.spec.instance_profile, &class.spec.instance_profile_ref) {
            (Some(role), None, None) => {
                return for_role(shared, class, role).await.map_err(|f| f.at(&format!("spec.role {role}")));
            }
            (None, Some(name), None) => (name.clone(), "spec.instanceProfile"),
            (None, None, Some(_)) => {
                let field = "spec.instanceProfileRef";
                (profile_object::name(shared, class).await.map_err(|f| f.at(field))?, field)
            }
            _ => {
                return Err(Fault::new(
                    "InvalidSpec",
                    "exactly one of spec.role, spec.instanceProfile and spec.instanceProfileRef is needed",
                ));
            }
        };
    if !shared.options.isolated_vpc {
        check.refresh(&name, || why_missing(shared.cloud.clone(), name.clone(), field)).await?;
    }
    Ok(name)
}

/// Deletes every profile that was made for the class, those of earlier roles included. One that something else
/// uses, or may use, is left to be collected.
pub(super) async fn delete_all(shared: &Shared, class: &EC2NodeClass) -> Result<(), Fault> {
    let (cloud, path) = (&shared.cloud, path(shared, class));
    let mut made = cloud.profiles_under(&path).await?;
    if class.spec.role.is_some() && !made.iter().any(|it| Some(&*it.name) == recorded(class)) {
        made.extend(inherited(shared, class).await?);
    }
    for profile in made {
        let is_named =
            |other: &EC2NodeClass| other.uid() != class.uid() && names(other).any(|it| it == profile.name);
        if shared.cluster().classes.iter().any(|other| is_named(other)) {
            continue;
        }
        match fate(cloud.is_profile_in_use(&profile).await, profile.path == path)? {
            Fate::InUse => {}
            Fate::Unused => cloud.delete_profile(&profile).await?,
            Fate::Unchecked(error) => {
                let message = format!(
                    "the instance profile {} is left to be collected, since it may be in use: {}",
                    profile.name,
                    Fault::from(error)
                );
                shared.warn(&class.object_ref(&()), CLEAN_UP_INCOMPLETE, &message);
            }
        }
    }
    Ok(())
}

enum Fate {
    InUse,
    Unused,
    Unchecked(AwsError),
}

/// A class that could never reach EC2 must not be held back by a profile that the sweep will find by its path.
fn fate(is_in_use: Result<bool, AwsError>, is_under_own_path: bool) -> Result<Fate, AwsError> {
    match is_in_use {
        Ok(true) => Ok(Fate::InUse),
        Ok(false) => Ok(Fate::Unused),
        Err(error) if is_under_own_path => Ok(Fate::Unchecked(error)),
        Err(error) => Err(error),
    }
}

/// The profiles that a class asks for or has on record.
pub fn names(class: &EC2NodeClass) -> impl Iterator<Item = &str> {
    recorded(class).into_iter().chain(class.spec.instance_profile.as_deref())
}

/// The class of a profile that has all the tags which an autoscaler of this cluster and region gives.
pub fn class_in<'a>(profile: &'a Profile, cluster: &str, region: &str) -> Option<&'a str> {
    let has = |key: &str, value: &str| profile.tags.get(key).is_some_and(|it| it == value);
    let (key, owned) = identity::cluster_tag(cluster);
    profile
        .tags
        .get(tag::NODE_CLASS)
        .filter(|_| has(&key, &owned) && has(tag::REGION, region))
        .map(String::as_str)
}

/// The path that a class's UID is added to.
pub fn cluster_path(cluster: &str, region: &str) -> String {
    format!("/karpenter/{region}/{cluster}/")
}

fn recorded(class: &EC2NodeClass) -> Option<&str> {
    class.status.as_ref()?.instance_profile.as_deref()
}

/// The profile in status, if it was made for the class. Karpenter may have made it, under a name that cannot be
/// worked out and once at the path `/`. A class that was restored from a backup has another UID.
async fn inherited(shared: &Shared, class: &EC2NodeClass) -> Result<Option<Profile>, AwsError> {
    let Some(name) = recorded(class) else { return Ok(None) };
    Ok(shared.cloud.profile(name).await?.filter(|profile| {
        profile.path == path(shared, class)
            || class_in(profile, &shared.context.cluster_name, shared.cloud.region())
                == Some(&class.name_any())
    }))
}

async fn why_missing(cloud: Cloud, name: String, field: &str) -> Result<Option<String>, Fault> {
    if cloud.profile(&name).await?.is_some() {
        return Ok(None);
    }
    Ok(Some(format!(
        "{field}: IAM has no profile {name}{}",
        nearest(&cloud, &name, |it| Some(it.name)).await
    )))
}

async fn for_role(shared: &Shared, class: &EC2NodeClass, role: &str) -> Result<String, Fault> {
    let (cloud, cluster, path) = (&shared.cloud, &shared.context.cluster_name, path(shared, class));
    let role = role.rsplit('/').next().unwrap_or(role);
    if let Some(profile) = inherited(shared, class).await?.filter(|it| it.role.as_deref() == Some(role)) {
        return Ok(profile.name);
    }
    let name = name_for(cluster, &path, role);
    let existing = cloud.profile(&name).await?;
    let has_role = existing.as_ref().is_some_and(|profile| profile.role.as_deref() == Some(role));
    if shared.is_preview() {
        // The stock policy does not allow this question, so only a clear "no" counts.
        let is_missing = !has_role && matches!(cloud.has_role(role).await, Ok(false));
        return if is_missing { Err(no_such_role(cloud, role).await) } else { Ok(name) };
    }
    if existing.is_none() {
        let mut tags = identity::class_tags(cluster, &class.name_any(), &class.spec);
        tags.insert(tag::REGION.to_owned(), cloud.region().to_owned());
        cloud.create_profile(&name, &path, &tags).await?;
    }
    if !has_role {
        match cloud.add_role(&name, role).await {
            // The same code is given for a profile that IAM does not know yet.
            Err(error) if error.cause == Cause::NotFound && !error.message.contains(&name) => {
                return Err(no_such_role(cloud, role).await);
            }
            outcome => outcome?,
        }
    }
    Ok(name)
}

async fn no_such_role(cloud: &Cloud, role: &str) -> Fault {
    let hint = nearest(cloud, role, |profile| profile.role).await;
    Fault::new("NodeRoleNotFound", format!("IAM has no such role{hint}"))
}

/// Among profiles, or their roles: the stock policy does not allow listing roles.
async fn nearest(cloud: &Cloud, wanted: &str, name_of: fn(Profile) -> Option<String>) -> String {
    let listed = timeout(HINT_PATIENCE, cloud.profiles_under("/")).await;
    let names = listed.into_iter().flatten().flatten().filter_map(name_of);
    let scored = names.map(|name| (strsim::damerau_levenshtein(&name, wanted), name));
    let nearest = scored.filter(|(distance, _)| (1..=wanted.len() / 3).contains(distance)).min();
    nearest.map(|(_, name)| format!("; the nearest is {name}")).unwrap_or_default()
}

fn path(shared: &Shared, class: &EC2NodeClass) -> String {
    let start = cluster_path(&shared.context.cluster_name, shared.cloud.region());
    format!("{start}{}/", class.uid().unwrap_or_default())
}

/// The same for every attempt, so a lost reply makes no second profile. EKS's 100 characters for a
/// cluster's name keep it within IAM's 128.
fn name_for(cluster: &str, path: &str, role: &str) -> String {
    format!("{cluster}_{}", keelson_runtime::util::digest(&json!([path, role])))
}

#[cfg(test)]
mod tests {
    use keelson_runtime::aws::Operation;

    use super::*;

    #[test]
    fn a_profile_is_deleted_only_when_ec2_says_that_it_is_unused() {
        let failed = || Err(AwsError::bad_reply(Operation::idempotent("ec2", "DescribeInstances"), ""));
        assert!(matches!(fate(Ok(false), true), Ok(Fate::Unused)));
        assert!(matches!(fate(Ok(true), true), Ok(Fate::InUse)));
        assert!(matches!(fate(failed(), true), Ok(Fate::Unchecked(_))));
        assert!(fate(failed(), false).is_err());
    }

    #[test]
    fn the_name_is_pinned() {
        assert_eq!(
            name_for("prod", "/karpenter/us-east-1/prod/uid/", "nodes"),
            "prod_7cf57a5a0e4daf1792c9063f"
        );
    }
}
