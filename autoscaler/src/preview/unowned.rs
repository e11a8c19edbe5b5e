//! What has the tags of this cluster's autoscaler, and belongs to no claim or class.

use std::fmt;

use serde::Serialize;

use super::Preview;
use crate::collect::{leaks, profiles};
use crate::fault::Fault;
use crate::shared::Shared;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Sort {
    Instance,
    LaunchTemplate,
    InstanceProfile,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Unowned {
    pub sort: Sort,
    /// The name, for a profile.
    pub id: String,
    pub why: String,
}

impl fmt::Display for Sort {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Instance => "instance",
            Self::LaunchTemplate => "launch template",
            Self::InstanceProfile => "instance profile",
        })
    }
}

impl Preview {
    /// A controller that has a class to look after removes them all.
    pub async fn unowned(&self) -> Result<Vec<Unowned>, Fault> {
        let shared = &self.shared;
        let (instances, templates, profiles) =
            Box::pin(async { tokio::join!(instances(shared), templates(shared), profiles(shared)) }).await;
        Ok([instances?, templates?, profiles?].concat())
    }
}

pub(super) async fn instances(shared: &Shared) -> Result<Vec<Unowned>, Fault> {
    let leaked = leaks::find(shared).await?.into_iter().map(|it| Unowned {
        sort: Sort::Instance,
        why: format!(
            "this {} in {} has no NodeClaim, and no Node that takes pods",
            it.instance_type, it.zone
        ),
        id: it.id,
    });
    Ok(leaked.collect())
}

/// Only a running controller knows which of a living class's templates it has used lately.
pub(super) async fn templates(shared: &Shared) -> Result<Vec<Unowned>, Fault> {
    let listed = shared.cloud.templates_of_cluster(&shared.context.cluster_name).await?;
    let cluster = shared.cluster();
    let classless =
        listed.into_iter().filter(|it| cluster.classes.uid(&it.class).is_none()).map(|it| Unowned {
            sort: Sort::LaunchTemplate,
            why: format!("{} was made for the EC2NodeClass {}, which does not exist", it.name, it.class),
            id: it.id,
        });
    Ok(classless.collect())
}

pub(super) async fn profiles(shared: &Shared) -> Result<Vec<Unowned>, Fault> {
    let mut unused = Vec::new();
    for profile in profiles::find(shared).await? {
        if !shared.cloud.is_profile_in_use(&profile).await? {
            let why = "no EC2NodeClass, NodeClaim or instance has it".to_owned();
            unused.push(Unowned { sort: Sort::InstanceProfile, id: profile.name, why });
        }
    }
    Ok(unused)
}
