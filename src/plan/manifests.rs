//! The objects in the files that keelson acts on, checked as far as that needs no cluster.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::{Context, Result, anyhow, bail, ensure};
use keelson_api::karpenter::{EC2NodeClass, NodePool};
use keelson_runtime::directory::{KindName, ObjectKey};
use keelson_runtime::kind::Kind;
use keelson_runtime::kubernetes::is_name;
use keelson_runtime::util::name_some;
use keelson_simulate::input::{Document, Source, read_documents};
use kube::api::{ApiResource, ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::schema::Schema;
use crate::services;
use crate::terminal::note;

/// Each costs a request to the API server, and some to AWS.
const MOST_OBJECTS: usize = 20_000;

#[derive(Clone, Copy, Debug)]
pub enum Sort {
    Resource(&'static Kind),
    Pool,
    Class,
}

#[derive(Debug)]
pub struct Manifest {
    pub sort: Sort,
    pub key: ObjectKey,
    /// What an error about it starts with.
    pub place: String,
    /// Its labels, annotations and spec.
    pub content: Value,
}

/// Any object, for checking all but its spec.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Shell {
    api_version: String,
    kind: String,
    metadata: ObjectMeta,
    spec: Option<Value>,
}

impl Sort {
    fn all() -> impl Iterator<Item = Self> {
        services::kinds().map(Self::Resource).chain([Self::Pool, Self::Class])
    }

    pub fn name(self) -> KindName {
        match self {
            Self::Resource(kind) => kind.name,
            Self::Pool => KindName { group: "karpenter.sh", kind: "NodePool" },
            Self::Class => KindName { group: "karpenter.k8s.aws", kind: "EC2NodeClass" },
        }
    }

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Resource(kind) => kind.api_resource(),
            Self::Pool => ApiResource::erase::<NodePool>(&()),
            Self::Class => ApiResource::erase::<EC2NodeClass>(&()),
        }
    }

    /// Nothing for a kind that is somebody else's. A near miss is an error.
    fn of(document: &Document) -> Result<Option<Self>> {
        let group = document.api_version.split('/').next().unwrap_or_default();
        let distance = |sort: &Self| {
            let (name, kind) = (sort.name(), document.kind.to_lowercase());
            strsim::damerau_levenshtein(&kind, &name.kind.to_lowercase())
                + strsim::damerau_levenshtein(group, name.group)
        };
        let exact = Self::all().find(|sort| (sort.name().group, sort.name().kind) == (group, &document.kind));
        let Some(sort) =
            exact.or_else(|| Self::all().min_by_key(distance).filter(|sort| distance(sort) <= 1))
        else {
            // Of the other groups, ACK's own controllers may serve the rest.
            ensure!(group != keelson_ec2::vpc::KIND.name.group, "keelson has no such kind in {group}");
            return Ok(None);
        };
        let ApiResource { api_version, kind, .. } = sort.resource();
        ensure!(
            (&api_version, &kind) == (&document.api_version, &document.kind),
            "there is no {} in {}. Did you mean {kind} in {api_version}?",
            document.kind,
            document.api_version
        );
        Ok(Some(sort))
    }
}

/// `namespace` is the one that the user named, which every object must then be in.
pub fn read(sources: &[Source], namespace: Option<&str>) -> Result<Vec<Manifest>> {
    let (mut manifests, mut others, mut schemas) =
        (Vec::new(), BTreeMap::<String, usize>::new(), BTreeMap::new());
    for source in sources {
        for document in read_documents(source)? {
            let Some(sort) = Sort::of(&document).with_context(|| document.place.clone())? else {
                *others.entry(document.kind).or_default() += 1;
                continue;
            };
            let schema = match schemas.entry(sort.name()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(Schema::built_in(&sort.resource())?),
            };
            let manifest = check(&document, sort, schema, namespace);
            manifests.push(manifest.with_context(|| document.place.clone())?);
            ensure!(manifests.len() <= MOST_OBJECTS, "a plan takes at most {MOST_OBJECTS} objects");
        }
    }
    let others: Vec<_> = others.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    if !others.is_empty() {
        note(&format!(
            "only AWS resources, NodePools and EC2NodeClasses are planned. Left out: {}",
            name_some(&others, 10)
        ));
    }
    ensure!(sources.is_empty() || !manifests.is_empty() || !others.is_empty(), "the files hold no object");
    Ok(manifests)
}

fn check(document: &Document, sort: Sort, schema: &Schema, namespace: Option<&str>) -> Result<Manifest> {
    let shell = document.typed::<Shell>()?;
    let (metadata, spec) = (shell.object.metadata, &document.body["spec"]);
    if let Some(field) = shell.unknown_fields.first() {
        bail!("{field}: there is no such field");
    }
    schema.refuse_unknown_fields(spec)?;
    match sort {
        Sort::Resource(_) if spec.is_null() => {}
        Sort::Resource(kind) => drop((kind.check_spec)(spec.clone()).map_err(|why| anyhow!("spec.{why}"))?),
        Sort::Pool => drop(document.typed::<NodePool>()?),
        Sort::Class => drop(document.typed::<EC2NodeClass>()?),
    }
    let name = metadata.name.context("metadata.name is missing")?;
    ensure!(is_name(&name), "metadata.name: {name:?} is not a name that Kubernetes takes");
    let own = metadata.namespace.filter(|name| !name.is_empty() && matches!(sort, Sort::Resource(_)));
    if let Some(own) = &own {
        ensure!(is_name(own), "metadata.namespace: {own:?} is not a name that Kubernetes takes");
        ensure!(
            namespace.is_none_or(|named| named == own),
            "it is in the namespace {own}, not the one that -n names"
        );
    }
    let mut content = json!({"metadata": {}});
    for (part, value) in [("labels", metadata.labels), ("annotations", metadata.annotations)] {
        value.into_iter().for_each(|value| content["metadata"][part] = json!(value));
    }
    if !spec.is_null() {
        content["spec"] = spec.clone();
    }
    let key = ObjectKey::new(sort.name(), &own.unwrap_or_default(), &name);
    Ok(Manifest { sort, key, place: document.place.clone(), content })
}

/// Puts those without a namespace in this one, and drops repeats. Two that disagree are an error.
pub fn placed(manifests: Vec<Manifest>, namespace: &str) -> Result<Vec<Manifest>> {
    ensure!(is_name(namespace), "{namespace:?} is not the name of a namespace");
    let mut placed = BTreeMap::<ObjectKey, Manifest>::new();
    for mut manifest in manifests {
        if manifest.key.namespace.is_empty() && matches!(manifest.sort, Sort::Resource(_)) {
            manifest.key.namespace = namespace.to_owned();
        }
        if let Some(earlier) = placed.get(&manifest.key).filter(|it| it.content != manifest.content) {
            bail!("{}: it is also given, differently, in {}", manifest.place, earlier.place);
        }
        placed.insert(manifest.key.clone(), manifest);
    }
    Ok(placed.into_values().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(text: &str) -> Result<usize, String> {
        let manifests = read(&[Source { name: "a.yaml".into(), text: text.into() }], None);
        manifests
            .and_then(|it| placed(it, "default"))
            .map(|it| it.len())
            .map_err(|error| format!("{error:#}"))
    }

    fn vpc(rest: &str) -> String {
        format!(
            "---\n{{apiVersion: ec2.services.k8s.aws/v1alpha1, kind: VPC, metadata: {{name: a}}, {rest}}}\n"
        )
    }

    #[test]
    fn a_mistake_is_named_with_its_file_document_and_path() {
        let cases = [
            (
                vpc("spec: {cidrBlock: [a]}"),
                "spec.cidrBlock: there is no such field. Did you mean cidrBlocks?",
            ),
            (
                vpc("spec: {tags: [{key: a}, {vaule: b}]}"),
                "spec.tags[1].vaule: there is no such field. Did you mean value?",
            ),
            (vpc("spec: {enableDNSSupport: 'yes'}"), "spec.enableDNSSupport: invalid type"),
            (vpc("sepc: {}"), "sepc: there is no such field"),
            (vpc("spec: {}").replace("v1alpha1", "v1"), "Did you mean VPC in ec2.services.k8s.aws/v1alpha1?"),
            (vpc("spec: {}").replace("VPC", "VirtualNet"), "keelson has no such kind"),
            (vpc("spec: {}").replace("VPC", "Vpc"), "Did you mean VPC"),
        ];
        for (text, why) in cases {
            let error = outcome(&text).unwrap_err();
            assert!(error.starts_with("a.yaml: document 1, V") && error.contains(why), "{error}");
        }
    }

    #[test]
    fn others_kinds_are_left_out_and_only_repeats_that_disagree_are_refused() {
        let other = "{apiVersion: s3.services.k8s.aws/v1alpha1, kind: Bucket, metadata: {name: a}}\n";
        assert_eq!(outcome(&[other.to_owned(), vpc("spec: {}"), vpc("spec: {}")].concat()), Ok(1));
        let error = outcome(&(vpc("spec: {}") + &vpc("spec: {cidrBlocks: [a]}"))).unwrap_err();
        assert!(
            error.contains("document 2, VPC a: it is also given, differently, in a.yaml: document 1"),
            "{error}"
        );
    }
}
