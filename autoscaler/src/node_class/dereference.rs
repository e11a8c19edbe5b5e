//! What a class's references come to, as the selectors that Karpenter knows.

use std::fmt;

use keelson_api::karpenter::{EC2NodeClass, EC2NodeClassSpec, SecurityGroupSelectorTerm, SubnetSelectorTerm};
use keelson_runtime::directory::Needs;

use super::references::References;
use super::{network, profile_object};
use crate::fault::Fault;
use crate::shared::Shared;

pub struct Selectors {
    subnets: Vec<String>,
    security_groups: Vec<String>,
    instance_profile: Option<String>,
}

pub async fn for_references(shared: &Shared, class: &EC2NodeClass) -> Result<Selectors, Fault> {
    let (known, targets) = (References::of(shared, class).await, network::targets(class));
    let ids = |kind| {
        let own = targets.iter().filter(|target| target.kind == kind);
        own.map(|target| known.resolve(target, Needs::Id)).collect::<Result<_, _>>()
    };
    Ok(Selectors {
        subnets: ids(keelson_ec2::subnet::KIND.name)?,
        security_groups: ids(keelson_ec2::security_group::KIND.name)?,
        instance_profile: match profile_object::key(class) {
            Some(_) => Some(profile_object::name(shared, class).await?),
            None => None,
        },
    })
}

impl Selectors {
    pub fn is_empty(&self) -> bool {
        self.subnets.is_empty() && self.security_groups.is_empty() && self.instance_profile.is_none()
    }

    pub fn replace_references(&self, spec: &mut EC2NodeClassSpec) {
        if !std::mem::take(&mut spec.subnet_refs).is_empty() {
            let term = |id: &String| SubnetSelectorTerm { id: Some(id.clone()), ..Default::default() };
            spec.subnet_selector_terms.extend(self.subnets.iter().map(term));
        }
        if !std::mem::take(&mut spec.security_group_refs).is_empty() {
            let term = |id: &String| SecurityGroupSelectorTerm { id: Some(id.clone()), ..Default::default() };
            spec.security_group_selector_terms.extend(self.security_groups.iter().map(term));
        }
        if spec.instance_profile_ref.take().is_some() {
            spec.instance_profile.clone_from(&self.instance_profile);
        }
    }
}

/// As YAML in one line.
impl fmt::Display for Selectors {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms =
            [("subnetSelectorTerms", &self.subnets), ("securityGroupSelectorTerms", &self.security_groups)];
        let terms = terms.into_iter().filter(|(_, ids)| !ids.is_empty());
        let terms = terms.map(|(field, ids)| format!("{field}: [{{id: {}}}]", ids.join("}, {id: ")));
        let profile = self.instance_profile.iter().map(|name| format!("instanceProfile: {name}"));
        write!(formatter, "{{{}}}", terms.chain(profile).collect::<Vec<_>>().join(", "))
    }
}
