//! What is read from a live cluster. The caller makes the calls, so this crate needs no client.

use anyhow::{Result, ensure};
use k8s_openapi::api::{apps::v1 as apps, core::v1 as core, node, scheduling, storage};
use keelson_api::karpenter::{CapacityBuffer, EC2NodeClass, NodeOverlay, NodePool};
use kube::Resource;
use kube::api::{ApiResource, DynamicObject};
use serde_json::{Value, json};

use crate::input::Document;
use crate::manifests::check_name;
use crate::text::printable;
use crate::workloads::MOST_PODS;
use crate::{Notes, Settings};

/// Room for as many other objects as pods.
const MOST_OBJECTS: usize = 2 * MOST_PODS;

/// A cluster's objects, as far as plans depend on them.
#[derive(Default)]
pub struct Listing {
    pub(crate) documents: Vec<Document>,
    pub(crate) notes: Notes,
}

/// One list to make.
pub struct Wanted {
    pub resource: ApiResource,
    /// `None` for the whole cluster.
    pub namespace: Option<String>,
    /// Whether a report without it would mean nothing.
    pub is_essential: bool,
}

impl Wanted {
    /// The lists that every simulation makes.
    pub fn always(settings: &Settings) -> Result<Vec<Self>> {
        let chosen = settings.namespace.as_deref();
        chosen.map_or(Ok(()), |name| check_name("--namespace", name))?;
        Ok(vec![
            Self { is_essential: true, ..Self::of::<core::Pod>(chosen) },
            // After the pods, so that the node of each is listed, however new it is.
            Self { is_essential: chosen.is_none(), ..Self::of::<core::Node>(None) },
            Self::of::<apps::DaemonSet>(None),
            Self::of::<NodePool>(None),
            Self::of::<EC2NodeClass>(None),
            Self::of::<NodeOverlay>(None),
            Self::of::<CapacityBuffer>(chosen),
            Self::of::<core::Namespace>(None),
            Self::of::<core::PersistentVolumeClaim>(chosen),
            Self::of::<core::PersistentVolume>(None),
            Self::of::<storage::v1::StorageClass>(None),
            Self::of::<core::LimitRange>(chosen),
            Self::of::<node::v1::RuntimeClass>(None),
            Self::of::<scheduling::v1::PriorityClass>(None),
        ])
    }

    /// The lists of what the buffers in a listing take their pods from.
    pub fn for_buffers(listing: &Listing, settings: &Settings) -> Vec<Self> {
        let buffers = listing.documents.iter().filter(|document| document.kind == "CapacityBuffer");
        let kinds: Vec<_> = buffers
            .map(|buffer| buffer.body["spec"]["scalableRef"]["kind"].as_str().unwrap_or("PodTemplate"))
            .collect();
        let chosen = settings.namespace.as_deref();
        let all = [
            Self::of::<core::PodTemplate>(chosen),
            Self::of::<apps::Deployment>(chosen),
            Self::of::<apps::ReplicaSet>(chosen),
            Self::of::<apps::StatefulSet>(chosen),
        ];
        all.into_iter().filter(|wanted| kinds.contains(&wanted.resource.kind.as_str())).collect()
    }

    fn of<T: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Self {
        let namespace = namespace.map(str::to_owned);
        Self { resource: ApiResource::erase::<T>(&()), namespace, is_essential: false }
    }
}

impl Listing {
    pub fn add(&mut self, wanted: &Wanted, mut object: DynamicObject) -> Result<()> {
        ensure!(self.documents.len() < MOST_OBJECTS, "the cluster has more than {MOST_OBJECTS} objects");
        let ApiResource { api_version, kind, .. } = wanted.resource.clone();
        let namespace = object.metadata.namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
        let name = object.metadata.name.as_deref().unwrap_or_default();
        let place = printable(&format!("the cluster's {kind} {namespace}{name}"));
        object.metadata.managed_fields = None;
        let mut body = serde_json::to_value(object)?;
        slim(&kind, &mut body);
        self.documents.push(Document { place, api_version, kind, body });
        Ok(())
    }

    /// Records a list that the reader's role does not allow.
    pub fn forbid(&mut self, wanted: &Wanted) {
        let plural = &wanted.resource.plural;
        self.notes.insert(format!("you may not list {plural}, so the plan takes no account of them"));
    }
}

/// Drops the bulk of the kinds that are many, none of which a plan reads.
fn slim(kind: &str, body: &mut Value) {
    let remove =
        |holder: &mut Value, field: &str| holder.as_object_mut().map(|members| members.remove(field));
    if kind == "Node" {
        remove(&mut body["status"], "images");
    } else if kind == "Pod" {
        body["status"] = json!({"phase": body["status"]["phase"]});
        remove(&mut body["metadata"], "annotations");
        for list in ["containers", "initContainers"] {
            for container in body["spec"][list].as_array_mut().into_iter().flatten() {
                if let Some(members) = container.as_object_mut() {
                    members.retain(|field, _| {
                        ["name", "resources", "ports", "restartPolicy"].contains(&&**field)
                    });
                }
            }
        }
    }
}
