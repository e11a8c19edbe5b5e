//! The launch templates of one launch. Types differ in their image, pod limit and EFA interfaces, so they
//! need several.

use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::label;
use keelson_ec2::launch_template::LaunchTemplateSpec;
use keelson_planner::CapacityType;
use keelson_planner::resources::{EFA, PODS};

use super::subnets::Target;
use super::template_spec::{self, Variant};
use super::user_data::{self, Registration};
use super::{labels_before_launch, within_pod_cap};
use crate::aws::Override;
use crate::fault::Fault;
use crate::node_class::{ResolvedClass, Tags};

/// A claim that requests it is launched with Nitro Enclaves on.
const NITRO_SANDBOX: &str = "eks.amazonaws.com/nitro-sandbox";

/// In one fleet.
const MOST_TEMPLATES: usize = 50;

/// Each template, with what may be launched from it. `targets` have one capacity type, siting and reservation.
pub fn templates(
    claim: &NodeClaim,
    class: &ResolvedClass,
    targets: &[Target<'_>],
    tags: &Tags,
) -> Result<Vec<(LaunchTemplateSpec, Vec<Override>)>, Fault> {
    let Some(offering) = targets.first().map(|target| target.choice.offering) else { return Ok(Vec::new()) };
    let mut groups: Vec<(_, Vec<Override>)> = Vec::new();
    for target in targets {
        let instance_type = target.choice.instance_type;
        let Some(image) = class.image_for(instance_type) else { continue };
        let capacity = within_pod_cap(claim, &instance_type.capacity);
        let key = (image, capacity.get(PODS), capacity.get(EFA));
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, overrides)) => overrides.push(target.into()),
            None => groups.push((key, vec![target.into()])),
        }
    }
    groups.truncate(MOST_TEMPLATES);

    let mut labels = labels_before_launch(claim);
    labels.insert(label::CAPACITY_TYPE.to_owned(), offering.capacity_type.to_string());
    let taints: Vec<_> = claim.spec.taints.iter().chain(&claim.spec.startup_taints).map(Into::into).collect();
    let templates = groups.into_iter().map(|((image, max_pods, efa), overrides)| {
        let registration = Registration { labels: labels.clone(), taints: taints.clone(), max_pods };
        let variant = Variant {
            image,
            user_data: &user_data::render(&class.spec, &class.access, &registration)?,
            is_spot: offering.capacity_type == CapacityType::Spot,
            reservation: offering.reservation.as_ref().and_then(|it| class.reservation(&it.id)),
            siting: offering.siting,
            efa_interfaces: efa.try_into().unwrap_or_default(),
            has_enclave: claim
                .spec
                .resources
                .as_ref()
                .is_some_and(|it| it.requests.contains_key(NITRO_SANDBOX)),
        };
        Ok((template_spec::build(class, &variant, tags), overrides))
    });
    templates.collect()
}

/// It depends on the class alone, so it changes only when that does.
pub fn template_for_dry_run(class: &ResolvedClass, tags: &Tags) -> Result<LaunchTemplateSpec, Fault> {
    let user_data = &user_data::render(&class.spec, &class.access, &Registration::default())?;
    let image = class.images.first().map_or("", |image| &image.id);
    Ok(template_spec::build(class, &Variant { image, user_data, ..Variant::default() }, tags))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn types_share_a_template_only_if_they_share_an_image_and_a_pod_limit() {
        let claim = fixture::claim_for(&["m5.xlarge", "m5.large", "c5.large", "m6g.large"], &["on-demand"]);
        let launch = fixture::launch(&claim);
        let types = |overrides: &[Override]| {
            overrides.iter().step_by(2).map(|o| o.instance_type.clone()).collect::<Vec<_>>()
        };
        let groups: Vec<_> = launch.templates.iter().map(|(_, overrides)| types(overrides)).collect();
        assert_eq!(groups, [vec!["m6g.large"], vec!["c5.large", "m5.large"], vec!["m5.xlarge"]]);
    }
}
