//! The ways in which a claim differs from its pool and its class.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{annotation, condition as types, label};
use keelson_planner::labels;
use keelson_runtime::util::digest;
use kube::ResourceExt;
use serde_json::json;

use super::record::{Change, Stamp};
use super::standard::{ClassStandard, PoolStandard, Standards};
use crate::aws::Attachments;
use crate::cluster::ClaimExt;
use crate::node_class::ResolvedClass;
use crate::time::after;
use crate::wording::listed;

const POOL_EDIT: &str = "NodePoolDrifted";
const CLASS_EDIT: &str = "NodeClassDrift";
const REQUIREMENTS: &str = "RequirementsDrifted";
pub const POOL_REASONS: [&str; 2] = [POOL_EDIT, REQUIREMENTS];
/// The reasons that only the maker of a claim's hashes can judge.
pub const HASH_REASONS: [&str; 2] = [POOL_EDIT, CLASS_EDIT];
const IMAGE_DRIFT: &str = "AMIDrift";
const GROUP_DRIFT: &str = "SecurityGroupDrift";
const SUBNET_DRIFT: &str = "SubnetDrift";
const PLACEMENT_DRIFT: &str = "PlacementGroupDrift";
const RESERVATION_DRIFT: &str = "CapacityReservationDrift";
/// EC2 has just sold a younger claim's type, whatever its list says.
const LISTING_PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub reason: &'static str,
    pub message: String,
    /// What the node would have to match. It is stored in excuses, so it holds no prose.
    wanted: String,
}

/// The answer takes a look at the instance.
#[derive(Debug)]
pub struct NeedsInstance;

impl Finding {
    /// Stays the same until what is wanted changes again.
    pub fn id(&self) -> String {
        format!("{}:{:.8}", self.reason, digest(&json!(self.wanted)))
    }
}

/// `None` if the pool cannot be judged by. Findings are in the order of Karpenter's reasons.
pub fn against_pool(claim: &NodeClaim, pool: &PoolStandard) -> Option<Vec<Finding>> {
    let rules = pool.requirements.as_ref()?.iter().enumerate();
    let unmet = rules.filter_map(|(index, (written, rule))| {
        let key = &written.key;
        let value = claim.labels().get(labels::canonical(key)).or_else(|| claim.labels().get(key));
        let is_unknown =
            value.is_none() && labels::is_decided_by_offering(labels::canonical(key)) && !is_described(claim);
        (!is_unknown && !rule.allows(value.map(String::as_str))).then(|| Finding {
            reason: REQUIREMENTS,
            message: format!(
                "spec.template.spec.requirements[{index}] of the NodePool {} asks for {key} {rule}, and the node has {}",
                claim.pool(),
                value.map_or("no such label", String::as_str)
            ),
            wanted: json!([key, written.operator, written.values]).to_string(),
        })
    });
    let edit = edited(claim, &pool.stamp, POOL_EDIT, &format!("NodePool {}", claim.pool()), |_| true);
    Some(edit.into_iter().chain(unmet).collect())
}

/// The fields behind a reason that the claim is marked with.
pub fn fields(claim: &NodeClaim, reason: &str, standards: &Standards) -> Vec<String> {
    let changes = |stamp: &Stamp| stamp.changes_since(claim);
    let edits = match reason {
        POOL_EDIT => standards.pool_of(claim).map(|pool| changes(&pool.stamp)),
        CLASS_EDIT => standards.class_of(claim).map(|class| {
            changes(&class.stamp).into_iter().filter(|it| !(class.retags && it.is_of_tags())).collect()
        }),
        _ => None,
    };
    let selector = match reason {
        REQUIREMENTS => Some("spec.template.spec.requirements"),
        IMAGE_DRIFT => Some("spec.amiSelectorTerms"),
        GROUP_DRIFT => Some("spec.securityGroupSelectorTerms"),
        SUBNET_DRIFT => Some("spec.subnetSelectorTerms"),
        RESERVATION_DRIFT => Some("spec.capacityReservationSelectorTerms"),
        PLACEMENT_DRIFT => Some("spec.placementGroupSelector"),
        _ => None,
    };
    edits.into_iter().flatten().map(|change| change.field).chain(selector.map(str::to_owned)).collect()
}

/// As [`against_pool`], for a class, which is `resolved`.
pub fn against_class(
    claim: &NodeClaim,
    class: &ClassStandard,
    resolved: &ResolvedClass,
    instance: Option<&Attachments>,
    now: Timestamp,
) -> Result<Vec<Finding>, NeedsInstance> {
    let name = format!("EC2NodeClass {}", resolved.name);
    let is_retagged = class.retags && class.stamp.tags_changed_since(claim).is_some();
    let is_a_cause = |change: &Change| !(class.retags && change.is_of_tags());
    let of_selectors = [
        image(claim, class, resolved),
        security_groups(claim, resolved)?,
        subnet(claim, resolved)?,
        if class.uses_reservations { reservation(claim, resolved, instance)? } else { None },
        placement_group(claim, resolved),
    ];
    let named = |it: Finding| Finding { message: format!("the {name} {}", it.message), ..it };
    let edit = edited(claim, &class.stamp, CLASS_EDIT, &name, is_a_cause).filter(|_| !is_retagged);
    let first = unlisted(claim, class, now).into_iter().chain(edit);
    Ok(first.chain(of_selectors.into_iter().flatten().map(named)).collect())
}

/// A claim that launched while its class was gone has only its type, zone and capacity type.
fn is_described(claim: &NodeClaim) -> bool {
    claim.labels().contains_key(labels::CPU)
}

fn edited(
    claim: &NodeClaim,
    stamp: &Stamp,
    reason: &'static str,
    object: &str,
    is_a_cause: impl Fn(&Change) -> bool,
) -> Option<Finding> {
    if stamp.is_on(claim) {
        return None;
    }
    let changes = stamp.changes_since(claim).into_iter().filter(is_a_cause);
    let changes: Vec<_> = changes.map(|change| change.to_string()).collect();
    let message = match changes.is_empty() {
        true => format!("the {object} has changed, and the claim has no record of the fields that it had"),
        false => format!("the {object} has changed: {}", listed(&changes)),
    };
    Some(Finding { reason, message, wanted: stamp.hash.clone() })
}

fn unlisted(claim: &NodeClaim, class: &ClassStandard, now: Timestamp) -> Option<Finding> {
    let (name, zone) = (claim.labels().get(label::INSTANCE_TYPE)?, claim.labels().get(label::ZONE)?);
    let is_offered = class.types.get(name)?.as_ref().is_some_and(|listing| listing.zones.contains(zone));
    (!is_offered && after(claim.created(), LISTING_PATIENCE) < now).then(|| Finding {
        reason: "InstanceTypeNotFound",
        message: format!("EC2 no longer offers {name} in {zone}"),
        wanted: name.clone(),
    })
}

fn image(claim: &NodeClaim, class: &ClassStandard, resolved: &ResolvedClass) -> Option<Finding> {
    let (name, running) =
        (claim.labels().get(label::INSTANCE_TYPE)?, claim.status.as_ref()?.image_id.as_ref()?);
    let wanted = match &class.types.get(name)?.as_ref()?.image {
        Some(image) if image == running => return None,
        Some(image) => image,
        // AWS publishes the variants of a release one by one, so an alias's answer may be incomplete.
        None if resolved.spec.ami_selector_terms.iter().any(|term| term.alias.is_some()) => return None,
        // That term may be the one for this type, with its image about to be published or shared.
        None if resolved.has_empty_image_term => return None,
        None => "no image",
    };
    Some(Finding {
        reason: IMAGE_DRIFT,
        message: format!("selects {wanted} for {name} by spec.amiSelectorTerms, and the node runs {running}"),
        wanted: wanted.to_owned(),
    })
}

fn security_groups(claim: &NodeClaim, class: &ResolvedClass) -> Result<Option<Finding>, NeedsInstance> {
    let own: BTreeSet<_> =
        claim.annotation(annotation::SECURITY_GROUP_IDS).ok_or(NeedsInstance)?.split(',').collect();
    let wanted: BTreeSet<_> = class.security_group_ids.iter().map(String::as_str).collect();
    let joined = |ids: BTreeSet<&str>| Vec::from_iter(ids).join(", ");
    Ok((own != wanted).then(|| joined(wanted)).map(|wanted| Finding {
        reason: GROUP_DRIFT,
        message: format!("selects the security groups {wanted}, and the node has {}", joined(own)),
        wanted,
    }))
}

fn subnet(claim: &NodeClaim, class: &ResolvedClass) -> Result<Option<Finding>, NeedsInstance> {
    let own = claim.annotation(annotation::SUBNET_ID).ok_or(NeedsInstance)?;
    Ok(class.subnets.iter().all(|subnet| subnet.id != own).then(|| Finding {
        reason: SUBNET_DRIFT,
        message: format!("no longer selects the node's subnet, {own}"),
        wanted: own.to_owned(),
    }))
}

/// A reservation that has ended leaves the class too. Its node is then relabelled, and has not drifted.
fn reservation(
    claim: &NodeClaim,
    class: &ResolvedClass,
    instance: Option<&Attachments>,
) -> Result<Option<Finding>, NeedsInstance> {
    let Some(own) = claim.labels().get(label::RESERVATION_ID).filter(|id| class.reservation(id).is_none())
    else {
        return Ok(None);
    };
    let is_known = claim.condition(types::DRIFTED).is_some_and(|it| it.reason == RESERVATION_DRIFT);
    let is_in_it = is_known || instance.ok_or(NeedsInstance)?.reservation.as_ref() == Some(own);
    Ok(is_in_it.then(|| Finding {
        reason: RESERVATION_DRIFT,
        message: format!("no longer selects the node's capacity reservation, {own}"),
        wanted: own.clone(),
    }))
}

fn placement_group(claim: &NodeClaim, class: &ResolvedClass) -> Option<Finding> {
    let own = claim.labels().get(labels::PLACEMENT_GROUP_ID).map_or("none", String::as_str);
    let wanted = class.placement.as_ref().map_or("none", |placement| &placement.group.id);
    (own != wanted && is_described(claim)).then(|| Finding {
        reason: PLACEMENT_DRIFT,
        message: format!("has the placement group {wanted}, and the node has {own}"),
        wanted: wanted.to_owned(),
    })
}
