//! The objects that may bear on an answer, and the controller that should act on them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Namespace;
use keelson_api::karpenter::EC2NodeClass;
use keelson_api::reference::Reference;
use keelson_runtime::directory::{Directory, KindName, ObjectKey};
use keelson_runtime::kind::Kind;
use keelson_runtime::kubernetes::{self, KubernetesError, call};
use keelson_runtime::path;
use keelson_runtime::reconcile::Settings;
use keelson_runtime::reconcile::inspect::View;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;

use crate::cluster::Objects;
use crate::installation::Installation;
use crate::installation::presence::{self, Presence};
use crate::services;
use crate::terminal::{note, show_progress};

pub const NODE_CLASS: KindName = KindName { group: "karpenter.k8s.aws", kind: "EC2NodeClass" };
static CLASS_REFERENCES: [(&str, &Kind); 3] = [
    ("spec.subnetRefs[]", &keelson_ec2::subnet::KIND),
    ("spec.securityGroupRefs[]", &keelson_ec2::security_group::KIND),
    ("spec.instanceProfileRef", &keelson_iam::instance_profile::KIND),
];

type Annotations = BTreeMap<String, String>;

pub struct Scene {
    objects: BTreeMap<ObjectKey, (&'static Kind, DynamicObject)>,
    /// With the references of node classes too.
    pub directory: Directory,
    without_crd: BTreeSet<KindName>,
    /// The kinds that were read in the subject's namespace at most, each with the reason.
    unread: BTreeMap<KindName, String>,
    namespaces: BTreeMap<String, Annotations>,
    pub controller_namespace: String,
    pub presence: Presence,
    /// Of the kinds that the controller runs.
    pub settings: BTreeMap<KindName, Settings>,
}

impl Scene {
    pub async fn read(installation: &Installation, subject: &ObjectKey) -> Result<Self> {
        show_progress("reading objects");
        let (client, options) = (&installation.context.kube, &installation.options);
        let run =
            options.kinds.settings()?.into_iter().filter(|(kind, _)| options.groups.runs(kind.name.group));
        let lists = services::kinds().map(async |kind| (kind, list(client, kind, &subject.namespace).await));
        let classes = Objects::new(client, ApiResource::erase::<EC2NodeClass>(&()));
        let (lists, classes, presence) =
            tokio::join!(join_all(lists), classes.all(None), presence::of(installation));
        let mut scene = Self {
            objects: BTreeMap::new(),
            directory: Directory::default(),
            without_crd: BTreeSet::new(),
            unread: BTreeMap::new(),
            namespaces: BTreeMap::new(),
            controller_namespace: installation.context.namespace.clone(),
            presence,
            settings: run.map(|(kind, settings)| (kind.name, settings)).collect(),
        };
        scene.settings.values_mut().for_each(|settings| settings.tenancy.trust(&scene.controller_namespace));
        for (kind, (objects, error)) in lists {
            match error {
                Some(error) if is(&error, KubernetesError::is_not_found) => {
                    scene.without_crd.insert(kind.name);
                }
                Some(error) => drop(scene.unread.insert(kind.name, error.to_string())),
                None => {}
            }
            for raw in objects {
                let view = View::new(kind, &raw);
                match scene.settings.get(&kind.name) {
                    Some(settings) => view.enter_under(settings, &scene.directory),
                    None => view.enter(&scene.directory),
                }
                scene.objects.insert(view.key(), (kind, raw));
            }
        }
        match classes {
            Ok(classes) => classes.iter().for_each(|class| scene.enter_class(class)),
            Err(error) => drop(scene.unread.insert(NODE_CLASS, error.to_string())),
        }
        if let Some(why) = scene.unread.values().next() {
            note(&format!(
                "{} kinds were not read in full, so causes may be missing: {why}",
                scene.unread.len()
            ));
        }
        scene.read_namespaces(client, subject).await;
        Ok(scene)
    }

    pub fn get(&self, key: &ObjectKey) -> Option<View<'_>> {
        self.objects.get(key).map(|(kind, raw)| View::new(kind, raw))
    }

    pub fn all(&self) -> impl Iterator<Item = View<'_>> {
        self.objects.values().map(|(kind, raw)| View::new(kind, raw))
    }

    /// Why an object is not here: whether it surely does not exist, and words to follow its name.
    pub fn absence(&self, key: &ObjectKey) -> (bool, String) {
        if services::kinds().all(|kind| kind.name != key.kind) {
            return (false, format!("is of {}, which another controller runs", key.kind.group));
        }
        if let Some(why) = self.unread.get(&key.kind) {
            return (false, format!("was not found, but its kind was not read in full: {why}"));
        }
        if self.without_crd.contains(&key.kind) {
            return (true, "does not exist, nor does its CRD: see `keelson crds check`".to_owned());
        }
        let is_near = |other: &&ObjectKey| {
            other.kind == key.kind
                && (other.name == key.name
                    || (other.namespace == key.namespace
                        && strsim::osa_distance(&other.name, &key.name) <= 2))
        };
        let near = self.objects.keys().find(is_near).map(|other| format!(", but {other} does"));
        (true, format!("does not exist{}", near.unwrap_or_default()))
    }

    pub fn annotations_of(&self, namespace: &str) -> Annotations {
        self.namespaces.get(namespace).cloned().unwrap_or_default()
    }

    fn enter_class(&self, class: &DynamicObject) {
        let targets = CLASS_REFERENCES.iter().flat_map(|(at, kind)| {
            let references =
                path::all(&class.data, at).into_iter().filter_map(|it| Reference::deserialize(it).ok());
            references.filter_map(|it| Some(ObjectKey::new(kind.name, it.namespace()?, it.name()?)))
        });
        self.directory.set_references(&ObjectKey::new(NODE_CLASS, "", &class.name_any()), targets);
    }

    /// For their brakes. One that may not be read is left out, since a controller's conditions say the same.
    async fn read_namespaces(&mut self, client: &Client, subject: &ObjectKey) {
        let api = Api::<Namespace>::all(client.clone());
        for name in
            [&subject.namespace, &self.controller_namespace].into_iter().filter(|it| kubernetes::is_name(it))
        {
            if let Ok(found) = call("read a namespace", api.get_metadata(name)).await {
                self.namespaces.insert(name.clone(), found.annotations().clone());
            }
        }
    }
}

/// In every namespace, or for a user who may not, in one. The error says why that is not all.
async fn list(client: &Client, kind: &Kind, namespace: &str) -> (Vec<DynamicObject>, Option<anyhow::Error>) {
    let (objects, mut all) = (Objects::new(client, kind.api_resource()), Vec::new());
    let mut keep = |page: Vec<DynamicObject>| {
        all.extend(page.into_iter().map(|mut object| {
            object.metadata.managed_fields = None;
            object
        }));
        Ok(())
    };
    let mut error = objects.pages(None, &mut keep).await.err();
    if error.as_ref().is_some_and(|it| is(it, KubernetesError::is_forbidden))
        && kubernetes::is_name(namespace)
    {
        error = objects.pages(Some(namespace), &mut keep).await.err().or(error);
    }
    (all, error)
}

fn is(error: &anyhow::Error, test: fn(&KubernetesError) -> bool) -> bool {
    error.downcast_ref().is_some_and(test)
}
