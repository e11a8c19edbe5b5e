//! Rules about other pods, each kept once however many pods have it. A rule's owners have it, and its
//! members are the pods that it selects. Together they are its group.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::labels;
use crate::node::Node;
use crate::pod::{HostPort, Identity, Pod, PodTerm, Preference, Selector, Shape, Spread};
use crate::requirements::Requirements;
use crate::taints::Toleration;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Rule<'a> {
    pub key: &'a str,
    /// A member matches them all.
    pub selectors: Vec<&'a Selector>,
    pub kind: Kind,
    pub scope: Scope<'a>,
    /// A preference. It binds its owners until they give it up, and never keeps a member from a zone.
    pub is_soft: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Apart,
    Together,
    Spread { max_skew: u32, min_domains: u32 },
}

/// The nodes whose pods a spread counts. The default is every node.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Scope<'a> {
    pub terms: Option<&'a [Requirements]>,
    pub tolerations: Option<&'a [Toleration]>,
    /// The keys of the owner's other constraints, which a node must have too.
    pub keys: Vec<&'a str>,
}

#[derive(Default)]
pub(super) struct Groups<'a> {
    pub rules: Vec<Rule<'a>>,
    /// Rules from here on are owned by running pods alone.
    pending: usize,
    /// The host ports of pending pods. Their counters follow those of the rules.
    ports: Vec<&'a HostPort>,
    ids: HashMap<Rule<'a>, usize>,
    by_label: HashMap<(&'a str, &'a str), Vec<usize>>,
    unindexed: Vec<usize>,
}

impl<'a> Groups<'a> {
    pub fn new(pending: &[&'a Pod], nodes: &[&'a Node], with_preferences: bool) -> Self {
        let mut groups = Self::default();
        let mut ports = BTreeSet::new();
        let mut seen = HashSet::new();
        // A pod that will get no node must not bind others.
        let plannable = pending.iter().map(|pod| &pod.shape).filter(|shape| shape.unsupported.is_empty());
        for shape in plannable.filter(|shape| seen.insert(Arc::as_ptr(shape))) {
            let preferred = shape
                .preferences
                .iter()
                .filter(|_| with_preferences)
                .filter_map(|one| Rule::preferred(shape, one));
            Rule::required(shape).chain(preferred).for_each(|rule| groups.add(rule));
            ports.extend(&shape.host_ports);
        }
        (groups.pending, groups.ports) = (groups.rules.len(), ports.into_iter().collect());
        let running = nodes.iter().flat_map(|node| &node.pods).map(|pod| &pod.shape);
        for shape in
            running.filter(|shape| !shape.anti_affinity.is_empty() && seen.insert(Arc::as_ptr(shape)))
        {
            shape.anti_affinity.iter().for_each(|term| groups.add(Rule::apart(term, false)));
        }
        groups
    }

    pub fn id_of(&self, rule: &Rule<'a>) -> Option<usize> {
        self.ids.get(rule).copied()
    }

    pub fn has_pending_owner(&self, group: usize) -> bool {
        group < self.pending
    }

    /// The groups that a pod is a member of, in order.
    pub fn selecting(&self, pod: Identity<'a>) -> Vec<usize> {
        if self.rules.is_empty() {
            return Vec::new();
        }
        let indexed =
            pod.labels.iter().filter_map(|(key, value)| self.by_label.get(&(key.as_str(), value.as_str())));
        let mut groups: Vec<_> = indexed.flatten().chain(&self.unindexed).copied().collect();
        groups.retain(|group| self.rules[*group].selects(pod));
        groups.sort_unstable();
        groups
    }

    /// The counter of each pending pod's port that one of the shape's would clash with, and whether it
    /// is the shape's own.
    pub fn port_counters<'s>(&'s self, shape: &'s Shape) -> impl Iterator<Item = (usize, bool)> + 's {
        let ports = self.ports.iter().enumerate().take_while(|_| !shape.host_ports.is_empty());
        let clashing = ports.filter(|(_, port)| shape.host_ports.iter().any(|own| own.clashes_with(port)));
        clashing.map(|(index, port)| (self.rules.len() + index, shape.host_ports.contains(port)))
    }

    fn add(&mut self, rule: Rule<'a>) {
        if self.ids.contains_key(&rule) {
            return;
        }
        let id = self.rules.len();
        match rule.selectors.iter().find_map(|selector| selector.handle()) {
            Some((key, values)) => {
                values.into_iter().for_each(|value| self.by_label.entry((key, value)).or_default().push(id))
            }
            None => self.unindexed.push(id),
        }
        self.ids.insert(rule.clone(), id);
        self.rules.push(rule);
    }
}

impl<'a> Rule<'a> {
    pub fn required(shape: &'a Shape) -> impl Iterator<Item = Self> {
        let all_terms = move || shape.affinity.iter().map(|term| &term.selector).collect();
        let together = shape
            .affinity
            .iter()
            .map(move |term| Self { selectors: all_terms(), ..Self::together(term, false) });
        let apart = shape.anti_affinity.iter().map(|term| Self::apart(term, false));
        together.chain(apart).chain(shape.spread.iter().map(move |spread| Self::spread(shape, spread, false)))
    }

    pub fn preferred(shape: &'a Shape, preference: &'a Preference) -> Option<Self> {
        match preference {
            Preference::Affinity(term) => Some(Self::together(term, true)),
            Preference::AntiAffinity(term) => Some(Self::apart(term, true)),
            Preference::Spread(spread) => Some(Self::spread(shape, spread, true)),
            Preference::Node(_) => None,
        }
    }

    pub fn apart(term: &'a PodTerm, is_soft: bool) -> Self {
        Self {
            key: &term.topology_key,
            selectors: vec![&term.selector],
            kind: Kind::Apart,
            scope: Scope::default(),
            is_soft,
        }
    }

    pub fn selects(&self, pod: Identity<'_>) -> bool {
        self.selectors.iter().all(|selector| selector.matches(pod))
    }

    /// Whether each node is a domain of its own.
    pub fn is_per_node(&self) -> bool {
        self.key == labels::HOSTNAME
    }

    fn together(term: &'a PodTerm, is_soft: bool) -> Self {
        Self { kind: Kind::Together, ..Self::apart(term, is_soft) }
    }

    fn spread(shape: &'a Shape, spread: &'a Spread, is_soft: bool) -> Self {
        let key = spread.topology_key.as_str();
        let others = shape.spread.iter().filter(|_| !is_soft).map(|other| other.topology_key.as_str());
        let scope = Scope {
            terms: (spread.honours_affinity && shape.terms != [Requirements::default()])
                .then_some(&shape.terms),
            tolerations: spread.honours_taints.then_some(&shape.tolerations),
            keys: others.filter(|other| ![key, labels::HOSTNAME].contains(other)).collect(),
        };
        Self {
            key,
            selectors: vec![&spread.selector],
            kind: Kind::Spread { max_skew: spread.max_skew, min_domains: spread.min_domains },
            // A new node is always an empty domain, so no other node matters.
            scope: if key == labels::HOSTNAME { Scope::default() } else { scope },
            is_soft,
        }
    }
}

impl Scope<'_> {
    pub fn includes(&self, node: &Node) -> bool {
        self.terms.is_none_or(|terms| terms.iter().any(|term| term.matches_with(|key| node.label(key))))
            && self
                .tolerations
                .is_none_or(|tolerations| !node.taints.iter().any(|taint| taint.repels(tolerations)))
            && self.keys.iter().all(|key| node.label(key).is_some())
    }
}
