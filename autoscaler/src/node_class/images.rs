//! Finds a class's images, and says which instance types each suits.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::NodeSelectorRequirement;
use keelson_api::karpenter::names::label;
use keelson_api::karpenter::{AmiFamily, AmiSelectorTerm, SelectedAmi};
use keelson_planner::{InstanceType, labels};
use keelson_runtime::kubernetes;

use super::aliases::{self, Variant};
use super::lookup::all_of;
use super::selector::{Term, nothing_found};
use crate::aws::{Cloud, Image};
use crate::fault::Fault;
use crate::shared::Shared;

const NOT_FOUND: &str = "AMINotFound";

/// An image, and its variant if it came from an alias.
type Found = (Image, Option<Variant>);

pub struct Selection {
    pub images: Vec<SelectedAmi>,
    pub has_empty_term: bool,
}

impl Selection {
    fn of_terms(found: Vec<Vec<Image>>) -> Self {
        let has_empty_term = found.iter().any(Vec::is_empty);
        let found = found.into_iter().flatten().map(|image| (image, None));
        Self { images: newest_of_each_kind(found.collect(), None), has_empty_term }
    }
}

pub async fn find(shared: &Shared, terms: Vec<AmiSelectorTerm>) -> Result<Selection, Fault> {
    let cloud = &shared.cloud;
    if let Some(alias) = terms.iter().find_map(|term| term.alias.as_deref()) {
        if terms.iter().any(|term| term.ssm_parameter.is_some()) {
            return Err(Fault::new(
                "InvalidSpec",
                "spec.amiSelectorTerms has an ssmParameter beside an alias",
            ));
        }
        let images =
            by_alias(shared, alias).await.map_err(|it| it.at(&format!("the image alias {alias}")))?;
        return Ok(Selection { images, has_empty_term: false });
    }
    let selection = Selection::of_terms(all_of(terms.iter().map(|term| by_term(cloud, term))).await?);
    if selection.images.is_empty() {
        return Err(Fault::new(NOT_FOUND, why_none(cloud, &terms).await));
    }
    Ok(selection)
}

async fn why_none(cloud: &Cloud, terms: &[AmiSelectorTerm]) -> String {
    let of_parameter = |term: &AmiSelectorTerm| {
        let narrowed = if is_narrowed(term) { " that meets the rest of its term" } else { "" };
        Some(format!(
            "the SSM parameter {} does not name an available image{narrowed}",
            term.ssm_parameter.as_ref()?
        ))
    };
    let mut causes: Vec<_> = terms.iter().filter_map(of_parameter).collect();
    let searches: Vec<_> = terms.iter().filter(|term| term.ssm_parameter.is_none()).collect();
    if let Some(first) = searches.first() {
        let similar = similar_to(cloud, first).await.unwrap_or_default();
        let wanted: Vec<_> = searches.iter().map(|term| Term::from(*term)).collect();
        causes.push(nothing_found("usable image", &wanted, cloud.region(), &similar));
    }
    let owners: BTreeSet<_> = searches.into_iter().flat_map(owners).collect();
    if !owners.is_empty() {
        causes.push(format!("the owners searched are {}", Vec::from_iter(owners).join(", ")));
    }
    causes.join("; ")
}

fn is_narrowed(term: &AmiSelectorTerm) -> bool {
    term.owner.is_some() || !Term::from(term).is_empty()
}

pub fn suits(image: &SelectedAmi, instance_type: &InstanceType) -> bool {
    image.requirements.iter().all(|requirement| {
        match (requirement.operator.as_str(), instance_type.label(&requirement.key)) {
            ("In", Some(value)) => requirement.values.iter().flatten().any(|allowed| allowed == value),
            ("Exists", Some(_)) | ("DoesNotExist", None) => true,
            _ => false,
        }
    })
}

async fn by_alias(shared: &Shared, alias: &str) -> Result<Vec<SelectedAmi>, Fault> {
    let unsupported = |why: String| Fault::new("UnsupportedAlias", why);
    let (family, release) =
        AmiFamily::of_alias(alias).ok_or_else(|| unsupported("it names no known family".to_owned()))?;
    let minor = kubernetes_minor(shared).await?;
    let parameters = aliases::parameters(family, release, minor).map_err(unsupported)?;
    let images = all_of(parameters.iter().map(|(name, _)| by_parameter(&shared.cloud, name))).await?;
    // Not every release has every variant.
    let mut found = Vec::new();
    for (image, (_, variants)) in images.into_iter().zip(&parameters) {
        found.extend(variants.iter().filter_map(|variant| Some((image.clone()?, Some(*variant)))));
    }
    let Some((first, _)) = parameters.first().filter(|_| found.is_empty()) else {
        return Ok(newest_of_each_kind(found, family.windows_build()));
    };
    let mut message = format!("SSM names no available image for Kubernetes 1.{minor}, as in {first}");
    if release != "latest"
        && let Some((latest, _)) = aliases::parameters(family, "latest", minor).unwrap_or_default().first()
        && let Ok(Some(image)) = by_parameter(&shared.cloud, latest).await
    {
        message += &format!("; the latest is {}", image.name);
    }
    Err(Fault::new(NOT_FOUND, message))
}

/// While EKS upgrades a cluster, some API servers are ahead of the version that it gives.
async fn kubernetes_minor(shared: &Shared) -> Result<u32, Fault> {
    let minor = if shared.options.eks_control_plane {
        let version =
            shared.cloud.eks_cluster(&shared.context.cluster_name).await?.version.unwrap_or_default();
        version.split('.').nth(1).unwrap_or_default().to_owned()
    } else {
        kubernetes::call("read the API server's version", shared.context.kube.apiserver_version())
            .await?
            .minor
    };
    let unknown =
        |_| Fault::new("UnsupportedAlias", format!("the cluster gives the minor version {minor:?}"));
    minor.trim_end_matches('+').parse().map_err(unknown)
}

/// The images that a term with a typo may have meant: those whose names start alike, or else the account's own.
async fn similar_to(cloud: &Cloud, term: &AmiSelectorTerm) -> Result<Vec<Term>, Fault> {
    let start = |name: &String| name.chars().take(name.chars().count() * 2 / 3).collect::<String>() + "*";
    let filters = Term { name: term.name.as_ref().map(start), ..Term::default() }.filters("", "name");
    let owners = if filters.is_empty() { vec!["self".to_owned()] } else { owners(term) };
    let images = cloud.images(&filters, &owners).await?;
    Ok(images
        .into_iter()
        .map(|image| Term { id: Some(image.id), name: Some(image.name), tags: image.tags })
        .collect())
}

/// Anyone can publish an image under any name.
fn owners(term: &AmiSelectorTerm) -> Vec<String> {
    match (&term.owner, &term.name) {
        (Some(owner), _) => vec![owner.clone()],
        (None, Some(_)) => vec!["self".to_owned(), "amazon".to_owned()],
        (None, None) => Vec::new(),
    }
}

async fn by_term(cloud: &Cloud, term: &AmiSelectorTerm) -> Result<Vec<Image>, Fault> {
    if let Some(name) = &term.ssm_parameter {
        let Some(image) = by_parameter(cloud, name).await? else { return Ok(Vec::new()) };
        if !is_narrowed(term) {
            return Ok(vec![image]);
        }
        let narrowed = Term { id: term.id.clone().or_else(|| Some(image.id.clone())), ..Term::from(term) };
        let mut found = cloud.images(&narrowed.filters("image-id", "name"), term.owner.as_slice()).await?;
        found.retain(|each| each.id == image.id);
        return Ok(found);
    }
    if Term::from(term).is_empty() {
        return Err(Fault::new(
            "InvalidSpec",
            "spec.amiSelectorTerms has an empty term, which would match every image",
        ));
    }
    Ok(cloud.images(&Term::from(term).filters("image-id", "name"), &owners(term)).await?)
}

async fn by_parameter(cloud: &Cloud, name: &str) -> Result<Option<Image>, Fault> {
    let value = cloud
        .parameter(name)
        .await
        .map_err(|error| Fault::from(error).at(&format!("the parameter {name}")))?;
    let Some(id) = value else { return Ok(None) };
    let images = cloud.images(&vec![("image-id".to_owned(), id.clone())], &[]).await?;
    Ok(images.into_iter().find(|image| image.id == id))
}

/// Of the images that suit the same types, keeps the newest that is not deprecated.
fn newest_of_each_kind(mut found: Vec<Found>, windows_build: Option<&str>) -> Vec<SelectedAmi> {
    found.sort_by_key(|(image, variant)| {
        (image.deprecated, Reverse((image.created, image.name.clone())), *variant)
    });
    let mut kept: Vec<SelectedAmi> = Vec::new();
    for (image, variant) in found {
        let Some(requirements) = requirements(&image.architecture, variant, windows_build) else { continue };
        if kept.iter().all(|better| better.requirements != requirements) {
            kept.push(SelectedAmi {
                id: image.id,
                name: Some(image.name),
                deprecated: image.deprecated,
                requirements,
            });
        }
    }
    kept
}

fn requirements(
    architecture: &str,
    variant: Option<Variant>,
    windows_build: Option<&str>,
) -> Option<Vec<NodeSelectorRequirement>> {
    let require = |key: &str, operator: &str, value: Option<&str>| NodeSelectorRequirement {
        key: key.to_owned(),
        operator: operator.to_owned(),
        values: value.map(|value| vec![value.to_owned()]),
    };
    let arch = match architecture {
        "x86_64" => "amd64",
        "arm64" => "arm64",
        _ => return None,
    };
    let devices = [label::GPU_COUNT, label::ACCELERATOR_COUNT];
    let more = match variant {
        None => Vec::new(),
        Some(Variant::Nvidia) => vec![require(label::GPU_COUNT, "Exists", None)],
        Some(Variant::Neuron) => vec![require(label::ACCELERATOR_COUNT, "Exists", None)],
        Some(Variant::Standard) => devices.map(|key| require(key, "DoesNotExist", None)).into(),
        Some(Variant::Windows) => {
            vec![
                require(labels::OS, "In", Some("windows")),
                require(labels::WINDOWS_BUILD, "In", windows_build),
            ]
        }
    };
    Some([require(label::ARCH, "In", Some(arch))].into_iter().chain(more).collect())
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::fixture;

    fn image(id: &str, architecture: &str, second: i64, deprecated: bool) -> Image {
        let created = Timestamp::from_second(second).unwrap();
        Image {
            id: id.into(),
            name: id.into(),
            architecture: architecture.into(),
            created,
            deprecated,
            ..Image::default()
        }
    }

    #[test]
    fn each_architecture_keeps_its_newest_image_that_is_not_deprecated() {
        let found = [
            image("old", "x86_64", 1, false),
            image("new", "x86_64", 2, false),
            image("newest-but-deprecated", "x86_64", 3, true),
            image("only-arm", "arm64", 1, true),
            image("mac", "arm64_mac", 9, false),
        ];
        let kept = newest_of_each_kind(found.map(|image| (image, None)).into(), None);
        assert_eq!(kept.iter().map(|image| image.id.as_str()).collect::<Vec<_>>(), ["new", "only-arm"]);
    }

    #[test]
    fn a_term_that_finds_nothing_is_noted() {
        let term = |architecture| vec![image("a", architecture, 1, false)];
        assert!(!Selection::of_terms(vec![term("x86_64"), term("arm64")]).has_empty_term);
        let partial = Selection::of_terms(vec![term("x86_64"), Vec::new()]);
        assert_eq!((partial.images.len(), partial.has_empty_term), (1, true));
    }

    #[test]
    fn a_gpu_type_gets_the_nvidia_image() {
        let found = [("standard", Variant::Standard), ("nvidia", Variant::Nvidia)]
            .map(|(id, variant)| (image(id, "x86_64", 1, false), Some(variant)));
        let images = newest_of_each_kind(found.into(), None);
        let types = fixture::market().offers(&fixture::resolved_class());
        let suiting = |name: &str| -> Vec<_> {
            let instance_type = types.iter().find(|offer| &*offer.name == name).unwrap();
            images.iter().filter(|image| suits(image, instance_type)).map(|image| image.id.clone()).collect()
        };
        assert_eq!([suiting("m5.large"), suiting("g4dn.xlarge")], [["standard"], ["nvidia"]]);
        assert!(suiting("m6g.large").is_empty());
    }
}
