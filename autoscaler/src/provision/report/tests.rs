use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use keelson_api::karpenter::NodeOverlay;
use keelson_planner::catalogue::builtin;
use keelson_planner::{CapacityType, InstanceFacts, labels};
use serde_json::{Value, json};

use super::*;
use crate::aws::{ListedType, PlacementGroup};
use crate::catalogue::Catalogue;
use crate::fixture::{self, at, put};
use crate::node_class::Placement;
use crate::provision::{claims, situation};

const TYPE: &str = labels::INSTANCE_TYPE;

struct World {
    cluster: Cluster,
    catalogue: Catalogue,
}

impl World {
    /// EC2 sells three types that have a price, and the a1.large and m9.huge, which have none.
    fn new(class: ResolvedClass, (key, values): (&str, &[&str])) -> Self {
        let names = ["m5.large", "m6g.large", "m6g.xlarge"];
        let mut all: Vec<_> =
            builtin::rows().map(|(facts, _)| facts).filter(|it| names.contains(&&*it.name)).collect();
        let like = all.iter().find(|facts| facts.name == "m5.large").unwrap().clone();
        all.push(InstanceFacts { name: "a1.large".into(), architecture: "arm64".into(), ..like.clone() });
        all.push(InstanceFacts { name: "m9.huge".into(), vcpus: 64, ..like });
        let listed = |facts| ListedType {
            facts,
            capacity_types: vec![CapacityType::OnDemand],
            zones: ["a", "b", "c"].map(str::to_owned).into(),
            placement_strategies: vec!["spread".into()],
            ..ListedType::default()
        };
        let (mut cluster, catalogue) = (fixture::cluster(), Catalogue::default());
        catalogue.market().set_types(all.into_iter().map(listed).collect());
        cluster.resolutions.get_mut("general").unwrap().outcome = Ok(Arc::new(class));
        let requirements = json!([{"key": key, "operator": "In", "values": values}]);
        put(&mut cluster, fixture::pool_with(json!({"template": {"spec": {"requirements": requirements}}})));
        Self { cluster, catalogue }
    }

    fn add_pod(&mut self, name: &str, cpu: &str, spec: Value) {
        let sized = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]});
        let fields = fixture::merged(fixture::unschedulable(), json!({"spec": fixture::merged(sized, spec)}));
        put(&mut self.cluster, fixture::k8s_pod(name, fields));
    }

    /// Plans and makes the claims. Returns what pods are told.
    fn plan(&mut self, second: i64) -> Vec<String> {
        let situation =
            situation::observe(&mut self.cluster, &self.catalogue, &fixture::options(), at(second));
        let plan = keelson_planner::plan(&situation.snapshot);
        keelson_planner::check(&situation.snapshot, &plan).unwrap();
        let told = troubles(&self.cluster, &mut self.catalogue.market(), &situation, &plan);
        for node in &plan.nodes {
            put(&mut self.cluster, claims::for_node(&situation.pools[&node.pool], node));
        }
        told.into_iter().map(|(_, why)| why.replace("NodePool default: ", "")).collect()
    }
}

fn class() -> ResolvedClass {
    (*fixture::resolved_class()).clone()
}

fn amd64_only() -> ResolvedClass {
    ResolvedClass { images: class().images[..1].to_vec(), ..class() }
}

const ANY: (&str, &[&str]) = (labels::OS, &["linux"]);

#[test]
fn a_missing_image_price_or_subnet_is_named_only_where_it_is_the_cause() {
    let no_image = |which: &str, types: &str| {
        format!(
            "its EC2NodeClass general has no image for the types that {which} ({types}): spec.amiSelectorTerms \
             finds images only for amd64"
        )
    };
    let no_price = |which: &str| {
        format!(
            "no price is known for the types that {which} (m9.huge): a NodeOverlay with spec.price and no limits \
             can give one"
        )
    };
    let allowed = "its requirements allow";
    let too_large =
        |cpu, most| format!("the pod needs cpu {cpu}, and no allowed type has room for more than {most}");
    let (m6g, sold): ((_, &[_]), (_, &[_])) = ((labels::FAMILY, &["m6g"]), (labels::FAMILY, &["m5", "m6g"]));
    let needs_arm = "the pod needs kubernetes.io/arch In [arm64] (on offer: amd64)";
    let (any, on_arm) = (json!({}), json!({"nodeSelector": {labels::ARCH: "arm64"}}));
    #[rustfmt::skip]
    let cases = [
        (amd64_only(), m6g, "1", &any, no_image(allowed, "m6g.large, m6g.xlarge")),
        (amd64_only(), sold, "1", &on_arm, format!("{needs_arm}; {}", no_image("meet that", "m6g.large, m6g.xlarge"))),
        (amd64_only(), sold, "3", &any, format!("{}; {}", too_large(3, "1930m"), no_image("have room", "m6g.xlarge"))),
        (class(), (TYPE, &["m9.huge"]), "1", &any, no_price(allowed)),
        (class(), ANY, "9", &any, format!("{}; {}", too_large(9, "3920m"), no_price("have room"))),
        (class(), (TYPE, &["a1.large"]), "1", &any, format!("its EC2NodeClass general has the family AL2023, which does not run on the types that {allowed} (a1.large)")),
        (class(), (labels::ZONE, &["c"]), "1", &any, format!("its EC2NodeClass general has subnets only in a, b, and the types that {allowed} need one in c")),
        // Nothing that is left out would do.
        (amd64_only(), ANY, "99", &any, too_large(99, "1930m")),
        (amd64_only(), (TYPE, &["m5.lrage"]), "1", &any, format!("its requirement {TYPE} In [m5.lrage] leaves no instance type (on offer: m5.large)")),
    ];
    for (class, requirement, cpu, spec, said) in cases {
        let mut world = World::new(class, requirement);
        world.add_pod("pod", cpu, spec.clone());
        assert_eq!(world.plan(0), [said]);
    }
}

#[test]
fn a_type_that_daemon_sets_make_too_small_is_no_better_in_another_zone_or_architecture() {
    let mut world = World::new(amd64_only(), (TYPE, &["m5.large", "m6g.large"]));
    let agent = json!({"containers": [{"name": "agent", "resources": {"requests": {"cpu": "1"}}}]});
    put(&mut world.cluster, fixture::daemon_set("agent", agent));
    world.add_pod("pod", "1", json!({}));
    assert_eq!(world.plan(0), ["the pod needs cpu 1, and no allowed type has room for more than 930m"]);
}

#[test]
fn an_overlay_prices_a_type_that_has_no_price() {
    let mut world = World::new(class(), (TYPE, &["m9.huge"]));
    world.add_pod("pod", "1", json!({}));
    let overlay = json!({"metadata": {"name": "new"}, "spec": {"requirements": [], "price": "3"}});
    put(&mut world.cluster, serde_json::from_value::<NodeOverlay>(overlay).unwrap());
    assert_eq!((world.plan(0).len(), world.cluster.claims.count()), (0, 1));
}

#[test]
fn claims_that_are_yet_to_launch_keep_their_places_in_a_spread_group() {
    let group =
        PlacementGroup { id: "pg-1".into(), name: "racks".into(), strategy: "spread".into(), partitions: 0 };
    let class = ResolvedClass { placement: Some(Placement { group, ..Placement::default() }), ..class() };
    let mut world = World::new(class, (TYPE, &["m5.large"]));
    let inside = json!({"metadata": {"labels": {labels::PLACEMENT_GROUP_ID: "pg-1", labels::ZONE: "a"}}});
    put(&mut world.cluster, fixture::claim("running", &fixture::RUNNING, inside));
    (0..10).for_each(|index| world.add_pod(&format!("first-{index}"), "1", json!({})));
    assert_eq!(world.plan(0), [""; 0]);
    (0..5).for_each(|index| world.add_pod(&format!("second-{index}"), "1", json!({})));
    assert_eq!(world.plan(0), ["the spread placement group racks is full in every zone that would do"; 2]);
    assert_eq!(world.cluster.claims.count(), 14);
}

#[test]
fn a_pod_is_told_of_a_volume_that_has_not_been_made_in_five_minutes_nominated_or_not() {
    for nomination in [json!({}), fixture::nominated_by("kube-scheduler", "chosen")] {
        let mut world = World::new(class(), ANY);
        put(&mut world.cluster, fixture::node("chosen", json!({})));
        let annotations = json!({"volume.kubernetes.io/selected-node": "chosen"});
        let claim = json!({"metadata": {"name": "data", "namespace": "default", "annotations": annotations}});
        put(&mut world.cluster, serde_json::from_value::<PersistentVolumeClaim>(claim).unwrap());
        let spec = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
        let pending = fixture::merged(fixture::unschedulable(), json!({"spec": spec}));
        put(&mut world.cluster, fixture::k8s_pod("pod", fixture::merged(pending, nomination)));
        assert_eq!([world.plan(0), world.plan(299)].concat(), [""; 0]);
        let [said] = &world.plan(300)[..] else { panic!("the pod is told one thing") };
        assert!(said.starts_with("its volume has not been made for node/chosen in 5 minutes"), "{said}");
        assert_eq!(world.cluster.claims.count(), 0);
    }
}

#[test]
fn a_pod_is_told_why_its_initialized_node_cannot_take_it_yet() {
    let mut world = World::new(class(), ANY);
    put(&mut world.cluster, fixture::claim("new", &fixture::RUNNING, json!({})));
    put(&mut world.cluster, fixture::node("new", json!({"status": {"conditions": []}})));
    world.add_pod("pod", "1", json!({}));
    world.cluster.nominations.place(&fixture::pod("pod", json!({})), "nodeclaim/new", &Arc::default(), at(0));
    assert_eq!(world.plan(0), ["the NodeClaim new cannot take it yet: the Node is not Ready"]);
}
