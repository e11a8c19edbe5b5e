//! Reads a pool's spec, and names what is wrong with it or not acted on.

use std::time::Duration;

use keelson_api::karpenter::{NodePool, duration};
use keelson_planner::{Expression, Requirements, Resources};

use crate::disruption::Budgets;
use crate::fault::Fault;
use crate::options::Features;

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

/// A pool that fails here launches nothing, and none of its nodes is removed voluntarily.
pub fn read(pool: &NodePool, features: Features) -> Result<Settings, Fault> {
    let (spec, template) = (&pool.spec, &pool.spec.template.spec);
    if spec.replicas.is_some() && !features.static_capacity {
        return Err(Fault::gate_is_off("StaticCapacity").at("spec.replicas"));
    }
    pool.check_names().map_err(|(place, why)| invalid(place, why))?;
    let periods = [
        ("expireAfter", &template.expire_after),
        ("terminationGracePeriod", &template.termination_grace_period),
    ];
    for (field, text) in periods.into_iter().filter_map(|(field, text)| Some((field, text.as_ref()?))) {
        duration::parse_or_never(text).map_err(|why| invalid(&format!("spec.template.spec.{field}"), why))?;
    }
    let disruption = spec.disruption.clone().unwrap_or_default();
    Ok(Settings {
        requirements: Requirements::parse(template.requirements.iter().map(Expression::from_k8s))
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

fn invalid(place: &str, why: impl ToString) -> Fault {
    Fault::new("NodePoolValidationFailed", why.to_string()).at(place)
}

#[cfg(test)]
mod tests {
    use keelson_api::karpenter::names::annotation;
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
