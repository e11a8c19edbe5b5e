//! The InstanceProfile object that a class names. It is read from the API server, because another release
//! of keelson, or ACK, may be what runs that kind.

use keelson_api::condition::SYNCED;
use keelson_api::karpenter::EC2NodeClass;
use keelson_runtime::aws::arn::Arn;
use keelson_runtime::directory::{KindName, ObjectKey};
use keelson_runtime::problem::Reason;
use keelson_runtime::{kubernetes, path};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};

use crate::fault::Fault;
use crate::shared::Shared;

const KIND: KindName = KindName { group: "iam.services.k8s.aws", kind: "InstanceProfile" };

pub fn key(class: &EC2NodeClass) -> Option<ObjectKey> {
    let reference = class.spec.instance_profile_ref.as_ref()?;
    Some(ObjectKey::new(KIND, reference.namespace()?, reference.name()?))
}

/// The name of its profile in IAM.
pub async fn name(shared: &Shared, class: &EC2NodeClass) -> Result<String, Fault> {
    let key = key(class).filter(|key| kubernetes::is_name(&key.namespace) && kubernetes::is_name(&key.name));
    let key = key.ok_or_else(|| Fault::new("InvalidSpec", "it needs a name and a namespace"))?;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(KIND.group, "v1alpha1", KIND.kind));
    let api = Api::namespaced_with(shared.context.kube.clone(), &key.namespace, &resource);
    let object = kubernetes::get(&key.to_string(), &api, &key.name).await?;
    let in_use = class.status.as_ref().and_then(|status| status.instance_profile.as_deref());
    let account = shared.context.aws.account().await?;
    name_in(object.as_ref(), &account.id, in_use)
        .map_err(|(reason, why)| Fault::new(reason.as_str(), format!("{key} {why}")))
}

/// A profile that is `in_use` need not be ready: one whose tags are being updated still serves nodes.
fn name_in(
    object: Option<&DynamicObject>,
    account: &str,
    in_use: Option<&str>,
) -> Result<String, (Reason, String)> {
    let object = object.ok_or((Reason::ReferenceNotFound, "does not exist".to_owned()))?;
    let arn = path::text(&object.data, "status.ackResourceMetadata.arn").unwrap_or_default();
    let (owner, name) = (Arn::parse(arn).map(|arn| arn.account), arn.rsplit_once('/').map(|(_, name)| name));
    let conditions = path::all(&object.data, "status.conditions[]");
    let synced = conditions.into_iter().find(|it| it["type"] == SYNCED);
    match (owner, name) {
        (Some(owner), _) if owner != account => {
            Err((Reason::InvalidSpec, format!("is in account {owner}, and nodes are launched in {account}")))
        }
        (_, Some(name)) if in_use == Some(name) => Ok(name.to_owned()),
        _ if object.metadata.deletion_timestamp.is_some() => {
            Err((Reason::ReferenceNotReady, "is being deleted".to_owned()))
        }
        (_, Some(name)) if synced.is_some_and(|it| it["status"] == "True") => Ok(name.to_owned()),
        _ => {
            let why =
                synced.and_then(|it| it["message"].as_str()).unwrap_or("no controller has reported on it");
            Err((Reason::ReferenceNotReady, format!("is not ready: {why}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_profile_must_be_in_this_account_and_ready_unless_it_is_in_use() {
        let name = |synced: &str, account, in_use| {
            let status = json!({
                "ackResourceMetadata": {"arn": "arn:aws:iam::1:instance-profile/team/nodes"},
                "conditions": [{"type": "ACK.ResourceSynced", "status": synced, "message": "no role"}],
            });
            let object = serde_json::from_value(json!({"metadata": {}, "status": status})).unwrap();
            name_in(Some(&object), account, in_use).unwrap_or_else(|(_, why)| why)
        };
        assert_eq!(name("True", "1", None), "nodes");
        assert_eq!(name("False", "1", Some("nodes")), "nodes");
        assert_eq!(name("False", "1", Some("earlier")), "is not ready: no role");
        assert!(name("True", "2", Some("nodes")).starts_with("is in account 1"));
    }
}
