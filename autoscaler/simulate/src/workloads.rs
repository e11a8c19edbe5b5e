//! The pods that the manifests would have, as the API server would admit them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1::{self as core, PodTemplateSpec};
use keelson_api::karpenter::{ACTIVE_CAPACITY, CapacityBuffer};
use keelson_planner::{
    Admission, BufferSize, MOST_BUFFER_PODS, Pod, PodKey, Resources, Shape, Snapshot, VolumeClaim,
    buffer_pods,
};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

use crate::controllers::{AddedLabels, TEMPLATE_HASH};
use crate::manifests::{Found, Manifests, controller_of, namespace_of, objects};
use crate::{Notes, Settings, daemons, spelling, volumes};

pub(crate) const MOST_PODS: usize = 500_000;

/// Anything that makes pods from a template.
struct Workload<'a> {
    place: &'a str,
    kind: &'static str,
    metadata: &'a ObjectMeta,
    template: PodTemplateSpec,
    /// `None` where the manifest leaves it open.
    replicas: Option<i32>,
    claim_templates: &'a [core::PersistentVolumeClaim],
    added: AddedLabels,
    is_stored: bool,
}

/// Kind, namespace and name.
type Id<'a> = (&'a str, &'a str, &'a str);
type ByName<'a> = BTreeMap<Id<'a>, &'a Workload<'a>>;

pub(crate) fn add(
    snapshot: &mut Snapshot,
    manifests: &Manifests,
    settings: &Settings,
    notes: &mut Notes,
) -> Result<()> {
    let admission = Admission {
        limit_ranges: objects(&manifests.limit_ranges).cloned().collect(),
        runtime_classes: objects(&manifests.runtime_classes).cloned().collect(),
        priority_classes: objects(&manifests.priority_classes).cloned().collect(),
    };
    snapshot.namespaces = objects(&manifests.namespaces)
        .map(|namespace| (namespace.name_any(), namespace.labels().clone()))
        .collect();
    volumes::add(snapshot, manifests);
    daemons::add(snapshot, manifests, &admission, notes)?;

    let is_chosen =
        |metadata: &ObjectMeta| settings.namespace.as_ref().is_none_or(|only| only == namespace_of(metadata));
    let mut workloads = workloads(manifests);
    if workloads.extract_if(.., |workload| !is_chosen(workload.metadata)).count() > 0 {
        notes.insert("workloads of other namespaces were skipped".to_owned());
    }
    if manifests.is_cluster {
        // Room is kept for these on every node.
        workloads.retain(|workload| workload.owners().all(|(kind, ..)| kind != "DaemonSet"));
        keep_todays_replicas(&mut workloads, notes);
    }
    for workload in workloads.iter_mut().filter(|workload| !workload.is_admitted()) {
        admit(&admission, namespace_of(workload.metadata), &mut workload.template)
            .with_context(|| workload.place.to_owned())?;
    }
    let templates = workloads.iter().filter(|workload| !workload.is_admitted());
    let specs = templates.filter_map(|workload| workload.template.spec.as_ref());
    for name in
        specs.filter(|spec| spec.overhead.is_none()).filter_map(|spec| spec.runtime_class_name.as_ref())
    {
        if !admission.runtime_classes.iter().any(|class| class.name_any() == *name) {
            notes.insert(format!(
                "RuntimeClass {name:?} is not among the files, so no overhead is counted for it"
            ));
        }
    }
    let by_name: ByName<'_> = workloads.iter().map(|workload| (workload.id(), workload)).collect();
    // A real pod has its sidecars and its node, which no template shows.
    let admitted = workloads.iter().filter(|workload| manifests.is_cluster && workload.is_admitted());
    let running: BTreeSet<_> = admitted
        .flat_map(Workload::owners)
        .filter(|owner| by_name.get(owner).is_some_and(|owner| owner.is_stored))
        .collect();
    let mut makers = HashMap::new();
    for workload in &workloads {
        if let Some(reason) = workload.reason_to_skip(manifests, &by_name, &running) {
            notes.insert(reason.to_owned());
            continue;
        }
        for pod in workload.pods(snapshot).with_context(|| workload.place.to_owned())? {
            if let Some(other) = makers.insert(pod.key.clone(), workload.place) {
                bail!("{}: its pod {} has the same name as one of {other}", workload.place, pod.key);
            }
            snapshot.pending.push(pod);
        }
    }
    for Found { place, object, is_stored } in
        manifests.buffers.iter().filter(|it| is_chosen(it.object.meta()))
    {
        ensure!(
            *is_stored
                || object.spec.replicas.is_none_or(|count| i64::from(count) <= MOST_BUFFER_PODS as i64),
            "{place}: spec.replicas must be at most {MOST_BUFFER_PODS}"
        );
        let pods = match pods_of_buffer(object, manifests, &by_name, &admission) {
            // The controller keeps no room for it either.
            Err(why) if *is_stored && manifests.is_cluster => {
                notes.insert(format!("{place} keeps no room: {why:#}"));
                continue;
            }
            pods => pods.with_context(|| place.clone())?,
        };
        ensure!(
            snapshot.pending.len() + pods.len() <= MOST_PODS,
            "{place}: it takes the files beyond {MOST_PODS} pods"
        );
        snapshot.pending.extend(pods);
    }
    volumes::assume_missing(snapshot, notes);
    Ok(())
}

/// A chart leaves `replicas` out where an autoscaler sets it, and applying that does not scale to one.
fn keep_todays_replicas(workloads: &mut [Workload<'_>], notes: &mut Notes) {
    let mut counts: HashMap<_, i32> = HashMap::new();
    let pods = workloads.iter().filter(|it| it.kind == "Pod" && it.metadata.deletion_timestamp.is_none());
    pods.flat_map(Workload::owners).for_each(|owner| *counts.entry(owner).or_default() += 1);
    for workload in
        workloads.iter_mut().filter(|it| it.replicas.is_none() && !it.is_stored && it.kind != "Pod")
    {
        if let Some(count) = counts.get(&workload.id()) {
            workload.replicas = Some(*count);
            notes.insert("a workload that gives no replicas keeps as many pods as it has today".to_owned());
        }
    }
}

fn workloads(manifests: &Manifests) -> Vec<Workload<'_>> {
    let mut all = Vec::new();
    for found in &manifests.deployments {
        let spec = found.object.spec.clone().unwrap_or_default();
        all.push(Workload {
            added: AddedLabels::of_deployment(&spec),
            ..Workload::new(found, spec.template, spec.replicas)
        });
    }
    for found in &manifests.replica_sets {
        let spec = found.object.spec.clone().unwrap_or_default();
        all.push(Workload::new(found, spec.template.unwrap_or_default(), spec.replicas));
    }
    for found in &manifests.stateful_sets {
        let claim_templates = found
            .object
            .spec
            .as_ref()
            .and_then(|spec| spec.volume_claim_templates.as_deref())
            .unwrap_or_default();
        let spec = found.object.spec.clone().unwrap_or_default();
        let added = AddedLabels::of_stateful_set(&found.object.name_any(), &spec);
        all.push(Workload { claim_templates, added, ..Workload::new(found, spec.template, spec.replicas) });
    }
    for found in &manifests.jobs {
        let spec = found.object.spec.clone().unwrap_or_default();
        let at_once = spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(i32::MAX));
        let replicas = if spec.suspend == Some(true) { 0 } else { at_once };
        let added = AddedLabels::of_job(&found.object, &spec);
        all.push(Workload { added, ..Workload::new(found, spec.template, Some(replicas)) });
    }
    for found in &manifests.pods {
        let template = PodTemplateSpec {
            metadata: Some(found.object.metadata.clone()),
            spec: found.object.spec.clone(),
        };
        all.push(Workload::new(found, template, None));
    }
    all
}

impl<'a> Workload<'a> {
    fn new<T: k8s_openapi::Metadata<Ty = ObjectMeta>>(
        found: &'a Found<T>,
        template: PodTemplateSpec,
        replicas: Option<i32>,
    ) -> Self {
        let (place, metadata) = (found.place.as_str(), found.object.metadata());
        Self {
            place,
            kind: T::KIND,
            metadata,
            template,
            replicas,
            claim_templates: &[],
            added: AddedLabels::default(),
            is_stored: found.is_stored,
        }
    }

    /// Whether it is a pod that an API server has taken, and given its defaults.
    fn is_admitted(&self) -> bool {
        self.is_stored && self.kind == "Pod"
    }

    fn id(&self) -> Id<'a> {
        (self.kind, namespace_of(self.metadata), self.metadata.name.as_deref().unwrap_or_default())
    }

    /// Its controller, and for the pod of a ReplicaSet, the Deployment that may be above that.
    fn owners(&self) -> impl Iterator<Item = Id<'a>> + use<'a> {
        let (metadata, namespace) = (self.metadata, namespace_of(self.metadata));
        let owner =
            controller_of(metadata).map(|owner| (owner.kind.as_str(), namespace, owner.name.as_str()));
        // A ReplicaSet is named after its Deployment and its hash.
        let hash = metadata.labels.as_ref().and_then(|labels| labels.get(TEMPLATE_HASH));
        let deployment = owner.zip(hash).and_then(|((_, _, name), hash)| {
            Some(("Deployment", namespace, name.strip_suffix(hash.as_str())?.strip_suffix('-')?))
        });
        owner.into_iter().chain(deployment)
    }

    /// Why it makes no pods of its own, if it does not. The `running` workloads leave that to their pods.
    fn reason_to_skip(
        &self,
        manifests: &Manifests,
        workloads: &ByName<'_>,
        running: &BTreeSet<Id<'_>>,
    ) -> Option<&'static str> {
        if running.contains(&self.id()) {
            return Some("workloads that have pods are planned as those pods, and not from their templates");
        }
        if manifests.is_cluster && self.metadata.deletion_timestamp.is_some() {
            return Some("objects that are being deleted were skipped");
        }
        let (kind, namespace, name) = self.owners().next()?;
        let is_owner =
            |set: &apps::DaemonSet| set.name_any() == name && namespace_of(set.meta()) == namespace;
        let makes_pods = |id: Id<'_>| workloads.contains_key(&id) && !running.contains(&id);
        match kind {
            "Node" => Some("static pods were skipped"),
            "DaemonSet" if !objects(&manifests.daemon_sets).any(is_owner) => Some(
                "pods of a DaemonSet that is not among the files were skipped, and no room is kept for them: \
                 use `kubectl get pods,daemonsets -A -o yaml`",
            ),
            kind => (kind == "DaemonSet" || self.owners().any(makes_pods))
                .then_some("objects that a workload among the files controls were skipped"),
        }
    }

    /// The claims that their controllers would make go to the snapshot.
    fn pods(&self, snapshot: &mut Snapshot) -> Result<Vec<Pod>> {
        let (_, namespace, name) = self.id();
        let replicas = self.replicas.unwrap_or(1);
        let count = usize::try_from(replicas).map_err(|_| anyhow!("it asks for {replicas} pods"))?;
        ensure!(
            snapshot.pending.len() + count <= MOST_PODS,
            "its {count} pods take the files beyond {MOST_PODS}"
        );
        let labels = self.template.metadata.as_ref().and_then(|metadata| metadata.labels.clone());
        let name_of = |number| if self.kind == "Pod" { name.to_owned() } else { format!("{name}-{number}") };
        let labels_of =
            |number| self.added.on_pod(labels.clone().unwrap_or_default(), &name_of(number), number);
        let model_of = |number| {
            let (namespace, labels) = (Some(namespace.to_owned()), Some(labels_of(number)));
            let metadata = ObjectMeta { namespace, labels, ..ObjectMeta::default() };
            Pod::from_k8s(&core::Pod { metadata, spec: self.template.spec.clone(), status: None })
        };
        let (first, model) = (self.added.first, model_of(self.added.first));
        // Through `matchLabelKeys`, a label of its own can give each pod other rules.
        let reads_own_number = self.added.differ_by_pod() && model_of(first + 1).shape != model.shape;
        if !self.is_admitted() {
            is_readable(&model.shape)?;
        }

        let volumes = self.template.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        let shared: Vec<Arc<str>> = volumes
            .clone()
            .filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.as_str().into()))
            .collect();
        let pod = |number: usize| {
            let name = name_of(number);
            let model = if reads_own_number {
                model_of(number)
            } else if self.added.differ_by_pod() {
                Pod { labels: Arc::new(labels_of(number)), ..model.clone() }
            } else {
                model.clone()
            };
            let of_set = self
                .claim_templates
                .iter()
                .map(|template| (format!("{}-{name}", template.name_any()), template.spec.as_ref()));
            let ephemeral = volumes.clone().filter_map(|volume| {
                Some((
                    format!("{name}-{}", volume.name),
                    Some(&volume.ephemeral.as_ref()?.volume_claim_template.as_ref()?.spec),
                ))
            });
            let mut claims = shared.clone();
            for (claim, spec) in of_set.chain(ephemeral) {
                let (key, class) =
                    (PodKey::new(namespace, &claim), spec.and_then(|spec| spec.storage_class_name.clone()));
                claims.push(key.name.clone());
                snapshot.storage.claims.entry(key).or_insert(VolumeClaim { class, ..VolumeClaim::default() });
            }
            Pod { key: PodKey::new(namespace, &name), claims, ..model }
        };
        Ok((first..first + count).map(pod).collect())
    }
}

fn pods_of_buffer(
    buffer: &CapacityBuffer,
    manifests: &Manifests,
    workloads: &ByName<'_>,
    admission: &Admission,
) -> Result<Vec<Pod>> {
    let (spec, namespace) = (&buffer.spec, namespace_of(buffer.meta()));
    ensure!(
        spec.provisioning_strategy.as_deref().is_none_or(|strategy| strategy == ACTIVE_CAPACITY),
        "spec.provisioningStrategy must be {ACTIVE_CAPACITY}"
    );
    let (template, workload_replicas) = match (&spec.pod_template_ref, &spec.scalable_ref) {
        (Some(wanted), None) => {
            ensure!(
                spec.replicas.is_some() || !spec.limits.is_empty(),
                "spec.podTemplateRef needs replicas or limits"
            );
            let found = objects(&manifests.pod_templates)
                .find(|known| known.name_any() == wanted.name && namespace_of(known.meta()) == namespace);
            let found =
                found.with_context(|| format!("its PodTemplate {:?} is not among the files", wanted.name))?;
            let mut template = found.template.clone().unwrap_or_default();
            admit(admission, namespace, &mut template)?;
            (template, 0)
        }
        (None, Some(wanted)) => {
            let found = workloads.get(&(&wanted.kind, namespace, &wanted.name));
            let found = found.with_context(|| {
                format!("its {} {:?} is not among the files", wanted.kind.escape_debug(), wanted.name)
            })?;
            (found.template.clone(), found.replicas.unwrap_or(1).try_into()?)
        }
        _ => bail!("it needs exactly one of spec.podTemplateRef and spec.scalableRef"),
    };
    let natural = |field: &str, number: Option<i32>| {
        number.map(u32::try_from).transpose().map_err(|_| anyhow!("spec.{field} is negative"))
    };
    let size = BufferSize {
        replicas: natural("replicas", spec.replicas)?,
        percentage: natural("percentage", spec.percentage)?,
        workload_replicas,
        limits: Resources::from_k8s(&spec.limits).context("spec.limits")?,
    };
    let pods = buffer_pods(namespace, &buffer.name_any(), &template, &size);
    pods.first().map_or(Ok(()), |pod| is_readable(&pod.shape))?;
    Ok(pods)
}

pub(crate) fn admit(admission: &Admission, namespace: &str, template: &mut PodTemplateSpec) -> Result<()> {
    let spec = template
        .spec
        .as_mut()
        .filter(|spec| !spec.containers.is_empty())
        .context("its pods have no containers")?;
    spelling::check(spec)?;
    admission.admit(namespace, spec);
    Ok(())
}

/// What the API server would refuse is an error in the file, not a pod that gets no node.
pub(crate) fn is_readable(shape: &Shape) -> Result<()> {
    shape
        .unsupported
        .iter()
        .find(|field| field.is_invalid)
        .map_or(Ok(()), |field| Err(anyhow!("its pods' {field}")))
}
