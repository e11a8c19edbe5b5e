//! From a network to its objects: joined by references, each after those that it refers to.

use std::collections::{BTreeMap, BTreeSet};

use keelson_ec2 as ec2;
use keelson_runtime::kind::Reference;
use keelson_runtime::manager::Phase;
use keelson_runtime::path;
use keelson_runtime::reconcile::annotation;
use serde_json::{Value, json};

use super::choice::{self, Destination, texts};
use super::names::{self, Wish};
use super::spec;
use super::survey::{Found, Network};

const ACK_TAGS: &str = "services.k8s.aws/";
/// How the AWS Load Balancer Controller and the cloud controller mark the rules that they add to the groups of nodes.
const BALANCER_RULES: [&str; 2] = ["elbv2.k8s.aws/", "kubernetes.io/rule/"];
/// Both choose the group to add them to by this tag.
const CLUSTER_TAG: &str = "kubernetes.io/cluster/";
const STACK_TAG: &str = "aws:cloudformation:stack-name";

struct Object<'a> {
    found: &'a Found,
    name: String,
    spec: Value,
}

/// The manifests, and what their user should know.
pub fn of(
    network: &Network,
    destination: &Destination<'_>,
    namespace: Option<&str>,
) -> (Vec<Value>, Vec<String>) {
    let mut notes = Vec::new();
    let mut objects = objects(network, destination, &mut notes);
    objects.sort_by_key(|it| (!it.found.is(&ec2::vpc::KIND), it.found.kind.name, it.name.clone()));
    // A reference to what AWS is still working on, or what waits to be accepted, would not resolve.
    let is_steady = |it: &Found| it.resource.phase == Phase::Ready && it.resource.awaiting(it.kind).is_none();
    let steady = objects.iter().enumerate().filter(|(_, it)| is_steady(it.found));
    let by_id: BTreeMap<_, _> = steady.map(|(index, it)| (it.found.resource.id.as_str(), index)).collect();
    let ignored = ignored_tags(&destination.default_tags);

    let (mut manifests, mut targets) = (Vec::new(), Vec::new());
    for object in &objects {
        let mut manifest = manifest(object, network, &ignored, &mut notes);
        if let Some(namespace) = namespace {
            manifest["metadata"]["namespace"] = json!(namespace);
        }
        let references = object.found.kind.references.iter().filter(|it| it.export.is_none());
        let joined = references.flat_map(|it| join(&mut manifest["spec"], it, &objects, &by_id));
        targets.push(joined.collect());
        manifests.push(manifest);
    }
    notes.extend(other_writers(&objects, destination));
    (in_order(&targets).into_iter().map(|index| manifests[index].take()).collect(), notes)
}

fn objects<'a>(
    network: &'a Network,
    destination: &Destination<'_>,
    notes: &mut Vec<String>,
) -> Vec<Object<'a>> {
    let mut taken = Vec::new();
    for found in &network.resources {
        let objection = choice::objection(found, network, destination);
        match objection.map_or_else(|| spec::of(found, network).map_err(|it| it.message), Err) {
            Ok(spec) => taken.push((found, spec)),
            Err(why) => notes.push(format!("left out {} {}: {why}", found.kind.name.kind, found.resource.id)),
        }
    }
    let stem = names::stem(&network.vpc().resource, &network.other_names);
    let wish = |found: &'a Found| {
        let owner = destination.owner(&found.resource);
        let name = match owner {
            Some(name) => name.to_owned(),
            None if found.is(&ec2::vpc::KIND) => stem.clone(),
            None if found.is(&ec2::managed_prefix_list::KIND) => names::shared(&found.resource),
            None => names::wished(&found.resource, &stem),
        };
        Wish { kind: found.kind.name.kind, id: &found.resource.id, name, is_settled: owner.is_some() }
    };
    let names = names::grant(&taken.iter().map(|(found, _)| wish(found)).collect::<Vec<_>>());
    taken.into_iter().zip(names).map(|((found, spec), name)| Object { found, name, spec }).collect()
}

/// The controller would add its default tags, so they are left as they are. A key may end in `*`.
fn ignored_tags(default_tags: &[&str]) -> BTreeSet<String> {
    let pattern = |key: &&str| match key.split_once('*') {
        _ if key.starts_with(ACK_TAGS) => format!("{ACK_TAGS}*"),
        Some((start, _)) => format!("{start}*"),
        None => (*key).to_owned(),
    };
    default_tags.iter().chain(&[ACK_TAGS]).map(pattern).collect()
}

fn manifest(
    object: &Object<'_>,
    network: &Network,
    ignored: &BTreeSet<String>,
    notes: &mut Vec<String>,
) -> Value {
    let (Found { kind, resource }, mut spec) = (object.found, object.spec.clone());
    spec::drop_tags(&mut spec, |key| {
        ignored.iter().any(|it| it.strip_suffix('*').map_or(it == key, |start| key.starts_with(start)))
    });
    // `adopt` would put IDs in place of the references. Marked as adopted, it creates nothing either.
    let mut annotations = json!({
        annotation::ADOPTION_POLICY: "adopt-or-create",
        annotation::ADOPTED: "true",
        annotation::ADOPTION_FIELDS: json!({kind.id_field: resource.id}).to_string(),
        annotation::ONLY_ID: "true",
        annotation::DELETION_POLICY: "retain",
        annotation::REGION: network.region,
        annotation::IGNORE_TAGS: Vec::from_iter(ignored.iter().cloned()).join(","),
    });
    if let Some(sign) = sign_of_balancers(object.found, network) {
        path::remove(&mut spec, "ingressRules");
        annotations[annotation::IGNORE_FIELDS] = json!("ingressRules");
        notes.push(format!(
            "{} {} leaves its ingress rules alone, because the controllers of load balancers may edit them: {sign}",
            kind.name.kind, object.name
        ));
    }
    json!({
        "apiVersion": kind.api_resource().api_version,
        "kind": kind.name.kind,
        "metadata": {"name": object.name, "annotations": annotations},
        "spec": spec,
    })
}

/// What shows that a security group gets ingress rules as load balancers come and go.
fn sign_of_balancers(found: &Found, network: &Network) -> Option<String> {
    let group = Some(&found.resource).filter(|_| found.is(&ec2::security_group::KIND))?;
    let sources = ["userIDGroupPairs", "ipRanges", "ipv6Ranges", "prefixListIDs"];
    let places = sources.map(|source| format!("ipPermissions[].{source}[].description"));
    let mut descriptions = places.iter().flat_map(|at| texts(group, at));
    if let Some(mark) =
        descriptions.find_map(|it| BALANCER_RULES.into_iter().find(|mark| it.starts_with(mark)))
    {
        return Some(format!("a rule's description starts with {mark}"));
    }
    let is_a_balancers = |id: &&str| {
        network.resources.iter().any(|it| it.resource.id == *id && choice::is_of_a_balancer(&it.resource))
    };
    if let Some(id) = texts(group, "ipPermissions[].userIDGroupPairs[].groupID").find(is_a_balancers) {
        return Some(format!("a rule names {id}, a load balancer's group"));
    }
    texts(group, "tags[].key")
        .find(|key| key.starts_with(CLUSTER_TAG))
        .map(|key| format!("it has the tag {key}"))
}

/// Puts references in place of the IDs of objects, and returns the indexes of those.
fn join(
    spec: &mut Value,
    reference: &Reference,
    objects: &[Object<'_>],
    by_id: &BTreeMap<&str, usize>,
) -> Vec<usize> {
    let is_list = reference.at.ends_with("[]");
    let at = reference.at.trim_end_matches("[]");
    let (parent, member) = at.rsplit_once('.').unwrap_or(("", at));
    let mut joined = Vec::new();
    for parent in path::expand(spec, parent) {
        let filled = format!("{parent}.{}", reference.fills);
        let ids = path::all(spec, &format!("{filled}{}", if is_list { "[]" } else { "" }));
        let target = |id: &Value| {
            by_id.get(id.as_str()?).copied().filter(|it| objects[*it].found.kind.name == reference.target)
        };
        // A list is of IDs or of references, never of both.
        let targets = ids.into_iter().map(target).collect::<Option<Vec<_>>>().unwrap_or_default();
        let mut references: Vec<_> =
            targets.iter().map(|it| json!({"from": {"name": objects[*it].name}})).collect();
        references.sort_by_key(Value::to_string);
        let Some(first) = references.first() else { continue };
        path::remove(spec, &filled);
        path::set(
            spec,
            &format!("{parent}.{member}"),
            if is_list { json!(references) } else { first.clone() },
        );
        joined.extend(targets);
    }
    joined
}

/// Each index after its targets, but for cycles, which the controller resolves in any order.
fn in_order(targets: &[BTreeSet<usize>]) -> Vec<usize> {
    let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
    let mut open: Vec<_> = (0..targets.len()).rev().map(|index| (index, false)).collect();
    while let Some((index, is_expanded)) = open.pop() {
        if is_expanded {
            order.push(index);
        } else if seen.insert(index) {
            open.push((index, true));
            open.extend(targets[index].iter().rev().map(|target| (*target, false)));
        }
    }
    order
}

fn other_writers(objects: &[Object<'_>], destination: &Destination<'_>) -> Vec<String> {
    let resources = || objects.iter().map(|it| &it.found.resource);
    let stacks: BTreeSet<_> = resources().filter_map(|it| it.tag(STACK_TAG)).collect();
    let stacks = stacks.into_iter().map(|stack| {
        format!(
            "the CloudFormation stack {stack} has some of these resources. Remove them from it with Retain"
        )
    });
    let owned = resources().filter(|it| destination.owner(it).is_some()).count();
    let owned = destination.namespace.filter(|_| owned > 0).map(|namespace| {
        format!(
            "objects in the namespace {namespace} own {owned} of these resources already. Their manifests have \
             those objects' names, so applying them there edits the objects"
        )
    });
    stacks.chain(owned).collect()
}

#[cfg(test)]
mod tests {
    use keelson_runtime::kind::Kind;
    use keelson_runtime::manager::Resource;

    use super::*;

    /// The emulator takes no tag under `aws:`.
    #[test]
    fn awss_own_tags_stay_out_of_specs_and_what_eks_or_others_use_is_left_out() {
        let found = |kind: &'static Kind, data| Found { kind, resource: Resource::new(kind, data).unwrap() };
        let tags = |key| json!([{"key": key, "value": "base"}]);
        let options = |value| json!([{"key": "domain-name", "values": [{"value": value}]}]);
        let (own, both) = (json!([{"vpcID": "vpc-1"}]), json!([{"vpcID": "vpc-1"}, {"vpcID": "vpc-2"}]));
        let dhcp = |id, value, vpcs| {
            let data = json!({"dhcpOptionsID": id, "dhcpConfigurations": options(value), "vpcs": vpcs});
            found(&ec2::dhcp_options::KIND, data)
        };
        let resources = vec![
            found(&ec2::vpc::KIND, json!({"vpcID": "vpc-1", "state": "available", "ownerID": "2"})),
            found(
                &ec2::route_table::KIND,
                json!({"routeTableID": "rtb-1", "vpcID": "vpc-1", "tags": tags(STACK_TAG)}),
            ),
            found(
                &ec2::security_group::KIND,
                json!({"groupID": "sg-1", "tags": tags("aws:eks:cluster-name")}),
            ),
            dhcp("dopt-1", "example.com", both),
            dhcp("dopt-2", "ec2.internal", own),
        ];
        let network =
            Network { account: "1".into(), region: "us-east-1".into(), resources, other_names: Vec::new() };
        let destination =
            Destination { cluster: None, namespace: None, default_tags: Vec::new(), takes_from_ack: false };
        let (manifests, notes) = of(&network, &destination, None);
        assert_eq!(manifests.iter().map(|it| &it["spec"]).collect::<Vec<_>>(), [&json!({"vpcID": "vpc-1"})]);
        let reasons =
            ["the account 2", "EKS manages it", "vpc-2 uses it too", "default options", "stack base"];
        assert!(
            notes.len() == 5 && notes.iter().zip(reasons).all(|(note, why)| note.contains(why)),
            "{notes:?}"
        );
    }

    #[test]
    fn each_sign_of_a_load_balancers_rules_is_seen_on_security_groups_alone() {
        let found = |kind: &'static Kind, data| Found { kind, resource: Resource::new(kind, data).unwrap() };
        let group = |data| found(&ec2::security_group::KIND, data);
        let resources = vec![
            group(json!({"groupID": "sg-elb", "groupName": "k8s-elb-a1"})),
            group(json!({"groupID": "sg-web", "groupName": "web"})),
        ];
        let network =
            Network { account: "1".into(), region: "us-east-1".into(), resources, other_names: Vec::new() };
        let sign = |found| sign_of_balancers(&found, &network);
        let with =
            |source: &str, item| group(json!({"groupID": "sg-1", "ipPermissions": [{source: [item]}]}));
        for source in ["userIDGroupPairs", "ipRanges", "ipv6Ranges", "prefixListIDs"] {
            for text in ["kubernetes.io/rule/nlb/health=a1", "elbv2.k8s.aws/targetGroupBinding=shared"] {
                assert!(sign(with(source, json!({"description": text}))).is_some(), "{source} {text}");
            }
            assert_eq!(sign(with(source, json!({"description": "offices"}))), None);
        }
        assert!(sign(with("userIDGroupPairs", json!({"groupID": "sg-elb"}))).unwrap().contains("sg-elb"));
        assert_eq!(sign(with("userIDGroupPairs", json!({"groupID": "sg-web"}))), None);
        let tags = json!([{"key": "kubernetes.io/cluster/prod", "value": "owned"}]);
        assert!(sign(group(json!({"groupID": "sg-1", "tags": tags}))).unwrap().contains("cluster/prod"));
        assert_eq!(
            sign(found(&ec2::route_table::KIND, json!({"routeTableID": "rtb-1", "tags": tags}))),
            None
        );
    }

    #[test]
    fn targets_come_first_and_a_cycle_loses_nothing() {
        let targets = [vec![], vec![3, 0], vec![1], vec![2, 3, 4], vec![0]].map(BTreeSet::from_iter);
        assert_eq!(in_order(&targets), [0, 2, 4, 3, 1]);
    }
}
