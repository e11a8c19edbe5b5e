//! How long a pod's lists may be. The API server bounds few of them, anybody who may create a pod chooses
//! them, and planning multiplies them by each other.

use std::borrow::Cow;

use k8s_openapi::api::core::v1::{
    Container, ContainerPort, NodeAffinity, NodeSelectorRequirement, NodeSelectorTerm, PodAffinityTerm,
    PodSpec, WeightedPodAffinityTerm,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::Unsupported;

const LABELS: usize = 64;
const NODE_TERMS: usize = 64;
const EXPRESSIONS: usize = 256;
const POD_TERMS: usize = 32;
/// Keys, values and namespaces.
const WORDS: usize = 5000;
const TOLERATIONS: usize = 256;
const VOLUMES: usize = 1024;
const HOST_PORTS: usize = 2048;
const CONTAINERS: usize = 256;
const RESOURCES: usize = 32;

/// What is counted, how many there are, and the most that there may be.
type Count = (&'static str, usize, usize);

struct Limit {
    field: &'static str,
    counts: fn(&PodSpec) -> Vec<Count>,
    clear: fn(&mut PodSpec),
}

const LIMITS: [Limit; 8] = [
    Limit {
        field: "spec.nodeSelector",
        counts: |spec| vec![("labels", spec.node_selector.as_ref().map_or(0, |it| it.len()), LABELS)],
        clear: |spec| spec.node_selector = None,
    },
    Limit {
        field: "spec.affinity.nodeAffinity",
        counts: |spec| of_node_affinity(spec.affinity.as_ref().and_then(|it| it.node_affinity.as_ref())),
        clear: |spec| spec.affinity.get_or_insert_default().node_affinity = None,
    },
    Limit {
        field: "spec.affinity.podAffinity",
        counts: |spec| {
            let rules = spec.affinity.as_ref().and_then(|it| it.pod_affinity.as_ref());
            of_pod_terms(
                rules.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_deref()),
                rules.and_then(|it| it.preferred_during_scheduling_ignored_during_execution.as_deref()),
            )
        },
        clear: |spec| spec.affinity.get_or_insert_default().pod_affinity = None,
    },
    Limit {
        field: "spec.affinity.podAntiAffinity",
        counts: |spec| {
            let rules = spec.affinity.as_ref().and_then(|it| it.pod_anti_affinity.as_ref());
            of_pod_terms(
                rules.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_deref()),
                rules.and_then(|it| it.preferred_during_scheduling_ignored_during_execution.as_deref()),
            )
        },
        clear: |spec| spec.affinity.get_or_insert_default().pod_anti_affinity = None,
    },
    Limit {
        field: "spec.topologySpreadConstraints",
        counts: |spec| {
            let all = spec.topology_spread_constraints.as_deref().unwrap_or_default();
            let words = all.iter().map(|it| words_of(&it.label_selector) + length(&it.match_label_keys));
            vec![("constraints", all.len(), POD_TERMS), ("keys and values", words.sum(), WORDS)]
        },
        clear: |spec| spec.topology_spread_constraints = None,
    },
    Limit {
        field: "spec.tolerations",
        counts: |spec| vec![("items", length(&spec.tolerations), TOLERATIONS)],
        clear: |spec| spec.tolerations = None,
    },
    Limit {
        field: "spec.volumes",
        counts: |spec| vec![("items", length(&spec.volumes), VOLUMES)],
        clear: |spec| spec.volumes = None,
    },
    Limit {
        field: "spec.containers",
        counts: of_containers,
        clear: |spec| {
            (spec.containers, spec.init_containers, spec.overhead, spec.resources) = Default::default()
        },
    },
];

/// The spec without the fields that are beyond a limit, and each of those.
pub(super) fn within(spec: &PodSpec) -> (Cow<'_, PodSpec>, Vec<Unsupported>) {
    let (mut kept, mut beyond) = (Cow::Borrowed(spec), Vec::new());
    for limit in &LIMITS {
        if let Some((what, count, most)) =
            (limit.counts)(spec).into_iter().find(|(_, count, most)| count > most)
        {
            beyond.push(Unsupported::because(
                limit.field,
                &format!("it has {count} {what}, and the limit is {most}"),
            ));
            (limit.clear)(kept.to_mut());
        }
    }
    (kept, beyond)
}

fn of_node_affinity(affinity: Option<&NodeAffinity>) -> Vec<Count> {
    let required = affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
    let preferred = affinity.and_then(|it| it.preferred_during_scheduling_ignored_during_execution.as_ref());
    let terms: Vec<&NodeSelectorTerm> = (required.into_iter().flat_map(|it| &it.node_selector_terms))
        .chain(preferred.into_iter().flatten().map(|it| &it.preference))
        .collect();
    let expressions: Vec<&NodeSelectorRequirement> =
        terms.iter().flat_map(|term| term.match_expressions.iter().flatten()).collect();
    vec![
        ("terms", terms.len(), NODE_TERMS),
        ("expressions", expressions.len(), EXPRESSIONS),
        ("values", expressions.iter().map(|it| length(&it.values)).sum(), WORDS),
    ]
}

fn of_pod_terms(
    required: Option<&[PodAffinityTerm]>,
    preferred: Option<&[WeightedPodAffinityTerm]>,
) -> Vec<Count> {
    let terms =
        required.into_iter().flatten().chain(preferred.into_iter().flatten().map(|it| &it.pod_affinity_term));
    let words = terms.clone().map(|term| {
        let lists = [&term.namespaces, &term.match_label_keys, &term.mismatch_label_keys].map(length);
        words_of(&term.label_selector) + words_of(&term.namespace_selector) + lists.iter().sum::<usize>()
    });
    vec![("terms", terms.count(), POD_TERMS), ("keys, values and namespaces", words.sum(), WORDS)]
}

fn of_containers(spec: &PodSpec) -> Vec<Count> {
    let containers = || spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let sizes = containers().filter_map(|it| it.resources.as_ref()).chain(&spec.resources);
    let lists = sizes.flat_map(|it| [&it.requests, &it.limits]).chain([&spec.overhead]).flatten();
    let mut names: Vec<_> = lists.flat_map(|list| list.keys()).collect();
    names.sort_unstable();
    names.dedup();
    let is_on_host =
        |port: &&ContainerPort| spec.host_network == Some(true) || port.host_port.is_some_and(|it| it > 0);
    let host_ports = |container: &Container| container.ports.iter().flatten().filter(is_on_host).count();
    vec![
        ("containers with its init containers", containers().count(), CONTAINERS),
        ("kinds of resource", names.len(), RESOURCES),
        ("host ports", containers().map(host_ports).sum(), HOST_PORTS),
    ]
}

fn words_of(selector: &Option<LabelSelector>) -> usize {
    let Some(LabelSelector { match_labels, match_expressions }) = selector else { return 0 };
    let expressions = match_expressions.iter().flatten().map(|it| 1 + length(&it.values));
    match_labels.as_ref().map_or(0, |it| 2 * it.len()) + expressions.sum::<usize>()
}

fn length<T>(list: &Option<Vec<T>>) -> usize {
    list.as_ref().map_or(0, Vec::len)
}
