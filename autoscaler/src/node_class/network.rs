//! Finds a class's subnets and security groups, by selector terms and by references to objects.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use keelson_api::karpenter::{EC2NodeClass, SelectedSecurityGroup};
use keelson_api::reference::Reference;
use keelson_runtime::directory::{KindName, Needs, ObjectKey};

use super::lookup::all_of;
use super::references::References;
use super::selector::{Term, nothing_found};
use crate::aws::{Cloud, Subnet};
use crate::fault::Fault;

const SUBNET: KindName = KindName { group: "ec2.services.k8s.aws", kind: "Subnet" };
const SECURITY_GROUP: KindName = KindName { group: "ec2.services.k8s.aws", kind: "SecurityGroup" };

/// The objects that the class refers to.
pub fn targets(class: &EC2NodeClass) -> Vec<ObjectKey> {
    let subnets = class.spec.subnet_refs.iter().filter_map(|reference| key(SUBNET, reference));
    subnets.chain(class.spec.security_group_refs.iter().filter_map(|r| key(SECURITY_GROUP, r))).collect()
}

pub fn subnet_terms(class: &EC2NodeClass, known: &References) -> Result<Vec<Term>, Fault> {
    let in_use: Vec<_> =
        class.status.iter().flat_map(|status| &status.subnets).map(|subnet| &subnet.id).collect();
    let selected =
        checked("spec.subnetSelectorTerms", class.spec.subnet_selector_terms.iter().map(Term::from))?;
    Ok([selected, referred("spec.subnetRefs", SUBNET, &class.spec.subnet_refs, &in_use, known)?].concat())
}

pub fn security_group_terms(class: &EC2NodeClass, known: &References) -> Result<Vec<Term>, Fault> {
    let in_use: Vec<_> =
        class.status.iter().flat_map(|status| &status.security_groups).map(|group| &group.id).collect();
    let terms = class.spec.security_group_selector_terms.iter().map(Term::from);
    let referred =
        referred("spec.securityGroupRefs", SECURITY_GROUP, &class.spec.security_group_refs, &in_use, known)?;
    Ok([checked("spec.securityGroupSelectorTerms", terms)?, referred].concat())
}

/// Those with most free addresses come first.
pub async fn subnets(cloud: &Cloud, terms: Vec<Term>) -> Result<Vec<Subnet>, Fault> {
    let filters: Vec<_> = terms.iter().map(|term| term.filters("subnet-id", "")).collect();
    let mut found = all_of(filters.iter().map(|filters| cloud.subnets(filters))).await?.concat();
    found.sort_by_key(|subnet| subnet.id.clone());
    found.dedup_by(|a, b| a.id == b.id);
    found.sort_by_key(|subnet| Reverse(subnet.free_addresses));
    if found.is_empty() {
        let all = cloud.subnets(&Vec::new()).await.unwrap_or_default();
        let all: Vec<_> =
            all.into_iter().map(|subnet| Term { tags: subnet.tags, ..Term::of_id(subnet.id) }).collect();
        return Err(Fault::new("SubnetsNotFound", nothing_found("subnet", &terms, cloud.region(), &all)));
    }
    Ok(found)
}

pub async fn security_groups(cloud: &Cloud, terms: Vec<Term>) -> Result<Vec<SelectedSecurityGroup>, Fault> {
    let filters: Vec<_> = terms.iter().map(|term| term.filters("group-id", "group-name")).collect();
    let found = all_of(filters.iter().map(|filters| cloud.security_groups(filters))).await?.concat();
    let names: BTreeMap<_, _> = found.into_iter().filter_map(|group| Some((group.id?, group.name))).collect();
    if names.is_empty() {
        let all = cloud.security_groups(&Vec::new()).await.unwrap_or_default();
        return Err(Fault::new(
            "SecurityGroupsNotFound",
            nothing_found("security group", &terms, cloud.region(), &all),
        ));
    }
    Ok(names.into_iter().map(|(id, name)| SelectedSecurityGroup { id, name }).collect())
}

fn checked(field: &str, terms: impl Iterator<Item = Term>) -> Result<Vec<Term>, Fault> {
    let terms: Vec<_> = terms.collect();
    match terms.iter().position(Term::is_empty) {
        Some(index) => {
            Err(Fault::new("InvalidSpec", format!("{field}[{index}] is empty, and would match everything")))
        }
        None => Ok(terms),
    }
}

/// A target that is `in_use` need not be ready: a subnet whose tags are being updated still takes nodes.
fn referred(
    field: &str,
    kind: KindName,
    references: &[Reference],
    in_use: &[&String],
    known: &References,
) -> Result<Vec<Term>, Fault> {
    let resolve = |reference| {
        let target = key(kind, reference)
            .ok_or_else(|| Fault::new("InvalidSpec", "it needs a name and a namespace"))?;
        let used = known.resolve(&target, Needs::Id).ok().filter(|id| in_use.contains(&id));
        Ok::<_, Fault>(Term::of_id(used.map_or_else(|| known.resolve(&target, Needs::Ready), Ok)?))
    };
    let indexed = references.iter().enumerate();
    indexed
        .map(|(index, reference)| resolve(reference).map_err(|fault| fault.at(&format!("{field}[{index}]"))))
        .collect()
}

fn key(kind: KindName, reference: &Reference) -> Option<ObjectKey> {
    Some(ObjectKey::new(kind, reference.namespace()?, reference.name()?))
}
