//! The calls on security groups, over the gateway's own [`Rule`]s. Each applies whole or not at all.

use super::filters::Filter;
use super::paging::Page;
use super::rules::{self, Direction, GROUP, IPV4, IPV6, Rule};
use super::{describe, tags};
use crate::gateway::account::Ec2;
use crate::gateway::kinds::{SECURITY_GROUP, VPC};
use crate::gateway::parameters::Parameters;
use crate::gateway::wire::{AwsError, AwsResult};
use crate::gateway::xml::Element;

/// EC2's default quota, for each direction and address family.
const MAX_RULES: usize = 60;

pub(super) async fn create(ec2: &mut Ec2<'_>, parameters: Parameters) -> AwsResult<Element> {
    let name = parameters.required("GroupName")?;
    rules::check_text("group name", name)?;
    rules::check_text("group description", parameters.required("GroupDescription")?)?;
    if name.starts_with("sg-") {
        return Err(AwsError::invalid("A group name cannot start with sg-"));
    }
    if let Some(vpc) = parameters.get("VpcId") {
        describe::one(ec2, &VPC, "vpc-id", vpc).await?;
    }
    let tag_set = tags::tag_set(tags::specified(&parameters, "security-group").iter().map(tags::pair));
    Ok(ec2.moto.call("CreateSecurityGroup", parameters).await?.with(tag_set))
}

/// Writes our rules into moto's description of a group. The first sight of a group gives its default rules.
pub(super) fn mend(ec2: &mut Ec2<'_>, group: &mut Element) {
    let id = group.text("groupId");
    let rules = ec2.memory.rules.entry(id.to_owned()).or_insert_with(|| {
        let mut rules = vec![Rule::all_traffic(Direction::Egress, &IPV4, "0.0.0.0/0")];
        if !group.all("ipPermissionsEgress/item/ipv6Ranges/item").is_empty() {
            rules.push(Rule::all_traffic(Direction::Egress, &IPV6, "::/0"));
        }
        if group.text("groupName") == "default" {
            rules.push(Rule::all_traffic(Direction::Ingress, &GROUP, id));
        }
        rules
    });
    group.entry("ipPermissions").children = rules::permissions(rules, Direction::Ingress);
    group.entry("ipPermissionsEgress").children = rules::permissions(rules, Direction::Egress);
}

/// The group that a request names.
pub(super) async fn named(ec2: &mut Ec2<'_>, parameters: &Parameters) -> AwsResult<Element> {
    match (parameters.get("GroupId"), parameters.get("GroupName")) {
        (None, Some(name)) => {
            let group = describe::filtered(ec2, &SECURITY_GROUP, "group-name", name).await?.pop();
            group.ok_or_else(|| SECURITY_GROUP.missing(name))
        }
        _ => describe::one(ec2, &SECURITY_GROUP, "group-id", parameters.required("GroupId")?).await,
    }
}

pub(super) async fn authorize(
    ec2: &mut Ec2<'_>,
    direction: Direction,
    parameters: &Parameters,
) -> AwsResult<Vec<Element>> {
    let Change { group, mut rules, requested } = Change::read(ec2, direction, parameters).await?;
    if requested.is_empty() {
        return Err(AwsError::new("MissingParameter", "The request names no source or destination"));
    }
    for (index, rule) in requested.iter().enumerate() {
        if requested[..index].iter().any(|earlier| earlier.same_as(rule)) {
            return Err(AwsError::invalid("The same permission must not appear multiple times"));
        }
        if rules.iter().any(|present| present.same_as(rule)) {
            let message = format!("The rule for peer {} already exists", rule.peer);
            return Err(AwsError::new("InvalidPermission.Duplicate", message));
        }
    }
    let added = Element::new("securityGroupRuleSet", requested.iter().map(|rule| rule.to_xml(&group)));
    rules.extend(requested);
    let count =
        |other| rules.iter().filter(|rule| rule.direction == direction && *rule.peer_kind != other).count();
    if count(IPV4).max(count(IPV6)) > MAX_RULES {
        let message = format!("A group takes {MAX_RULES} rules in each direction");
        return Err(AwsError::new("RulesPerSecurityGroupLimitExceeded", message));
    }
    ec2.memory.rules.insert(group, rules);
    Ok(vec![Element::leaf("return", true), added])
}

pub(super) async fn revoke(
    ec2: &mut Ec2<'_>,
    direction: Direction,
    parameters: &Parameters,
) -> AwsResult<Vec<Element>> {
    let Change { group, mut rules, requested } = Change::read(ec2, direction, parameters).await?;
    for rule in &requested {
        rules.remove(position(&rules, rule)?);
    }
    for id in parameters.strings("SecurityGroupRuleId") {
        rules.remove(position_of_id(&rules, direction, &id)?);
    }
    ec2.memory.rules.insert(group, rules);
    Ok(vec![Element::leaf("return", true)])
}

pub(super) async fn redescribe(
    ec2: &mut Ec2<'_>,
    direction: Direction,
    parameters: &Parameters,
) -> AwsResult<Vec<Element>> {
    let Change { group, mut rules, requested } = Change::read(ec2, direction, parameters).await?;
    for rule in requested {
        let index = position(&rules, &rule)?;
        rules[index].description = rule.description;
    }
    for item in parameters.list("SecurityGroupRuleDescription") {
        let index = position_of_id(&rules, direction, item.text("SecurityGroupRuleId"))?;
        rules::check_text("rule description", item.text("Description"))?;
        item.text("Description").clone_into(&mut rules[index].description);
    }
    ec2.memory.rules.insert(group, rules);
    Ok(vec![Element::leaf("return", true)])
}

pub(super) async fn describe_rules(ec2: &mut Ec2<'_>, parameters: &Parameters) -> AwsResult<Vec<Element>> {
    const ID: &str = "securityGroupRuleId";
    const PATHS: [(&str, &str); 2] = [("group-id", "groupId"), ("security-group-rule-id", ID)];
    let filters = Filter::all(parameters)?;
    let known = |filter: &Filter| filter.is_on_tags() || PATHS.iter().any(|(name, _)| *name == filter.name);
    if let Some(filter) = filters.iter().find(|filter| !known(filter)) {
        return Err(filter.unknown());
    }
    // A group that was never described has no rules yet.
    let is_plain = |id: &String| id.chars().all(|it| it.is_ascii_alphanumeric() || it == '-');
    let named = filters.iter().find(|it| it.name == "group-id" && it.values.iter().all(is_plain));
    let named = named.filter(|_| parameters.strings("SecurityGroupRuleId").is_empty());
    let mut concerned = Parameters::default();
    concerned.set_list("Filter", named.map(Filter::to_parameters));
    describe::all(ec2, &SECURITY_GROUP, concerned).await?;
    let groups = ec2.memory.rules.iter().filter(|(group, _)| named.is_none_or(|it| it.accepts(group)));
    let mut items: Vec<_> =
        groups.flat_map(|(group, rules)| rules.iter().map(|rule| rule.to_xml(group))).collect();
    let ids = parameters.strings("SecurityGroupRuleId");
    if let Some(id) = ids.iter().find(|id| !items.iter().any(|item| item.text(ID) == *id)) {
        return Err(no_such_rule(id));
    }
    items.retain(|item| ids.is_empty() || ids.iter().any(|id| id == item.text(ID)));
    items.retain(|item| filters.iter().all(|filter| filter.accepts_item(item, &PATHS)));
    let next = Page::requested(parameters, 5..=1000)?.cut(&mut items, |item| item.text(ID).to_owned());
    Ok([Element::new("securityGroupRuleSet", items)].into_iter().chain(next).collect())
}

/// A copy of a group's rules, and the rules that a request names.
struct Change {
    group: String,
    rules: Vec<Rule>,
    requested: Vec<Rule>,
}

impl Change {
    async fn read(ec2: &mut Ec2<'_>, direction: Direction, parameters: &Parameters) -> AwsResult<Self> {
        let group = named(ec2, parameters).await?;
        let mut requested = Rule::requested(direction, parameters)?;
        if requested.iter().any(|rule| rule.referenced_group().is_some()) {
            let neighbours = describe::filtered(ec2, &SECURITY_GROUP, "vpc-id", group.text("vpcId")).await?;
            for rule in requested.iter_mut().filter(|rule| rule.referenced_group().is_some()) {
                let is_peer = |other: &&Element| {
                    [other.text("groupId"), other.text("groupName")].contains(&&*rule.peer)
                };
                let peer = neighbours.iter().find(is_peer).ok_or_else(|| {
                    let message =
                        format!("The group '{}' does not exist in {}", rule.peer, group.text("vpcId"));
                    AwsError::new(SECURITY_GROUP.not_found, message)
                })?;
                rule.peer = peer.text("groupId").to_owned();
            }
        }
        let group = group.text("groupId").to_owned();
        Ok(Self { rules: ec2.memory.rules.get(&group).cloned().unwrap_or_default(), group, requested })
    }
}

fn position(rules: &[Rule], wanted: &Rule) -> AwsResult<usize> {
    rules.iter().position(|rule| rule.same_as(wanted)).ok_or_else(|| {
        AwsError::new(
            "InvalidPermission.NotFound",
            format!("The group has no such rule for peer {}", wanted.peer),
        )
    })
}

fn position_of_id(rules: &[Rule], direction: Direction, id: &str) -> AwsResult<usize> {
    rules.iter().position(|rule| rule.direction == direction && rule.id == id).ok_or_else(|| no_such_rule(id))
}

fn no_such_rule(id: &str) -> AwsError {
    AwsError::new("InvalidSecurityGroupRuleId.NotFound", format!("The rule '{id}' does not exist"))
}
