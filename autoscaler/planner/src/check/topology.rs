//! Anti-affinity, spread and affinity, between all pods once the plan has come true.
//!
//! Where a new node could be in several domains, each is taken at its worst. A real pod cannot rely on a
//! buffer's pod, which kube-scheduler never sees.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use super::world::{Build, Form, World};
use super::{Culprit, Violation};
use crate::labels;
use crate::pod::{Identity, Pod, PodTerm, Selector, Shape, Spread};
use crate::requirements::Requirements;
use crate::taints::Toleration;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Domain<'a> {
    Machine(usize),
    Value(&'a str),
}

/// A pod on a machine.
#[derive(Clone, Copy)]
struct Seat<'a> {
    pod: &'a Pod,
    machine: usize,
    is_planned: bool,
}

/// The nodes that a spread counts: its key, the pod's other keys, and the terms and tolerations it honours.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct View<'a> {
    key: &'a str,
    keys: Vec<&'a str>,
    terms: Option<&'a [Requirements]>,
    tolerations: Option<&'a [Toleration]>,
}

/// For each machine, the domains that it may be in. `None` stands for being in none.
type Map<'a> = Vec<Rc<[Option<Domain<'a>>]>>;

struct Audit<'w, 'a> {
    world: &'w World<'a>,
    seats: Vec<Seat<'a>>,
    by_identity: Vec<(Identity<'a>, Vec<Seat<'a>>)>,
    /// By the key and value of a label, the positions in `by_identity` that have it.
    by_label: HashMap<(&'a str, &'a str), Vec<usize>>,
    maps: HashMap<View<'a>, Rc<Map<'a>>>,
    found: Vec<Violation>,
}

pub(super) fn violations(world: &World<'_>) -> Vec<Violation> {
    let mut seats = Vec::new();
    for (machine, on) in world.machines.iter().enumerate() {
        seats.extend(on.running.iter().map(|pod| Seat { pod, machine, is_planned: false }));
        seats.extend(on.newcomers.iter().map(|pod| Seat { pod, machine, is_planned: true }));
    }
    let (mut by_address, mut by_value, mut by_identity) = (HashMap::new(), HashMap::new(), Vec::new());
    for seat in &seats {
        let (namespace, labels) = (&seat.pod.key.namespace, &seat.pod.labels);
        let place = *by_address.entry((namespace, Arc::as_ptr(labels))).or_insert_with(|| {
            *by_value.entry((namespace, labels)).or_insert_with(|| {
                by_identity.push((world.snapshot.identity(namespace, labels), Vec::new()));
                by_identity.len() - 1
            })
        });
        by_identity[place].1.push(*seat);
    }
    let mut by_label = HashMap::<_, Vec<_>>::new();
    for (place, (identity, _)) in by_identity.iter().enumerate() {
        identity
            .labels
            .iter()
            .for_each(|(key, value)| by_label.entry((&**key, &**value)).or_default().push(place));
    }
    let mut audit = Audit { world, seats, by_identity, by_label, maps: HashMap::new(), found: Vec::new() };
    audit.anti_affinity();
    audit.spread();
    audit.affinity();
    audit.found
}

impl<'a> Audit<'_, 'a> {
    fn anti_affinity(&mut self) {
        let mut owners: BTreeMap<&PodTerm, Vec<Seat<'a>>> = BTreeMap::new();
        for seat in &self.seats {
            seat.pod.shape.anti_affinity.iter().for_each(|term| owners.entry(term).or_default().push(*seat));
        }
        for (term, owners) in owners {
            let map = self.map(View { key: &term.topology_key, ..View::default() });
            let mut present: HashMap<Domain<'_>, Vec<Seat<'_>>> = HashMap::new();
            for member in self.matching(&[&term.selector]) {
                map[member.machine]
                    .iter()
                    .flatten()
                    .for_each(|domain| present.entry(*domain).or_default().push(member));
            }
            present.values_mut().for_each(|members| members.sort_by_key(|member| !member.is_planned));
            for owner in owners {
                let first_other =
                    |domain| present.get(domain)?.iter().find(|member| !std::ptr::eq(member.pod, owner.pod));
                for member in map[owner.machine].iter().flatten().filter_map(first_other) {
                    if owner.is_planned {
                        self.blame(
                            owner,
                            format!(
                                "has anti-affinity to pod {} in its {}",
                                member.pod.key, term.topology_key
                            ),
                        );
                    } else if member.is_planned {
                        self.blame(
                            *member,
                            format!("breaks the anti-affinity of running pod {}", owner.pod.key),
                        );
                    }
                }
            }
        }
    }

    /// Each pod must pass if it is bound last.
    fn spread(&mut self) {
        let mut owners: BTreeMap<(&Spread, View<'a>, bool), Vec<Seat<'a>>> = BTreeMap::new();
        for seat in self.seats.iter().filter(|seat| seat.is_planned) {
            let shape = &*seat.pod.shape;
            shape.spread.iter().for_each(|spread| {
                owners.entry((spread, View::of(shape, spread), seat.pod.is_virtual)).or_default().push(*seat)
            });
        }
        let mut sizes = HashMap::new();
        for ((spread, view, are_virtual), owners) in owners {
            let map = self.map(view);
            let (possible_domains, certain_domains) =
                *sizes.entry(Rc::as_ptr(&map)).or_insert_with(|| count_domains(&map));
            // The members that each domain has for certain, and at the most.
            let mut counts: HashMap<Domain<'_>, (u32, u32)> = HashMap::new();
            let members = self.matching(&[&spread.selector]);
            for member in members
                .iter()
                .filter(|member| !member.pod.terminating && (are_virtual || !member.pod.is_virtual))
            {
                let domains = &map[member.machine];
                for domain in domains.iter().flatten() {
                    let (certain, most) = counts.entry(*domain).or_default();
                    (*certain, *most) = (*certain + u32::from(domains.len() == 1), *most + 1);
                }
            }
            let is_zero = counts.len() < possible_domains || certain_domains < spread.min_domains as usize;
            let least = counts.values().map(|(certain, _)| *certain).min().filter(|_| !is_zero).unwrap_or(0);
            for owner in owners {
                for domain in map[owner.machine].iter() {
                    let key = &spread.topology_key;
                    match domain.map(|domain| counts.get(&domain).map_or(0, |(_, most)| *most)) {
                        None => self.blame(owner, format!("spreads by {key}, which its node may lack")),
                        Some(most) if most - least > spread.max_skew => {
                            self.blame(
                                owner,
                                format!(
                                    "spreads by {key}, and its domain would have {most} pods against {least}"
                                ),
                            );
                        }
                        Some(_) => {}
                    }
                }
            }
        }
    }

    /// Binds the pods in some order that kube-scheduler would accept. Those that are left could never be.
    fn affinity(&mut self) {
        let mut rules: BTreeMap<(&[PodTerm], bool), Vec<Seat<'a>>> = BTreeMap::new();
        for seat in self.seats.iter().filter(|seat| seat.is_planned && !seat.pod.shape.affinity.is_empty()) {
            rules.entry((&seat.pod.shape.affinity, seat.pod.is_virtual)).or_default().push(*seat);
        }
        let mut unbound: BTreeSet<*const Pod> =
            rules.values().flatten().map(|seat| &raw const *seat.pod).collect();
        let mut may_seed = false;
        loop {
            let before = unbound.len();
            for ((terms, are_virtual), owners) in rules.iter_mut().filter(|(_, owners)| !owners.is_empty()) {
                let selectors: Vec<_> = terms.iter().map(|term| &term.selector).collect();
                let mut bound = self.matching(&selectors);
                bound.retain(|member| {
                    !unbound.contains(&&raw const *member.pod) && (*are_virtual || !member.pod.is_virtual)
                });
                let maps: Vec<_> = terms
                    .iter()
                    .map(|term| self.map(View { key: &term.topology_key, ..View::default() }))
                    .collect();
                let places = |map: &Rc<Map<'a>>| {
                    bound.iter().filter_map(|member| place(map, member.machine)).collect()
                };
                let taken: Vec<BTreeSet<_>> = maps.iter().map(places).collect();
                let mut is_open = may_seed && taken.iter().all(BTreeSet::is_empty);
                owners.retain(|owner| {
                    let here = |map: &Rc<Map<'a>>| {
                        place(map, owner.machine).filter(|_| !map[owner.machine].contains(&None))
                    };
                    let has_daemon = |term: &PodTerm| {
                        term.topology_key == labels::HOSTNAME && self.has_daemon(owner.machine, &selectors)
                    };
                    let mut each_term = terms.iter().zip(&maps).zip(&taken);
                    let joins = each_term.all(|((term, map), taken)| {
                        here(map).is_some_and(|here| taken.contains(&here)) || has_daemon(term)
                    });
                    let identity = self.world.snapshot.identity(&owner.pod.key.namespace, &owner.pod.labels);
                    let seeds = is_open
                        && maps.iter().all(|map| here(map).is_some())
                        && selectors.iter().all(|selector| selector.matches(identity));
                    is_open &= !seeds;
                    !((joins || seeds) && unbound.remove(&&raw const *owner.pod))
                });
            }
            if unbound.len() == before && may_seed {
                break;
            }
            may_seed = unbound.len() == before;
        }
        for owner in rules.into_values().flatten() {
            self.blame(owner, "has affinity to pods that would not be in its domain".to_owned());
        }
    }

    fn has_daemon(&self, machine: usize, selectors: &[&Selector]) -> bool {
        let Build { forms, taints, daemons, .. } = &*self.world.machines[machine].build;
        let matching = daemons.iter().filter(|daemon| {
            selectors.iter().all(|selector| {
                selector.matches(self.world.snapshot.identity(&daemon.namespace, &daemon.labels))
            })
        });
        forms.iter().all(|form| matching.clone().any(|daemon| form.runs(daemon, taints)))
    }

    fn matching(&self, selectors: &[&Selector]) -> Vec<Seat<'a>> {
        let places = match selectors.iter().find_map(|selector| selector.handle()) {
            Some((key, values)) => {
                let labelled = values.into_iter().filter_map(|value| self.by_label.get(&(key, value)));
                labelled.flatten().copied().collect()
            }
            None => Vec::from_iter(0..self.by_identity.len()),
        };
        let matching = (places.into_iter().map(|place| &self.by_identity[place]))
            .filter(|(identity, _)| selectors.iter().all(|selector| selector.matches(*identity)));
        matching.flat_map(|(_, seats)| seats).copied().collect()
    }

    fn map(&mut self, view: View<'a>) -> Rc<Map<'a>> {
        let machines = &self.world.machines;
        let map = self.maps.entry(view).or_insert_with_key(|view| {
            let mut by_build: HashMap<*const Build<'a>, Rc<[Option<Domain<'a>>]>> = HashMap::new();
            let domains = machines.iter().enumerate().map(|(index, machine)| {
                let build = &machine.build;
                let domains = by_build.entry(Rc::as_ptr(build)).or_insert_with(|| {
                    let mut domains: Vec<_> =
                        build.forms.iter().map(|form| view.value(*form, build).map(Domain::Value)).collect();
                    domains.dedup();
                    domains.into_iter().collect::<BTreeSet<_>>().into_iter().collect()
                });
                let own = |domain: &Option<Domain<'a>>| domain.map(|_| Domain::Machine(index));
                if view.key == labels::HOSTNAME { domains.iter().map(own).collect() } else { domains.clone() }
            });
            Rc::new(domains.collect())
        });
        map.clone()
    }

    fn blame(&mut self, seat: Seat<'_>, problem: String) {
        self.found.push(Violation { culprit: Culprit::Pod(seat.pod.key.clone()), problem });
    }
}

/// How many domains may have a machine, and how many are sure to.
fn count_domains(map: &Map<'_>) -> (usize, usize) {
    let possible: HashSet<_> = map.iter().flat_map(|domains| domains.iter().flatten()).collect();
    let certain: HashSet<_> =
        map.iter().filter(|domains| domains.len() == 1).filter_map(|domains| domains[0]).collect();
    (possible.len(), certain.len())
}

/// The domain that a machine is sure to share with others: its one domain, or else itself alone.
fn place<'a>(map: &Map<'a>, machine: usize) -> Option<Domain<'a>> {
    if let [only] = *map[machine] { only } else { Some(Domain::Machine(machine)) }
}

impl<'a> View<'a> {
    fn of(shape: &'a Shape, spread: &'a Spread) -> Self {
        Self {
            key: &spread.topology_key,
            keys: shape.spread.iter().map(|other| other.topology_key.as_str()).collect(),
            terms: spread.honours_affinity.then_some(&shape.terms),
            tolerations: spread.honours_taints.then_some(&shape.tolerations),
        }
    }

    fn value(&self, form: Form<'a>, build: &Build<'_>) -> Option<&'a str> {
        // Every node has a name, whether or not the snapshot gives its label.
        let label = |key: &str| if key == labels::HOSTNAME { Some("") } else { form.label(key) };
        let is_counted = self.keys.iter().all(|key| label(key).is_some())
            && self
                .terms
                .is_none_or(|terms| terms.iter().any(|term| term.matches_with(|key| form.label(key))))
            && self
                .tolerations
                .is_none_or(|tolerations| !build.taints.iter().any(|taint| taint.repels(tolerations)));
        label(self.key).filter(|_| is_counted)
    }
}
