//! Reads a pool's spec, and names what is wrong with it or not acted on.

use std::collections::BTreeSet;
use std::time::Duration;

use keelson_api::karpenter::names::{annotation, label};
use keelson_api::karpenter::{NodePool, Requirement, duration};
use keelson_planner::{Expression, Labels, Requirements, Resources};
use kube::ResourceExt;

use crate::disruption::Budgets;
use crate::fault::Fault;
use crate::options::Features;

const LONGEST_LABEL: usize = 63;
/// These describe one launch. Claims that shared the first two would share an instance.
const OF_ONE_LAUNCH: [&str; 5] = [
    annotation::LAUNCH_ID,
    annotation::INSTANCE_ID,
    annotation::OFFERINGS,
    annotation::HELD_UNTIL,
    annotation::REPLACES,
];

#[derive(Debug)]
pub struct Settings {
    pub requirements: Requirements,
    pub limits: Resources,
    /// Set for a static pool.
    pub replicas: Option<u32>,
    /// `None` for `Never`.
    pub consolidate_after: Option<Duration>,
    pub rotate_before: Option<Duration>,
}

pub fn expression(requirement: &Requirement) -> Expression {
    Expression {
        key: requirement.key.clone(),
        operator: format!("{:?}", requirement.operator),
        values: requirement.values.clone(),
        min_values: requirement.min_values.and_then(|count| count.try_into().ok()),
    }
}

/// The labels that all the pool's nodes have, apart from its name.
pub fn labels(pool: &NodePool) -> Labels {
    let template = &pool.spec.template;
    let mut labels = template.metadata.as_ref().map(|metadata| metadata.labels.clone()).unwrap_or_default();
    labels.insert(label::NODE_CLASS.to_owned(), template.spec.node_class_ref.name.clone());
    labels
}

/// A pool that fails here launches nothing, and none of its nodes is removed voluntarily.
pub fn read(pool: &NodePool, features: Features) -> Result<Settings, Fault> {
    let (spec, template) = (&pool.spec, &pool.spec.template.spec);
    if spec.replicas.is_some() && !features.static_capacity {
        return Err(Fault::gate_is_off("StaticCapacity").at("spec.replicas"));
    }
    let labels = [
        ("metadata.name", &pool.name_any()),
        ("spec.template.spec.nodeClassRef.name", &template.node_class_ref.name),
    ];
    if let Some((place, _)) = labels.iter().find(|(_, name)| name.len() > LONGEST_LABEL) {
        return Err(invalid(place, format!("it becomes a label, so it can have {LONGEST_LABEL} characters")));
    }
    let metadata = spec.template.metadata.iter();
    if let Some(key) =
        metadata.flat_map(|m| m.labels.keys().chain(m.annotations.keys())).find(|key| !is_qualified_name(key))
    {
        return Err(invalid("spec.template.metadata", format!("{key:?} is not a valid key")));
    }
    let mut annotations = spec.template.metadata.iter().flat_map(|metadata| metadata.annotations.keys());
    if let Some(key) = annotations.find(|key| OF_ONE_LAUNCH.contains(&key.as_str())) {
        return Err(invalid("spec.template.metadata.annotations", format!("{key} is set for each claim")));
    }
    let mut seen = BTreeSet::new();
    for taint in template.taints.iter().chain(&template.startup_taints) {
        let (key, effect) = (&taint.key, taint.effect.as_str());
        if !is_qualified_name(key) || taint.value.as_ref().is_some_and(|value| value.len() > LONGEST_LABEL) {
            return Err(invalid(
                "spec.template.spec",
                format!("the taint {key} has too long a key or value"),
            ));
        }
        if !seen.insert((key, effect)) {
            return Err(invalid(
                "spec.template.spec",
                format!("taints and startupTaints list {key}:{effect} twice"),
            ));
        }
    }
    let periods = [
        ("expireAfter", &template.expire_after),
        ("terminationGracePeriod", &template.termination_grace_period),
    ];
    for (field, text) in periods.into_iter().filter_map(|(field, text)| Some((field, text.as_ref()?))) {
        duration::parse_or_never(text).map_err(|why| invalid(&format!("spec.template.spec.{field}"), why))?;
    }
    let disruption = spec.disruption.clone().unwrap_or_default();
    Ok(Settings {
        requirements: Requirements::parse(template.requirements.iter().map(expression))
            .map_err(|why| invalid("spec.template.spec.requirements", why))?,
        limits: Resources::from_k8s(&spec.limits).map_err(|why| invalid("spec.limits", why))?,
        replicas: spec
            .replicas
            .map(u32::try_from)
            .transpose()
            .map_err(|why| invalid("spec.replicas", why))?,
        consolidate_after: duration::parse_or_never(&disruption.consolidate_after)
            .map_err(|why| invalid("spec.disruption.consolidateAfter", why))?,
        rotate_before: (disruption.rotate_before.as_deref().map(duration::parse).transpose())
            .map_err(|why| invalid("spec.disruption.rotateBefore", why))?,
    })
}

/// What the pool asks for and does not get, although it can be used.
pub fn not_acted_on(pool: &NodePool) -> Result<(), Fault> {
    let budgets = Budgets::read(&pool.spec.disruption.clone().unwrap_or_default().budgets);
    budgets.map(drop).map_err(|why| Fault::new("NotSupported", why))
}

/// Kubernetes' rule for the keys of labels, annotations and taints.
fn is_qualified_name(key: &str) -> bool {
    let made_of = |text: &str, marks: &str| {
        let is_edge = |c: char| c.is_ascii_alphanumeric();
        text.starts_with(is_edge)
            && text.ends_with(is_edge)
            && text.chars().all(|c| is_edge(c) || marks.contains(c))
    };
    let is_domain = |text: &str| {
        text.len() <= 253
            && text == text.to_ascii_lowercase()
            && text.split('.').all(|part| made_of(part, "-"))
    };
    let (domain, name) = key.split_once('/').map_or((None, key), |(domain, name)| (Some(domain), name));
    domain.is_none_or(is_domain) && name.len() <= LONGEST_LABEL && made_of(name, "-_.")
}

fn invalid(place: &str, why: impl ToString) -> Fault {
    Fault::new("NodePoolValidationFailed", why.to_string()).at(place)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    #[test]
    fn what_admission_cannot_check_is_named_by_its_field() {
        let taint = json!([{"key": "a", "effect": "NoSchedule"}]);
        let features = Features { static_capacity: false, ..Features::default() };
        for (fields, named) in [
            (
                json!({"template": {"metadata": {"annotations": {annotation::LAUNCH_ID: "a"}}}}),
                "set for each claim",
            ),
            (json!({"replicas": 3}), "spec.replicas: the feature gate StaticCapacity is off"),
            (json!({"limits": {"cpu": "-1"}}), "spec.limits: cpu"),
            (json!({"template": {"metadata": {"labels": {"a b": "c"}}}}), "spec.template.metadata: \"a b\""),
            (json!({"template": {"spec": {"taints": taint, "startupTaints": taint}}}), "a:NoSchedule twice"),
            (
                json!({"template": {"spec": {"expireAfter": "99999999999h"}}}),
                "spec.template.spec.expireAfter: ",
            ),
        ] {
            let message = read(&fixture::pool_with(fields), features).unwrap_err().message;
            assert!(message.contains(named), "{message}");
        }
    }
}
