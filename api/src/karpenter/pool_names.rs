//! The names that a pool gives its nodes, and the rules for them that its CRD cannot hold.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;

use super::NodePool;
use super::names::{annotation, label};

const LONGEST_LABEL: usize = 63;
/// These describe one launch. Claims that shared the first two would share an instance.
const OF_ONE_LAUNCH: [&str; 5] = [
    annotation::LAUNCH_ID,
    annotation::INSTANCE_ID,
    annotation::OFFERINGS,
    annotation::HELD_UNTIL,
    annotation::REPLACES,
];

impl NodePool {
    /// The labels that all its nodes have, apart from its name.
    pub fn node_labels(&self) -> BTreeMap<String, String> {
        let template = &self.spec.template;
        let mut labels =
            template.metadata.as_ref().map(|metadata| metadata.labels.clone()).unwrap_or_default();
        labels.insert(label::NODE_CLASS.to_owned(), template.spec.node_class_ref.name.clone());
        labels
    }

    /// An error is the place of a name that no node could have, and why.
    pub fn check_names(&self) -> Result<(), (&'static str, String)> {
        let (spec, template) = (&self.spec, &self.spec.template.spec);
        let labels = [
            ("metadata.name", &self.name_any()),
            ("spec.template.spec.nodeClassRef.name", &template.node_class_ref.name),
        ];
        if let Some((place, _)) = labels.iter().find(|(_, name)| name.len() > LONGEST_LABEL) {
            return Err((*place, format!("it becomes a label, so it can have {LONGEST_LABEL} characters")));
        }
        let metadata = spec.template.metadata.iter();
        if let Some(key) = metadata
            .flat_map(|m| m.labels.keys().chain(m.annotations.keys()))
            .find(|key| !is_qualified_name(key))
        {
            return Err(("spec.template.metadata", format!("{key:?} is not a valid key")));
        }
        let mut annotations = spec.template.metadata.iter().flat_map(|metadata| metadata.annotations.keys());
        if let Some(key) = annotations.find(|key| OF_ONE_LAUNCH.contains(&key.as_str())) {
            return Err(("spec.template.metadata.annotations", format!("{key} is set for each claim")));
        }
        let mut seen = BTreeSet::new();
        for taint in template.taints.iter().chain(&template.startup_taints) {
            let (key, effect) = (&taint.key, taint.effect.as_str());
            if !is_qualified_name(key)
                || taint.value.as_ref().is_some_and(|value| value.len() > LONGEST_LABEL)
            {
                return Err(("spec.template.spec", format!("the taint {key} has too long a key or value")));
            }
            if !seen.insert((key, effect)) {
                return Err((
                    "spec.template.spec",
                    format!("taints and startupTaints list {key}:{effect} twice"),
                ));
            }
        }
        Ok(())
    }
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
