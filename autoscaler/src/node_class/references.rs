//! The Subnet and SecurityGroup objects that a class names. A controller knows them from the kinds that it runs.
//! A preview runs none, so it reads them.

use std::collections::HashMap;

use futures::future::join_all;
use keelson_api::condition::{self, Condition, READY, Status};
use keelson_api::karpenter::EC2NodeClass;
use keelson_runtime::directory::{Directory, Needs, ObjectKey};
use keelson_runtime::kind::Kind;
use keelson_runtime::kubernetes;
use keelson_runtime::problem::Reason;
use kube::Api;
use kube::api::DynamicObject;
use serde::Deserialize;

use super::{network, profile_object};
use crate::fault::Fault;
use crate::shared::Shared;

pub enum References {
    Running(Directory),
    Read(HashMap<ObjectKey, Result<DynamicObject, Fault>>),
}

impl References {
    pub async fn of(shared: &Shared, class: &EC2NodeClass) -> Self {
        if !shared.is_preview() {
            return Self::Running(shared.context.directory.clone());
        }
        let keys = network::targets(class);
        let objects = join_all(keys.iter().map(|key| read(shared, key))).await;
        Self::Read(keys.into_iter().zip(objects).collect())
    }

    /// The ID of the resource behind an object, or why it cannot be used.
    pub fn resolve(&self, key: &ObjectKey, needs: Needs) -> Result<String, Fault> {
        match self {
            Self::Running(directory) => Ok(directory.resolve(key, needs)?),
            Self::Read(objects) => match objects.get(key) {
                Some(object) => usable_id(key, object.as_ref().map_err(Fault::clone)?, needs),
                None => Err(not_found(key)),
            },
        }
    }
}

/// The objects that the class names and that exist, but are not ready.
pub async fn unready_targets(shared: &Shared, class: &EC2NodeClass) -> Vec<ObjectKey> {
    let is_unready = |fault: Fault| fault.reason == Reason::ReferenceNotReady.as_str();
    let (known, mut keys) = (References::of(shared, class).await, network::targets(class));
    keys.retain(|key| known.resolve(key, Needs::Ready).is_err_and(is_unready));
    if let Some(key) = profile_object::key(class)
        && profile_object::name(shared, class).await.is_err_and(is_unready)
    {
        keys.push(key);
    }
    keys
}

fn kind_of(key: &ObjectKey) -> &'static Kind {
    let (subnet, group) = (&keelson_ec2::subnet::KIND, &keelson_ec2::security_group::KIND);
    if key.kind == subnet.name { subnet } else { group }
}

async fn read(shared: &Shared, key: &ObjectKey) -> Result<DynamicObject, Fault> {
    if !kubernetes::is_name(&key.namespace) || !kubernetes::is_name(&key.name) {
        return Err(not_found(key));
    }
    let api = Api::namespaced_with(shared.context.kube.clone(), &key.namespace, &kind_of(key).api_resource());
    kubernetes::get(&key.to_string(), &api, &key.name).await?.ok_or_else(|| not_found(key))
}

fn not_found(key: &ObjectKey) -> Fault {
    Fault::new(Reason::ReferenceNotFound.as_str(), format!("{key} does not exist"))
}

fn usable_id(key: &ObjectKey, object: &DynamicObject, needs: Needs) -> Result<String, Fault> {
    let not_ready = |why: &str| Fault::new(Reason::ReferenceNotReady.as_str(), format!("{key} {why}"));
    let status = &object.data["status"];
    if needs == Needs::Ready {
        if object.metadata.deletion_timestamp.is_some() {
            return Err(not_ready("is being deleted"));
        }
        let conditions = Vec::<Condition>::deserialize(&status["conditions"]).unwrap_or_default();
        // ACK names no generation, and its older releases have no Ready.
        let ready = [READY, "ACK.ResourceSynced"].into_iter().find_map(|it| condition::find(&conditions, it));
        match ready.filter(|it| [None, object.metadata.generation].contains(&it.observed_generation)) {
            Some(ready) if ready.status == Status::True => {}
            Some(ready) => return Err(not_ready(&format!("is not ready: {}", ready.message))),
            None => return Err(not_ready("is not ready: its latest spec has not been applied yet")),
        }
    }
    let id = status[kind_of(key).id_field].as_str().filter(|id| !id.is_empty());
    id.map(str::to_owned).ok_or_else(|| not_ready("has no ID yet"))
}
