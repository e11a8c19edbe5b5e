//! The objects of the files and of the cluster, sorted by kind.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::{apps::v1 as apps, batch::v1 as batch, core::v1 as core, node, scheduling, storage};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use keelson_api::karpenter::names::CLASS_GROUP;
use keelson_api::karpenter::{CapacityBuffer, EC2NodeClass, NodeOverlay, NodePool};
use keelson_planner::labels;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cluster::Listing;
use crate::input::{Document, Source, Typed, read_documents};
use crate::{Notes, Settings};

const LONGEST_NAME: usize = 253;

pub(crate) struct Found<T> {
    /// The file, and the object in it.
    pub place: String,
    pub object: T,
    /// Whether it tells what a cluster has now, and not what somebody means to apply.
    pub is_stored: bool,
}

macro_rules! manifests {
    ($($field:ident: $kind:ty,)*) => {
        #[derive(Default)]
        pub(crate) struct Manifests {
            $(pub $field: Vec<Found<$kind>>,)*
            /// The zones of each EC2NodeClass's subnets, where its status has them.
            pub class_zones: BTreeMap<String, BTreeSet<String>>,
            /// The architectures of each EC2NodeClass's images, where its status has them.
            pub class_architectures: BTreeMap<String, BTreeSet<String>>,
            /// Whether the objects describe a running cluster: they were listed from one, or include its nodes.
            pub is_cluster: bool,
        }

        impl Manifests {
            /// Returns whether the document is of a kind that plans depend on.
            fn take(&mut self, document: &Document, reader: &mut Reader<'_>) -> Result<bool> {
                Ok($(reader.read(document, &mut self.$field)?)||*)
            }
        }
    };
}

manifests! {
    deployments: apps::Deployment,
    replica_sets: apps::ReplicaSet,
    stateful_sets: apps::StatefulSet,
    daemon_sets: apps::DaemonSet,
    jobs: batch::Job,
    pods: core::Pod,
    nodes: core::Node,
    pod_templates: core::PodTemplate,
    pools: NodePool,
    classes: EC2NodeClass,
    overlays: NodeOverlay,
    buffers: CapacityBuffer,
    namespaces: core::Namespace,
    claims: core::PersistentVolumeClaim,
    volumes: core::PersistentVolume,
    storage_classes: storage::v1::StorageClass,
    limit_ranges: core::LimitRange,
    runtime_classes: node::v1::RuntimeClass,
    priority_classes: scheduling::v1::PriorityClass,
}

struct Reader<'a> {
    settings: &'a Settings,
    notes: &'a mut Notes,
    origin: Origin,
    /// The place and origin of each kind, namespace and name.
    seen: BTreeMap<[String; 3], (String, Origin)>,
    skipped_kinds: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// Manifests, or a dump of a cluster.
    File,
    /// A file that stands in for the live cluster's objects of the same names.
    Proposal,
    Cluster,
}

impl Manifests {
    pub fn read(
        sources: &[Source],
        listing: Option<Listing>,
        settings: &Settings,
        notes: &mut Notes,
    ) -> Result<Self> {
        let mut manifests = Self { is_cluster: listing.is_some(), ..Self::default() };
        let origin = if listing.is_some() { Origin::Proposal } else { Origin::File };
        let mut reader =
            Reader { settings, notes, origin, seen: BTreeMap::new(), skipped_kinds: BTreeSet::new() };
        for source in sources {
            let documents = read_documents(source)?;
            // A failed kubectl leaves one, which must not pass for a fleet that costs nothing.
            if documents.is_empty() {
                reader.notes.insert(format!("{} has no objects", source.name));
            }
            documents.into_iter().try_for_each(|document| manifests.add(&document, &mut reader))?;
        }
        match listing {
            None => ensure!(
                reader.seen.len() > manifests.nodes.len(),
                "the files have no workload and no NodePool"
            ),
            Some(Listing { documents, notes }) => {
                reader.origin = Origin::Cluster;
                reader.notes.extend(notes);
                documents.into_iter().try_for_each(|document| manifests.add(&document, &mut reader))?;
            }
        }
        if !reader.skipped_kinds.is_empty() {
            let kinds = Vec::from_iter(reader.skipped_kinds).join(", ");
            notes.insert(format!("these kinds are not simulated, and were skipped: {kinds}"));
        }
        manifests.is_cluster |= !manifests.nodes.is_empty();
        if manifests.is_cluster {
            manifests.drop_pools_of_other_providers(notes);
        }
        Ok(manifests)
    }

    fn add(&mut self, document: &Document, reader: &mut Reader<'_>) -> Result<()> {
        if has_finished(document) {
            reader.notes.insert(format!("{}s that have succeeded or failed were skipped", document.kind));
            return Ok(());
        }
        let nodes_before = self.nodes.len();
        if !self.take(document, reader).with_context(|| document.place.clone())? {
            reader.skipped_kinds.insert(document.kind.clone());
        } else if let Some(node) = self.nodes.get_mut(nodes_before) {
            node.object.status =
                document.size::<core::Node>().with_context(|| document.place.clone())?.status;
        } else if document.kind == "EC2NodeClass" {
            let subnets = document.body["status"]["subnets"].as_array().into_iter().flatten();
            let name = document.body["metadata"]["name"].as_str().unwrap_or_default();
            for zone in subnets.filter_map(|subnet| subnet["zone"].as_str()) {
                self.class_zones.entry(name.to_owned()).or_default().insert(zone.to_owned());
            }
            let images = document.body["status"]["amis"].as_array().into_iter().flatten();
            let architectures: Option<BTreeSet<_>> = images.map(architecture_of).collect();
            if let Some(architectures) = architectures.filter(|all| !all.is_empty()) {
                self.class_architectures.insert(name.to_owned(), architectures);
            }
        }
        Ok(())
    }

    /// EKS Auto Mode has NodePools too, whose labels mean nothing here.
    fn drop_pools_of_other_providers(&mut self, notes: &mut Notes) {
        let group = |pool: &NodePool| pool.spec.template.spec.node_class_ref.group.clone();
        for pool in self.pools.extract_if(.., |pool| group(&pool.object) != CLASS_GROUP) {
            notes.insert(format!("{} was skipped: its class is of {}", pool.place, group(&pool.object)));
        }
    }
}

/// Of an image in a class's status.
fn architecture_of(image: &Value) -> Option<String> {
    let mut requirements = image["requirements"].as_array()?.iter();
    let found = requirements.find(|it| it["key"] == labels::ARCH && it["operator"] == "In")?;
    let [only] = found["values"].as_array()?.as_slice() else { return None };
    only.as_str().map(str::to_owned)
}

/// Whether it is a Pod or a Job that needs no node any more.
fn has_finished(document: &Document) -> bool {
    let status = &document.body["status"];
    let ends = |condition: &Value| {
        condition["status"] == "True" && matches!(condition["type"].as_str(), Some("Complete" | "Failed"))
    };
    match (document.api_version.as_str(), document.kind.as_str()) {
        ("v1", "Pod") => matches!(status["phase"].as_str(), Some("Succeeded" | "Failed")),
        ("batch/v1", "Job") => status["conditions"].as_array().is_some_and(|all| all.iter().any(ends)),
        _ => false,
    }
}

impl Reader<'_> {
    fn read<T>(&mut self, document: &Document, list: &mut Vec<Found<T>>) -> Result<bool>
    where
        T: Resource<DynamicType = ()> + DeserializeOwned + Serialize,
    {
        let (kind, api_version) = (T::kind(&()), T::api_version(&()));
        let group = document.api_version.rsplit_once('/').map_or("", |(group, _)| group);
        // Other projects have kinds of the same names, in groups that have a dot.
        if group != T::group(&()) && group.contains('.') {
            if document.kind == kind {
                self.notes
                    .insert(format!("a {kind} is read from {api_version}, so those of {group} were skipped"));
            }
            return Ok(false);
        }
        if document.kind != kind {
            let distance = strsim::damerau_levenshtein(&document.kind.to_lowercase(), &kind.to_lowercase());
            ensure!(distance > 1, "there is no such kind: did you mean {kind}?");
            return Ok(false);
        }
        ensure!(
            document.api_version == api_version,
            "its apiVersion must be {api_version}, not {:?}",
            document.api_version
        );

        let Typed { mut object, unknown_fields } = document.typed::<T>()?;
        // A cluster cannot misspell, but it can be newer than keelson. Nobody writes a Node.
        if self.origin == Origin::Cluster || kind == "Node" {
            for path in unknown_fields {
                let field = path.split(['[', ']']).step_by(2).collect::<String>();
                self.notes.insert(format!("the field {field} of a {kind} is not known, and was ignored"));
            }
        } else if !unknown_fields.is_empty() {
            let unknown = format!("unknown field {}", unknown_fields.join(", "));
            ensure!(
                self.settings.allow_unknown_fields,
                "{unknown} (correct it, or pass --allow-unknown-fields)"
            );
            self.notes.insert(format!("{}: {unknown}", document.place));
        }
        let metadata = object.meta_mut();
        let generated = metadata.generate_name.as_ref().map(|prefix| format!("{prefix}{}", list.len()));
        metadata.name = metadata.name.take().or(generated);
        let implied = self.settings.namespace.as_deref().unwrap_or("default");
        metadata.namespace =
            metadata.namespace.take().filter(|name| !name.is_empty()).or_else(|| Some(implied.to_owned()));
        let (name, namespace) = (object.name_any(), object.namespace().unwrap_or_default());
        check_name("metadata.name", &name)?;
        check_name("metadata.namespace", &namespace)?;
        let place = document.place.clone();
        match self.seen.insert([kind.into_owned(), namespace, name], (place.clone(), self.origin)) {
            Some((earlier, origin)) if origin == self.origin => {
                bail!("it is given twice, first as {earlier}")
            }
            Some(_) => {}
            None => {
                let is_stored = self.origin != Origin::Proposal && object.uid().is_some();
                list.push(Found { place, object, is_stored });
            }
        }
        Ok(true)
    }
}

pub(crate) fn check_name(field: &str, name: &str) -> Result<()> {
    ensure!(!name.is_empty(), "it has no {field}");
    let is_valid = name.len() <= LONGEST_NAME
        && name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || b"-.".contains(&c));
    ensure!(
        is_valid,
        "{field} must be at most {LONGEST_NAME} lower-case letters, digits, '-' and '.', not {name:?}"
    );
    Ok(())
}

pub(crate) fn objects<T>(list: &[Found<T>]) -> impl Iterator<Item = &T> {
    list.iter().map(|found| &found.object)
}

pub(crate) fn namespace_of(metadata: &ObjectMeta) -> &str {
    metadata.namespace.as_deref().unwrap_or("default")
}

pub(crate) fn controller_of(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}
