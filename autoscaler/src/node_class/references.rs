//! The Subnet and SecurityGroup objects that a class names. A controller knows them from the kinds that it runs.
//! Beside ACK or in a preview it runs none, so it reads them.

use std::collections::HashMap;

use futures::future::join_all;
use keelson_api::karpenter::EC2NodeClass;
use keelson_runtime::directory::{Directory, Needs, ObjectKey};
use keelson_runtime::kind::Kind;
use keelson_runtime::kubernetes;
use keelson_runtime::problem::Reason;
use keelson_runtime::reconcile::inspect::View;
use kube::Api;
use kube::api::DynamicObject;

use super::{network, profile_object};
use crate::fault::Fault;
use crate::shared::Shared;

pub type Reads = HashMap<ObjectKey, Result<DynamicObject, Fault>>;

pub enum References {
    Running(Directory),
    Read(Reads),
}

impl References {
    pub async fn of(shared: &Shared, class: &EC2NodeClass) -> Self {
        let (directory, keys) = (&shared.context.directory, network::targets(class));
        if !shared.is_preview() && !keys.iter().any(|key| directory.is_left_to_others(key.kind)) {
            return Self::Running(directory.clone());
        }
        let objects = join_all(keys.iter().map(|key| read(shared, key))).await;
        Self::Read(keys.into_iter().zip(objects).collect())
    }

    /// A read that has met a passing fault gives way to the `last` one, which is then brought up to date.
    pub fn bridged_by(mut self, last: &mut Reads) -> Self {
        if let Self::Read(reads) = &mut self {
            let failed = |read: &Result<_, Fault>| read.as_ref().is_err_and(|fault| fault.passing);
            for (key, read) in reads.iter_mut().filter(|(_, read)| failed(read)) {
                if let Some(earlier) = last.remove(key).filter(|earlier| !failed(earlier)) {
                    *read = earlier;
                }
            }
            last.clone_from(reads);
        }
        self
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

/// The objects that the class names and cannot use, with the cause.
pub async fn unusable_targets(shared: &Shared, class: &EC2NodeClass) -> Vec<(ObjectKey, Fault)> {
    let known = References::of(shared, class).await;
    let with_fault = |key| known.resolve(&key, Needs::Ready).err().map(|fault| (key, fault));
    let mut unusable: Vec<_> = network::targets(class).into_iter().filter_map(with_fault).collect();
    if let Some(key) = profile_object::key(class) {
        unusable.extend(profile_object::name(shared, class).await.err().map(|fault| (key, fault)));
    }
    unusable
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
    let view = View::new(kind_of(key), object);
    let entry = view.entry();
    entry.id.filter(|_| view.meets(needs)).ok_or_else(|| {
        let why = match entry.not_ready {
            _ if entry.deleting => "is being deleted".to_owned(),
            Some(why) => format!("is not ready: {why}"),
            None => "has no ID yet".to_owned(),
        };
        Fault::new(Reason::ReferenceNotReady.as_str(), format!("{key} {why}"))
    })
}

#[cfg(test)]
mod tests {
    use keelson_runtime::directory::KindName;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_last_read_bridges_an_outage_and_no_deletion() {
        let key = ObjectKey::new(KindName { group: "ec2.services.k8s.aws", kind: "Subnet" }, "default", "a");
        let subnet = json!({"metadata": {"name": "a"}, "status": {"subnetID": "subnet-1"}});
        let (outage, mut last) = (|| Err(Fault::passing("TimedOut", "")), Reads::new());
        let mut id_after = |read| {
            let known = References::Read([(key.clone(), read)].into()).bridged_by(&mut last);
            known.resolve(&key, Needs::Id).unwrap_or_else(|fault| fault.reason)
        };
        assert_eq!(id_after(outage()), "TimedOut");
        assert_eq!(id_after(Ok(serde_json::from_value(subnet).unwrap())), "subnet-1");
        assert_eq!([id_after(outage()), id_after(outage())], ["subnet-1"; 2]);
        assert_eq!([id_after(Err(not_found(&key))), id_after(outage())], ["ReferenceNotFound"; 2]);
    }
}
