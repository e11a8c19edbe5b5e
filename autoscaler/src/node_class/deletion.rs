//! A deleted class waits for its claims, then takes its launch templates and profiles with it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use keelson_api::condition::{self, READY, Status};
use keelson_api::karpenter::EC2NodeClass;
use keelson_api::karpenter::names::finalizer;
use kube::{Resource, ResourceExt};
use tokio::time::timeout;

use super::profile;
use crate::cluster::has_finalizer;
use crate::fault::Fault;
use crate::shared::Shared;
use crate::uninstall;
use crate::wording::listed;

pub(super) const CLEAN_UP_INCOMPLETE: &str = "CleanUpIncomplete";
/// How long to look for things that the class is not known to have made.
const SEARCH_PATIENCE: Duration = Duration::from_secs(10);

pub async fn finalize(shared: &Shared, class: &Arc<EC2NodeClass>) -> Result<Duration, Fault> {
    if !has_finalizer(&**class, finalizer::NODE_CLASS) {
        return Ok(Duration::MAX);
    }
    if !uninstall::is_leaving::<EC2NodeClass>(shared).await? {
        let claims = claims_of(shared, &class.name_any());
        if !claims.is_empty() {
            let waiting = format!("it is being deleted, and waits for the NodeClaims {}", listed(&claims));
            report(shared, class, &Fault::new("WaitingOnNodeClaimTermination", waiting)).await?;
            return Ok(Duration::from_secs(60));
        }
        if let Err(fault) = clean_up(shared, class).await {
            report(shared, class, &fault).await?;
            return Err(fault);
        }
    }
    shared.remove_finalizer(class, finalizer::NODE_CLASS).await?;
    Ok(Duration::MAX)
}

/// A claim that cannot be read may be one of them.
pub fn claims_of(shared: &Shared, class: &str) -> Vec<String> {
    let cluster = shared.cluster();
    let own = cluster.claims.iter().filter(|claim| claim.spec.node_class_ref.ec2_name() == Some(class));
    own.map(|claim| claim.name_any())
        .chain(cluster.claims.unreadable().map(|(name, _)| name.to_owned()))
        .collect()
}

/// A failure holds the class back only if something is known to be left. So a class that never
/// worked, such as for want of permissions, can always be deleted.
async fn clean_up(shared: &Shared, class: &EC2NodeClass) -> Result<(), Fault> {
    let name = class.name_any();
    let searched = or_give_up(shared, class, "launch templates", shared.templates.adopt(shared));
    let profiles = async {
        let made =
            class.spec.role.is_some() && class.status.as_ref().is_some_and(|s| s.instance_profile.is_some());
        if made {
            return profile::delete_all(shared, class).await;
        }
        if !shared.options.isolated_vpc {
            or_give_up(shared, class, "instance profiles", profile::delete_all(shared, class)).await;
        }
        Ok(())
    };
    let ((), profiles) = tokio::join!(searched, profiles);
    shared.templates.delete_where(shared, |template| template.class == name).await.and(profiles)
}

async fn or_give_up(
    shared: &Shared,
    class: &EC2NodeClass,
    what: &str,
    work: impl Future<Output = Result<(), Fault>>,
) {
    let why = match timeout(SEARCH_PATIENCE, work).await {
        Ok(Ok(())) => return,
        Ok(Err(fault)) => fault.message,
        Err(_) => format!("AWS did not answer in {} s", SEARCH_PATIENCE.as_secs()),
    };
    shared.warn(
        &class.object_ref(&()),
        CLEAN_UP_INCOMPLETE,
        &format!("cannot look for left-over {what}: {why}"),
    );
}

async fn report(shared: &Shared, class: &Arc<EC2NodeClass>, fault: &Fault) -> Result<(), Fault> {
    let update = |class: &mut EC2NodeClass| {
        let conditions = &mut class.status.get_or_insert_default().conditions;
        condition::set(
            conditions,
            fault.condition(READY, Status::False),
            class.metadata.generation,
            Timestamp::now(),
        );
    };
    shared.edit(class, update).await?;
    Ok(())
}
