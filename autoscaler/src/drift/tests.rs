use std::sync::Arc;

use keelson_api::condition::{Condition, Status};
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{annotation, condition as types, label};
use keelson_planner::labels;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::standard::{Pruned, Standards};
use super::{Stamp, Takeovers, tags, verdict};
use crate::aws::{Attachments, PlacementGroup};
use crate::cluster::ClaimExt;
use crate::fault::Fault;
use crate::fixture::{self, at, put};
use crate::node_class::{Placement, ResolvedClass};

/// A claim that was launched from the fixtures, and what has become of them.
struct World {
    claim: NodeClaim,
    pool: Value,
    class: Value,
    /// `None` for a class that is not ready.
    resolved: Option<ResolvedClass>,
    lookups: &'static str,
    pruned: Pruned,
    instance: Option<Attachments>,
    second: i64,
}

impl World {
    fn new() -> Self {
        let metadata = json!({
            "labels": {label::INSTANCE_TYPE: "m5.large", label::ZONE: "a", labels::CPU: "2"},
            "annotations": {annotation::SUBNET_ID: "subnet-a1", annotation::SECURITY_GROUP_IDS: "sg-1"},
        });
        let fields = json!({"metadata": metadata, "status": {"imageID": "ami-amd64"}});
        let mut claim = fixture::claim("a", &fixture::RUNNING, fields);
        claim.annotations_mut().extend(Stamp::of_class(&fixture::class().spec).annotations());
        claim
            .annotations_mut()
            .extend(Stamp::of_pool(&fixture::pool_with(json!({})).spec.template).annotations());
        let resolved = Some((*fixture::resolved_class()).clone());
        let (pool, class, pruned) = (json!({}), json!({}), Pruned::default());
        Self { claim, pool, class, resolved, lookups: "AMIsReady", pruned, instance: None, second: 60 }
    }

    fn standards(&self) -> Standards {
        let (mut cluster, mut class) = (fixture::cluster(), fixture::class_with(self.class.clone()));
        let holds = |type_, reason| json!({"type": type_, "status": "True", "reason": reason, "observedGeneration": 1});
        let status = json!({"conditions": [holds("Ready", "Ready"), holds("AMIsReady", self.lookups)]});
        class.status = serde_json::from_value(status).unwrap();
        let resolved =
            self.resolved.clone().map(|it| Arc::new(ResolvedClass { spec: class.spec.clone(), ..it }));
        cluster.resolutions.get_mut("general").unwrap().outcome =
            resolved.ok_or(Fault::new("AMINotFound", ""));
        put(&mut cluster, class);
        put(&mut cluster, fixture::pool_with(self.pool.clone()));
        put(&mut cluster, self.claim.clone());
        Standards::new(&cluster, &fixture::market(), &self.pruned)
    }

    /// Applies the verdict, which must then be at rest. Returns the condition's reason and message.
    fn drift(&mut self) -> String {
        let (standards, instance) = (self.standards(), self.instance.as_ref());
        self.claim = verdict::judge(&self.claim, &standards, instance, at(self.second)).claim.into_owned();
        let again = verdict::judge(&self.claim, &standards, instance, at(self.second));
        assert!(matches!(again.claim, std::borrow::Cow::Borrowed(_)));
        self.claim
            .condition(types::DRIFTED)
            .map(|it| format!("{}: {}", it.reason, it.message))
            .unwrap_or_default()
    }

    fn found(&mut self) -> &mut ResolvedClass {
        self.resolved.as_mut().unwrap()
    }

    fn label(&mut self, key: &str, value: &str) {
        self.claim.labels_mut().insert(key.into(), value.into());
    }

    fn forget(&mut self, keys: &[&str]) {
        self.claim.annotations_mut().retain(|key, _| !keys.contains(&key.as_str()));
    }

    fn due(&self) -> Vec<String> {
        Vec::from_iter(
            tags::due(&self.claim, self.standards().class_of(&self.claim).unwrap()).unwrap_or_default(),
        )
    }
}

type Cause = (fn(&mut World), &'static str);

fn requiring(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"template": {"spec": {"requirements": [{"key": key, "operator": operator, "values": values}]}}})
}

fn instance(reservation: Option<&str>) -> Option<Attachments> {
    let (subnet, security_groups) = ("subnet-a2".into(), vec!["sg-1".into()]);
    Some(Attachments {
        subnet,
        security_groups,
        reservation: reservation.map(Into::into),
        ..Default::default()
    })
}

const OF_POOLS: [Cause; 3] = [
    (
        |world| world.pool = json!({"template": {"spec": {"expireAfter": "1h"}}}),
        r#"NodePoolDrifted: the NodePool default has changed: spec.template.spec.expireAfter from "720h" to "1h""#,
    ),
    (
        |world| world.pool = requiring("failure-domain.beta.kubernetes.io/zone", "In", &["b"]),
        "RequirementsDrifted: spec.template.spec.requirements[0] of the NodePool default asks for \
         failure-domain.beta.kubernetes.io/zone In [b], and the node has a",
    ),
    (
        |world| world.pool = requiring("team", "Exists", &[]),
        "RequirementsDrifted: spec.template.spec.requirements[0] of the NodePool default asks for team Exists, \
         and the node has no such label",
    ),
];

const OF_CLASSES: [Cause; 8] = [
    (
        |world| world.class = json!({"tags": {"team": "a"}}),
        r#"NodeClassDrift: the EC2NodeClass general has changed: spec.tags.team from unset to "a""#,
    ),
    (
        |world| world.found().images[0].id = "ami-new".into(),
        "AMIDrift: the EC2NodeClass general selects ami-new for m5.large by spec.amiSelectorTerms, and the node runs ami-amd64",
    ),
    (
        |world| {
            world.class = json!({"amiFamily": "AL2023", "amiSelectorTerms": [{"id": "ami-arm64"}]});
            world.found().images.remove(0);
        },
        "AMIDrift: the EC2NodeClass general selects no image for m5.large by spec.amiSelectorTerms, and the node runs ami-amd64",
    ),
    (
        |world| world.found().security_group_ids.push("sg-2".into()),
        "SecurityGroupDrift: the EC2NodeClass general selects the security groups sg-1, sg-2, and the node has sg-1",
    ),
    (
        |world| drop(world.found().subnets.remove(0)),
        "SubnetDrift: the EC2NodeClass general no longer selects the node's subnet, subnet-a1",
    ),
    (
        |world| {
            world.label(label::RESERVATION_ID, "cr-1");
            world.instance = instance(Some("cr-1"));
        },
        "CapacityReservationDrift: the EC2NodeClass general no longer selects the node's capacity reservation, cr-1",
    ),
    (
        |world| {
            let group = PlacementGroup { id: "pg-2".into(), ..Default::default() };
            world.found().placement = Some(Placement { group, ..Default::default() });
            world.label(labels::PLACEMENT_GROUP_ID, "pg-1");
        },
        "PlacementGroupDrift: the EC2NodeClass general has the placement group pg-2, and the node has pg-1",
    ),
    (
        |world| {
            world.label(label::INSTANCE_TYPE, "m0.large");
            world.second = 3601;
        },
        "InstanceTypeNotFound: EC2 no longer offers m0.large in a",
    ),
];

/// The world as it was, but for the claim's conditions.
fn reverted(world: World) -> World {
    let mut fresh = World::new();
    fresh.claim.status = world.claim.status;
    fresh
}

#[test]
fn each_cause_gives_its_reason_until_it_is_gone() {
    for (cause, expected) in OF_POOLS.into_iter().chain(OF_CLASSES) {
        let mut world = World::new();
        assert_eq!(world.drift(), "");
        cause(&mut world);
        assert_eq!(world.drift(), expected);
        assert_eq!(reverted(world).drift(), "");
    }
}

#[test]
fn what_cannot_be_trusted_neither_declares_drift_nor_clears_it() {
    let of_pools: [fn(&mut World); 2] = [
        |world| world.pruned.of_pools.push("spec.x".into()),
        |world| world.pool["template"]["metadata"] = json!({"labels": {"not a key": ""}}),
    ];
    let of_classes: [fn(&mut World); 4] = [
        |world| world.pruned.of_classes.push("spec.x".into()),
        |world| world.resolved = None,
        |world| world.lookups = "Stale",
        |world| {
            world.forget(&[annotation::SUBNET_ID]);
            world.instance = None;
        },
    ];
    for (causes, doubts) in [(&OF_POOLS[..], &of_pools[..]), (&OF_CLASSES[..], &of_classes[..])] {
        for ((cause, expected), doubt) in
            causes.iter().flat_map(|it| doubts.iter().map(move |doubt| (it, doubt)))
        {
            let (mut unseen, mut seen) = (World::new(), World::new());
            cause(&mut unseen);
            doubt(&mut unseen);
            assert_eq!(unseen.drift(), "");
            cause(&mut seen);
            seen.drift();
            let mut seen = reverted(seen);
            doubt(&mut seen);
            assert_eq!(seen.drift(), *expected);
        }
    }
}

#[test]
fn a_pool_that_has_left_a_class_drifts_its_nodes_whatever_became_of_that_class() {
    let mut world = World::new();
    (world.pool, world.resolved) = (json!({"template": {"spec": {"nodeClassRef": {"name": "next"}}}}), None);
    assert!(world.drift().ends_with(r#"spec.template.spec.nodeClassRef.name from "general" to "next""#));
}

#[test]
fn these_are_not_drift() {
    let harmless: [fn(&mut World); 9] = [
        |world| world.pool = json!({"maxPodsPerNode": 5, "weight": 3}),
        |world| world.pool = requiring(label::ZONE, "In", &["a", "c"]),
        |world| world.class = json!({"tagUpdatePolicy": "InPlace", "ipPrefixCount": 1}),
        |world| world.class = json!({"tagUpdatePolicy": "Replace"}),
        |world| {
            OF_CLASSES[2].0(world);
            world.found().has_empty_image_term = true;
        },
        // An alias lacks a variant, a young claim's type is not listed, and a reservation has ended.
        |world| drop(world.found().images.remove(0)),
        |world| world.label(label::INSTANCE_TYPE, "m0.large"),
        |world| {
            world.label(label::RESERVATION_ID, "cr-1");
            world.instance = instance(None);
        },
        |world| {
            world.claim.labels_mut().remove(labels::CPU);
            world.pool = requiring(labels::FAMILY, "In", &["m5"]);
        },
    ];
    for (index, change) in harmless.into_iter().enumerate() {
        let mut world = World::new();
        change(&mut world);
        assert_eq!(world.drift(), "", "{index}");
    }
}

/// A claim with Karpenter's hashes, which it may have marked for a reason.
fn inherited(mark: Option<&str>) -> World {
    let mut world = World::new();
    world.claim.metadata.annotations = Some(fixture::map(&[
        (annotation::POOL_HASH, "123"),
        (annotation::POOL_HASH_VERSION, "v3"),
        (annotation::CLASS_HASH, "456"),
        (annotation::CLASS_HASH_VERSION, "v6"),
    ]));
    if let Some(reason) = mark {
        world.claim.set_condition(Condition::new(types::DRIFTED, Status::True, reason, "inherited"));
    }
    world.instance = instance(None);
    world
}

#[test]
fn an_inherited_claim_is_restamped_unless_its_hashes_have_drifted() {
    let mut world = inherited(None);
    assert!(verdict::judge(&world.claim, &world.standards(), None, at(0)).needs_instance);
    assert_eq!(world.drift(), "");
    assert_eq!(world.claim.annotation(annotation::SUBNET_ID), Some("subnet-a2"));
    world.instance = None;
    OF_CLASSES[0].0(&mut world);
    assert_eq!(world.drift(), OF_CLASSES[0].1);

    for reason in ["NodePoolDrifted", "NodeClassDrift"] {
        let mut drifted = inherited(Some(reason));
        assert_eq!(drifted.drift(), format!("{reason}: inherited"));
        assert_eq!(drifted.claim.annotations(), inherited(None).claim.annotations());
    }
}

#[test]
fn a_rehearsed_takeover_outlasts_the_other_controllers_writes() {
    let (mut world, mut takeovers) = (inherited(None), Takeovers::default());
    let stored = world.claim.clone();
    OF_CLASSES[1].0(&mut world);
    assert_eq!(world.drift(), "");
    takeovers.keep(&stored, &world.claim);

    world.claim = takeovers.put_back(&stored).into_owned();
    assert_eq!(world.drift(), "", "the old image is still excused");
    OF_POOLS[0].0(&mut world);
    assert_eq!(world.drift(), OF_POOLS[0].1);

    let really_taken_over = World::new().claim;
    assert_eq!(takeovers.put_back(&really_taken_over).annotations(), really_taken_over.annotations());
    takeovers.forget_all_but(&[]);
    assert_eq!(takeovers.put_back(&stored).annotations(), stored.annotations());
}

#[test]
fn an_inherited_claims_old_image_is_excused_until_it_changes_again() {
    // One that was handed back to Karpenter has an old record too.
    for record in [None, Some((annotation::CLASS_FIELDS.to_owned(), "{}".to_owned()))] {
        let mut world = inherited(None);
        world.claim.annotations_mut().extend(record);
        OF_CLASSES[1].0(&mut world);
        // The hashes are written a pass before EC2 has described the instance.
        let instance = world.instance.take();
        assert_eq!(world.drift(), "");
        world.instance = instance;
        assert_eq!(world.drift(), "");
        world.found().images[0].id = "ami-newer".into();
        assert!(world.drift().starts_with("AMIDrift"));
    }
}

#[test]
fn an_inherited_mark_that_can_be_judged_lasts_as_long_as_its_cause() {
    for (cause, expected) in [OF_POOLS[1], OF_CLASSES[1], OF_CLASSES[3]] {
        let reason = expected.split(':').next();
        assert_eq!(inherited(reason).drift(), "");
        let mut world = inherited(reason);
        cause(&mut world);
        assert_eq!(world.drift(), expected);
        (world.pool, world.resolved) = (json!({}), World::new().resolved);
        assert_eq!(world.drift(), "");
    }
    let mut world = inherited(Some("SubnetDrift"));
    OF_CLASSES[1].0(&mut world);
    assert_eq!(world.drift(), "", "a mark for another reason takes no excuse away");
}

#[test]
fn an_excuse_is_given_although_the_other_side_has_drifted_first() {
    let mut world = World::new();
    world.forget(&[annotation::POOL_FIELDS, annotation::CLASS_FIELDS]);
    OF_CLASSES[1].0(&mut world);
    let resolved = world.resolved.take();
    assert_eq!(world.drift(), "");
    OF_POOLS[0].0(&mut world);
    assert_eq!(world.drift(), OF_POOLS[0].1);
    world.resolved = resolved;
    assert_eq!(world.drift(), OF_POOLS[0].1);
    world.pool = json!({});
    assert_eq!(world.drift(), "");
}

#[test]
fn what_differed_before_an_upgrade_is_excused_until_it_changes_again() {
    let upgraded = |cause: fn(&mut World)| {
        let mut world = World::new();
        world.forget(&[annotation::POOL_FIELDS, annotation::CLASS_FIELDS]);
        cause(&mut world);
        assert_eq!(world.drift(), "");
        world
    };
    for (cause, expected) in OF_POOLS.into_iter().chain(OF_CLASSES) {
        let mut world = upgraded(cause);
        world.forget(&[annotation::DRIFT_EXCUSED]);
        assert_eq!(world.drift().split(':').next(), expected.split(':').next());

        let mut later = upgraded(|_| ());
        cause(&mut later);
        assert_eq!(later.drift(), expected);
    }
    let mut world = upgraded(OF_CLASSES[0].0);
    world.class = json!({"tags": {"team": "b"}});
    assert!(world.drift().ends_with("has no record of the fields that it had"));
    let mut world = upgraded(OF_POOLS[2].0);
    world.pool = requiring("team", "In", &["a"]);
    assert!(world.drift().starts_with("RequirementsDrifted"));
    assert_eq!(
        upgraded(OF_CLASSES[4].0).claim.annotation(annotation::DRIFT_EXCUSED),
        Some("SubnetDrift:54955157")
    );
    let mut world = upgraded(OF_CLASSES[1].0);
    world.found().images[0].id = "ami-newer".into();
    assert!(world.drift().starts_with("AMIDrift"));
}

#[test]
fn tags_alone_are_due_in_place_and_so_is_what_an_unfinished_change_touched() {
    let mut world = World::new();
    world.class = json!({"tagUpdatePolicy": "InPlace", "tags": {"team": "a"}});
    assert_eq!((world.drift(), world.due()), (String::new(), vec!["team".to_owned()]));

    world.class["detailedMonitoring"] = json!(true);
    assert!(world.drift().ends_with("has changed: spec.detailedMonitoring from unset to true"));
    assert!(world.due().is_empty());

    world.class = json!({"tagUpdatePolicy": "InPlace"});
    let unfinished = json!(["team", label::NODE_POOL]).to_string();
    world.claim.annotations_mut().insert(annotation::RETAGGING.into(), unfinished);
    assert_eq!((world.drift(), world.due()), (String::new(), vec!["team".to_owned()]));
}

#[test]
fn tags_that_were_never_recorded_cannot_change_in_place() {
    let mut world = World::new();
    world.forget(&[annotation::CLASS_FIELDS]);
    world.class = json!({"tagUpdatePolicy": "InPlace", "detailedMonitoring": true});
    assert_eq!(world.drift(), "");
    world.class["tags"] = json!({"team": "a"});
    assert!(world.drift().starts_with("NodeClassDrift") && world.due().is_empty());
}

#[test]
fn the_brake_stops_retagging_and_a_pause_of_disruption_does_not() {
    let is_paused = |annotations: Value| {
        let namespace = serde_json::from_value(json!({"metadata": {"annotations": annotations}})).unwrap();
        tags::unless_paused(&namespace).is_err()
    };
    let (brake, of_disruption) = ("keelson.dev/paused", annotation::PAUSE_DISRUPTION);
    assert!(is_paused(json!({brake: "incident"})) && is_paused(json!({brake: "", of_disruption: ""})));
    assert!(!is_paused(json!({brake: "false", of_disruption: "incident"})) && !is_paused(json!({})));
}
