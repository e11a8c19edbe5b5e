//! Random workloads with every kind of constraint.

use fastrand::Rng;
use serde_json::{Value, json};

use super::super::manifests::*;
use super::random::Choices;
use super::world::{
    ARCH, CLAIMS_PER_ZONE, HUGE_PAGES, NAMESPACES, RUNTIME, WIDGET, ZONES, claim_name, overhead,
};

const CPU: &str = "karpenter.k8s.aws/instance-cpu";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
/// Few, so that workloads select each other's pods, and versions of one app meet.
const APPS: [&str; 5] = ["a", "b", "c", "d", "e"];

/// Up to `most` replicas, named `<name>-<n>`.
pub fn replicas(random: &mut Rng, name: &str, most: usize) -> Vec<Value> {
    let (app, namespace) = (random.pick(&APPS), NAMESPACES[random.usize(..6).saturating_sub(3)].0);
    let labels = json!({"app": app, "version": random.pick(&["1", "2"])});
    let mut spec = size(random);
    for _ in 0..random.usize(..3) {
        constrain(random, app, &mut spec);
    }
    let claims = if namespace == "default" && random.one_in(3) { random.pick(&[1, 1, 2, 3, 5]) } else { 0 };
    let count = 1 + random.usize(..most);
    let replica = |index| {
        let (zone, first) = (random.pick(&ZONES), random.usize(..CLAIMS_PER_ZONE));
        let volumes = (first..first + claims).map(|number| {
            let claim = claim_name(zone, number % CLAIMS_PER_ZONE);
            json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}})
        });
        let spec = merged(spec.clone(), json!({"volumes": volumes.collect::<Vec<_>>()}));
        merged(
            pod(&format!("{name}-{index}"), spec),
            json!({"metadata": {"namespace": namespace, "labels": labels}}),
        )
    };
    (0..count).map(replica).collect()
}

/// Each way in which a pod can take room.
fn size(random: &mut Rng) -> Value {
    let cpu = random.pick(&["100m", "100m", "500m", "900m", "1800m", "3"]);
    let mut spec = pod_spec(cpu, random.pick(&["128Mi", "128Mi", "1Gi", "3Gi", "9Gi"]), json!({}));
    let extra = |name, cpu| json!({"name": name, "image": "pause", "resources": {"requests": {"cpu": cpu}}});
    let sidecar = merged(extra("sidecar", "700m"), json!({"restartPolicy": "Always"}));
    let starter = extra("starter", random.pick(&["1", "3500m", "7500m"]));
    match random.usize(..10) {
        0 => spec["initContainers"] = json!([starter]),
        1 => spec["initContainers"] = random.pick(&[json!([sidecar, starter]), json!([starter, sidecar])]),
        2 => spec["resources"] = json!({"requests": {"cpu": random.pick(&["3", "3700m", "8"])}}),
        // A limit stands for the request only of what no container asks for.
        3 => {
            spec["containers"][0]["resources"] = json!({"requests": {"cpu": cpu}});
            spec["resources"] = json!({"limits": {"cpu": "16", "memory": random.pick(&["2Gi", "12Gi"])}});
        }
        _ => {}
    }
    let limit = match random.usize(..10) {
        0 => json!({WIDGET: random.pick(&["1", "1", "2", "3"])}),
        1 => json!({HUGE_PAGES: random.pick(&["256Mi", "600Mi", "2Gi"])}),
        2 => json!({"ephemeral-storage": random.pick(&["6Gi", "17Gi", "18Gi"])}),
        _ => json!({}),
    };
    spec["containers"][0]["resources"]["limits"] = limit;
    if random.one_in(6) {
        spec = merged(spec, json!({"runtimeClassName": RUNTIME, "overhead": overhead()}));
    }
    spec
}

fn constrain(random: &mut Rng, app: &str, spec: &mut Value) {
    let other = if random.one_in(3) { random.pick(&APPS) } else { app };
    match random.usize(..16) {
        0 => spec["nodeSelector"][ARCH] = json!(random.pick(&["amd64", "arm64"])),
        1 => spec["nodeSelector"][ZONE] = json!(random.pick(&ZONES)),
        2 => {
            spec["nodeSelector"]["pool"] = json!("kept");
            spec["tolerations"] =
                json!([{"key": random.pick(&["kept", "kept", "other"]), "operator": "Exists"}]);
        }
        3 => spec["affinity"]["nodeAffinity"] = node_affinity(random),
        4 => {
            spec["containers"][0]["ports"] =
                json!([{"containerPort": 80, "hostPort": random.pick(&[8080, 9100])}])
        }
        5..=8 => add_spread(random, other, spec),
        9 => {
            spec["affinity"]["nodeAffinity"] = node_affinity(random);
            add_spread(random, other, spec);
        }
        10..=12 => push(&mut spec["affinity"]["podAntiAffinity"][REQUIRED], pod_term(random, other)),
        13 | 14 => push(&mut spec["affinity"]["podAffinity"][REQUIRED], pod_term(random, other)),
        _ => push(
            &mut spec["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"],
            json!({"weight": 10, "podAffinityTerm": pod_term(random, other)}),
        ),
    }
}

fn node_affinity(random: &mut Rng) -> Value {
    let expressions = [
        json!({"key": ZONE, "operator": "NotIn", "values": [random.pick(&ZONES)]}),
        json!({"key": CPU, "operator": "Gt", "values": [random.pick(&["2", "4", "8"])]}),
        json!({"key": CPU, "operator": "Lt", "values": ["4"]}),
        json!({"key": "pool", "operator": random.pick(&["Exists", "DoesNotExist"])}),
        one_of(CAPACITY_TYPE, &["on-demand"]),
    ];
    let terms = (0..=random.usize(..2)).map(|_| json!({"matchExpressions": [random.pick(&expressions)]}));
    json!({REQUIRED: {"nodeSelectorTerms": terms.collect::<Vec<_>>()}})
}

fn pod_term(random: &mut Rng, app: &str) -> Value {
    let term = json!({"topologyKey": random.pick(&[ZONE, HOSTNAME]), "labelSelector": {"matchLabels": {"app": app}}});
    let keys = [
        json!({}),
        json!({}),
        json!({"matchLabelKeys": ["version"]}),
        json!({"mismatchLabelKeys": ["version"]}),
    ];
    let namespaces = [
        json!({}),
        json!({}),
        json!({"namespaceSelector": {}}),
        json!({"namespaceSelector": {"matchLabels": {"team": "red"}}}),
        json!({"namespaceSelector": {"matchLabels": {"team": "blue"}}, "namespaces": ["default"]}),
    ];
    merged(merged(term, random.pick(&keys)), random.pick(&namespaces))
}

fn add_spread(random: &mut Rng, app: &str, spec: &mut Value) {
    let (key, is_soft) = (random.pick(&[ZONE, ZONE, ZONE, HOSTNAME, CAPACITY_TYPE]), random.one_in(6));
    let policies = [None, Some("Honor"), Some("Ignore")];
    let rule = json!({
        "topologyKey": key,
        "labelSelector": {"matchLabels": {"app": app}},
        "whenUnsatisfiable": if is_soft { "ScheduleAnyway" } else { "DoNotSchedule" },
        "maxSkew": random.pick(&[1, 1, 2]),
        "minDomains": random.pick(&[None, None, Some(3), Some(4)]).filter(|_| !is_soft),
        "matchLabelKeys": random.pick(&[None, Some(["version"])]),
        "nodeAffinityPolicy": random.pick(&policies),
        "nodeTaintsPolicy": random.pick(&policies),
    });
    let rules = &mut spec["topologySpreadConstraints"];
    if rules.as_array().into_iter().flatten().all(|other| other["topologyKey"] != key) {
        push(rules, rule);
    }
}

fn push(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}
