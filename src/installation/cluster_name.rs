//! The name that a controller outside the cluster goes by, as its ownership tags give it.

use keelson_runtime::Context;
use keelson_runtime::kubernetes::call;
use keelson_runtime::manager::Manager;
use keelson_runtime::reconcile::ownership::{CLUSTER, UID};
use kube::api::ListParams;

use crate::cluster::Objects;
use crate::services::SERVICES;

/// Of each kind. The others may be in other accounts, or be ACK's.
const OBJECTS_TRIED: u32 = 5;

/// A tag counts only beside the UID of an object in this cluster. Failures are left to the command.
pub async fn in_tags(context: &Context) -> Option<String> {
    for service in SERVICES {
        for &kind in service.kinds {
            let api = Objects::new(&context.kube, kind.api_resource()).api(None);
            let listed = call("list", api.list(&ListParams::default().limit(OBJECTS_TRIED))).await;
            for object in listed.into_iter().flatten() {
                let Some(id) = object.data["status"][kind.id_field].as_str() else { continue };
                let manager = Manager::new(kind, (service.connect)(context.aws.clone()));
                let resource = manager.get(id).await.ok()?;
                if let Some(own) = resource.filter(|it| it.tag(UID) == object.metadata.uid.as_deref()) {
                    return crate::run::cluster_name(own.tag(CLUSTER)?).ok();
                }
            }
        }
    }
    None
}
