//! The kinds and fields that the old controller does not have, or needs to have set.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use keelson_api::schema::Outline;
use keelson_autoscaler::MIRROR_OF;
use keelson_runtime::kind::Kind;
use keelson_runtime::path;
use keelson_runtime::reconcile::Note;
use keelson_simulate::input::{read_documents, read_sources};
use kube::{Client, ResourceExt};
use serde_json::json;

use crate::cluster::{self, Crd, Objects};
use crate::selection::{Chosen, Entry};
use crate::terminal::note;

/// What no Karpenter has. The fields of AWS's kinds follow the SDK, so only ACK's CRDs tell which it has.
const OWN_FIELDS: [(&str, &str); 4] = [
    ("EC2NodeClass", "spec.tagUpdatePolicy"),
    ("NodeOverlay", "spec.limits"),
    ("NodePool", "spec.disruption.rotateBefore"),
    ("NodePool", "spec.maxPodsPerNode"),
];
/// Of a class. They are turned into selectors.
const REFERENCES: [&str; 3] = ["spec.instanceProfileRef", "spec.securityGroupRefs", "spec.subnetRefs"];

/// Left unset, each makes ACK 1.25 call EC2 on every resync, and some of those calls fail.
const COMPARED_BY_ACK: [(&Kind, &[&str]); 6] = [
    (
        &keelson_ec2::instance::KIND,
        &["ebsOptimized", "instanceType", "kernelID", "ramDiskID", "securityGroupIDs"],
    ),
    (
        &keelson_ec2::subnet::KIND,
        &[
            "assignIPv6AddressOnCreation",
            "enableDNS64",
            "enableResourceNameDNSAAAARecord",
            "enableResourceNameDNSARecord",
            "hostnameType",
            "mapPublicIPOnLaunch",
        ],
    ),
    (&keelson_ec2::transit_gateway_vpc_attachment::KIND, &["options"]),
    (&keelson_ec2::vpc::KIND, &["enableNetworkAddressUsageMetrics"]),
    (
        &keelson_ec2::vpc_endpoint::KIND,
        &["dnsOptions", "ipAddressType", "policyDocument", "privateDNSEnabled"],
    ),
    (
        &keelson_ec2::vpc_endpoint_service_configuration::KIND,
        &["supportedIPAddressTypes", "supportedRegions"],
    ),
];

pub fn compared_by_ack(kind: &Kind) -> &'static [&'static str] {
    COMPARED_BY_ACK.iter().find(|(it, _)| it.name == kind.name).map_or(&[], |(_, fields)| fields)
}

pub struct TheirCrds(Vec<Crd>);

impl TheirCrds {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut crds = Vec::new();
        for source in if paths.is_empty() { Vec::new() } else { read_sources(paths)? } {
            for document in read_documents(&source)?.iter().filter(|it| it.kind == "CustomResourceDefinition")
            {
                crds.push(document.typed::<Crd>()?.object);
            }
        }
        ensure!(paths.is_empty() || !crds.is_empty(), "--crds names no CustomResourceDefinition");
        Ok(Self(crds))
    }

    pub async fn lacking(&self, client: &Client, chosen: &Chosen) -> Result<Vec<Note>> {
        if chosen.service_kinds().any(|entry| !self.has_group_of(entry)) {
            note("fields that ACK lacks are listed only if --crds names its CRDs");
        }
        let mut notes = Vec::new();
        for entry in chosen.own_crds() {
            let Some(installed) = cluster::installed(client, &entry.crd_name()).await? else { continue };
            let (objects, lacking) =
                (Objects::of_crd(client, &installed)?, self.fields_lacking(entry, &installed));
            if lacking.as_ref().is_some_and(Vec::is_empty) {
                continue;
            }
            for object in objects.all(None).await?.iter().filter(|it| !it.labels().contains_key(MIRROR_OF)) {
                let is_set = |field: &&String| !path::all(&object.data, field).is_empty();
                let unknown = match &lacking {
                    Some(fields) => fields.iter().filter(is_set).cloned().collect(),
                    None => vec!["this kind".to_owned()],
                };
                let title = objects.title(&object.metadata);
                notes.extend(
                    unknown
                        .iter()
                        .map(|it| Note::CannotGoBack(format!("{title}: the old controller lacks {it}"))),
                );
            }
        }
        Ok(notes)
    }

    fn has_group_of(&self, entry: &Entry) -> bool {
        self.0.iter().any(|crd| crd.spec.group == entry.api_group)
    }

    /// `None` if they lack the whole kind.
    fn fields_lacking(&self, entry: &Entry, installed: &Crd) -> Option<Vec<String>> {
        if !self.has_group_of(entry) {
            let own = OWN_FIELDS.iter().filter(|(kind, _)| *kind == entry.kind);
            return Some(own.map(|(_, field)| (*field).to_owned()).collect());
        }
        let theirs = self.0.iter().find(|crd| crd.name_any() == entry.crd_name())?;
        let mut fields = outline(theirs)?.lacks(&outline(installed)?);
        fields.retain(|field| {
            field.starts_with("spec.")
                && !(entry.kind == "EC2NodeClass" && REFERENCES.contains(&field.as_str()))
        });
        Some(fields)
    }
}

/// Of the version that is stored.
pub fn outline(crd: &Crd) -> Option<Outline> {
    Outline::of_crd(&json!(crd), &crd.spec.versions.iter().find(|version| version.storage)?.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_field_that_ack_compares_is_read_back_and_can_be_edited() {
        use keelson_runtime::kind::Change;
        for (kind, names) in COMPARED_BY_ACK {
            for name in names {
                let field = kind.fields.iter().find(|field| field.name == *name).unwrap();
                assert!(field.read.is_some() && !matches!(field.change, Change::Immutable), "{name}");
            }
        }
    }

    #[test]
    fn the_fields_that_are_named_here_exist() {
        for (kind, field) in OWN_FIELDS.into_iter().chain(REFERENCES.map(|field| ("EC2NodeClass", field))) {
            let entry = Entry::all().find(|entry| entry.kind == kind).unwrap();
            let crd = serde_saphyr::from_str(crate::crds::text_of(&entry.crd_name()).unwrap()).unwrap();
            assert!(outline(&crd).unwrap().at(field).is_some(), "{kind} {field}");
        }
    }
}
