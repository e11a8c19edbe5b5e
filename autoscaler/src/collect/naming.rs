//! Tags each instance with the names of its node and claim. A launch cannot, since claims share it.

use std::sync::Arc;

use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{annotation, condition as types, tag};
use keelson_runtime::aws::Cause;
use kube::{Resource, ResourceExt};

use crate::cluster::{ClaimExt, Cluster};
use crate::fault::Fault;
use crate::node_class::Tags;
use crate::shared::Shared;

const NAME: &str = "Name";

pub async fn tag_instances(shared: &Shared) -> Result<(), Fault> {
    let untagged: Vec<_> = {
        let cluster = shared.cluster();
        cluster
            .own_claims()
            .filter_map(|claim| Some((claim.clone(), missing_tags(&cluster, claim)?)))
            .collect()
    };
    let mut outcome = Ok(());
    for (claim, tags) in untagged {
        match shared.cloud.tag(&[claim.instance_id().unwrap_or_default().to_owned()], &tags).await {
            Ok(()) => outcome = outcome.and(mark(shared, &claim).await),
            Err(error) if error.cause.is_passing() => return Err(error.into()),
            Err(error) if error.cause == Cause::NotFound => {}
            Err(error) => shared.warn(&claim.object_ref(&()), "FailedTagging", &error.to_string()),
        }
    }
    outcome
}

/// A name that the class gives its instances stays.
fn missing_tags(cluster: &Cluster, claim: &NodeClaim) -> Option<Tags> {
    if !claim.is(types::REGISTERED) || claim.is_deleting() || claim.annotation(annotation::TAGGED).is_some() {
        return None;
    }
    let class = cluster.classes.get(&claim.spec.node_class_ref.name)?;
    let name = claim.status.as_ref()?.node_name.clone().filter(|_| !class.spec.tags.contains_key(NAME));
    let tags = [(tag::NODE_CLAIM, claim.name_any())].into_iter().chain(name.map(|name| (NAME, name)));
    Some(tags.map(|(key, value)| (key.to_owned(), value)).collect())
}

/// A starting claim changes often. After a conflict, the next round tags the instance again.
async fn mark(shared: &Shared, claim: &Arc<NodeClaim>) -> Result<(), Fault> {
    let latest = shared.cluster().claims.get(&claim.name_any()).filter(|it| it.uid() == claim.uid()).cloned();
    let mark = |claim: &mut NodeClaim| {
        drop(claim.annotations_mut().insert(annotation::TAGGED.into(), "true".into()))
    };
    match shared.edit(latest.as_ref().unwrap_or(claim), mark).await {
        Err(error) if error.is_conflict() => shared.wake.naming.notify_one(),
        Err(error) if !error.is_not_found() => return Err(error.into()),
        _ => {}
    }
    Ok(())
}
