//! From a snapshot to a plan. Pods are grouped into classes, first fit gives each a place that breaks no
//! constraint, the new nodes are packed afresh for price, and what remains is explained.

mod atlas;
mod census;
mod classes;
mod draft;
mod explain;
mod fallbacks;
mod first_fit;
mod groups;
mod hosts;
mod ledger;
mod level;
mod places;
mod repack;
mod shelf;
mod statics;
mod supply;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use self::atlas::Atlas;
use self::classes::{Class, Classes, Dimension};
use self::draft::{Draft, Tactics};
use self::groups::{Groups, Kind, Rule};
use self::hosts::Hosts;
use self::level::Level;
pub use self::statics::plan_static;
use self::supply::{Reach, Supply};
use crate::daemon::DaemonSet;
use crate::pack::covers;
use crate::plan::{Placement, Plan, Unschedulable};
use crate::reason::{PoolReason, Reason};
use crate::snapshot::{Effort, PreferencePolicy, Snapshot};

/// The steps of the search for a lower price: this many, or `EFFORT_PER_POD` for each pod if that is more.
const EFFORT: usize = 12_000_000;
const EFFORT_PER_POD: usize = 500;
const BRIEF_PER_POD: usize = 600;

/// All that stays the same while pods are placed.
struct Scene<'a> {
    snapshot: &'a Snapshot,
    daemons: &'a [DaemonSet],
    dimensions: &'a [Dimension],
    classes: Vec<Class<'a>>,
    /// For each class.
    levels: Vec<Vec<OnceCell<Level>>>,
    groups: Groups<'a>,
    hosts: Hosts<'a>,
    atlas: Atlas<'a>,
    supply: Supply<'a>,
    effort: usize,
}

/// Finds a place for each pending pod, or the reason that there is none.
pub fn plan(snapshot: &Snapshot) -> Plan {
    plan_with(snapshot, fallbacks::MOST_TYPES)
}

/// The same pods on the same first offerings as [`plan`], with no other types to fall back on. It is for
/// plans that are never launched.
pub(crate) fn sketch(snapshot: &Snapshot) -> Plan {
    plan_with(snapshot, 1)
}

fn plan_with(snapshot: &Snapshot, most_types: usize) -> Plan {
    let mut pending: Vec<_> = snapshot.pending.iter().collect();
    pending.sort_by_key(|pod| &pod.key);
    let mut nodes: Vec<_> = snapshot.nodes.iter().collect();
    nodes.sort_by_key(|node| (node.in_flight, &node.name));
    let daemons = snapshot.daemons_as_admitted();
    let groups = Groups::new(&pending, &nodes, snapshot.options.preferences == PreferencePolicy::Respect);
    let Classes { classes, dimensions, hopeless } = classes::classify(snapshot, &pending, &groups, &daemons);
    let hosts = Hosts::new(snapshot, nodes, &daemons, &dimensions);
    let effort = EFFORT.max(EFFORT_PER_POD * pending.len());
    let mut scene = Scene {
        snapshot,
        daemons: &daemons,
        dimensions: &dimensions,
        classes,
        levels: Vec::new(),
        atlas: Atlas::new(snapshot, &groups, &hosts),
        groups,
        hosts,
        supply: Supply::new(snapshot, &daemons, &dimensions),
        effort: match snapshot.options.effort {
            Effort::Full => effort,
            Effort::Quick => effort / 10,
            Effort::Brief => (effort / 10).min(BRIEF_PER_POD * pending.len().max(40)),
            Effort::FirstFit => 0,
        },
    };
    let unbuilt = |class| std::iter::repeat_with(OnceCell::new).take(scene.level_count(class)).collect();
    scene.levels = scene.classes.iter().map(unbuilt).collect();

    let draft = scene.best_draft();
    let mut unschedulable = hopeless;
    for class in draft.leftovers() {
        let reason = draft.explain(class);
        unschedulable.extend(
            draft.waiting[class]
                .iter()
                .map(|pod| Unschedulable { pod: pod.key.clone(), reason: reason.clone() }),
        );
    }
    unschedulable.sort_by(|a, b| a.pod.cmp(&b.pod));
    let placements = draft
        .placements
        .iter()
        .map(|(pod, host)| Placement { pod: pod.key.clone(), node: scene.hosts.nodes[*host].name.clone() });
    let nodes = fallbacks::planned_nodes(
        &scene.supply,
        &snapshot.nodes,
        &draft.sites,
        draft.budgets.clone(),
        most_types,
    );
    Plan { placements: placements.collect(), nodes, unschedulable }
}

impl<'a> Scene<'a> {
    /// Beyond a class's last level, its last.
    fn level(&self, class: usize, level: usize) -> &Level {
        let level = level.min(self.levels[class].len() - 1);
        self.levels[class][level].get_or_init(|| self.build_level(&self.classes[class], level))
    }

    fn last_level(&self, class: usize) -> &Level {
        self.level(class, usize::MAX)
    }

    /// Priority and doubt cost money, so each is used only once a draft without it has gone wrong.
    fn best_draft(&self) -> Draft<'_, 'a> {
        let mut draft = Draft::start(self, Tactics::default());
        // First fit can spend a limit on a few large nodes, where other nodes would have held every pod.
        if self.effort > 0 && draft.leftovers().any(|class| self.is_held_by_limit(&draft, class)) {
            let bold = Draft::start(self, Tactics { overdraws: true, ..draft.tactics });
            if !bold.budgets.is_overdrawn() && !bold.is_skewed() && bold.cost().0 < draft.cost().0 {
                return bold.finished(self.effort);
            }
        }
        if self.has_passed_over_priority(&draft) {
            draft = Draft::start(self, Tactics { by_priority: true, ..draft.tactics });
        }
        if draft.is_skewed() {
            draft = Draft::start(self, Tactics { doubts_promises: true, ..draft.tactics });
        }
        let has_slack = |rule: &Rule<'_>| {
            !rule.is_per_node() && !rule.is_soft && matches!(rule.kind, Kind::Spread { max_skew: 2.., .. })
        };
        if self.effort == 0 || draft.sites.is_empty() || !self.groups.rules.iter().any(has_slack) {
            return draft.finished(self.effort);
        }
        let leaning = Draft::start(self, Tactics { leans: true, ..draft.tactics });
        if leaning.is_skewed() {
            return draft.finished(self.effort);
        }
        std::cmp::min_by_key(draft.finished(self.effort / 2), leaning.finished(self.effort / 2), Draft::cost)
    }

    fn is_held_by_limit(&self, draft: &Draft<'_, 'a>, class: usize) -> bool {
        let is_limit = |(_, reason): &(String, PoolReason)| matches!(reason, PoolReason::Limit { .. });
        !self.classes[class].traits.is_virtual
            && !self.last_level(class).choices.is_empty()
            && matches!(draft.explain(class), Reason::Pools(pools) if pools.iter().any(is_limit))
    }

    /// Whether a pod lacks room, on an existing node or within a limit, that went to one of a lower priority.
    fn has_passed_over_priority(&self, draft: &Draft<'_, 'a>) -> bool {
        let classes = self.classes.iter().zip(&draft.waiting);
        let lowest = classes
            .filter(|(class, waiting)| waiting.len() < class.pods.len())
            .map(|(class, _)| class.shape.priority)
            .min();
        let mut higher = draft.leftovers().filter(|class| {
            !self.classes[*class].traits.is_virtual
                && lowest.is_some_and(|lowest| self.classes[*class].shape.priority > lowest)
        });
        higher.any(|class| {
            let level = self.last_level(class);
            let is_scarce = |(_, reason): &(String, PoolReason)| {
                reason.progress() >= PoolReason::Reserved { reservations: 0 }.progress()
            };
            level.hosts.ones().any(|host| covers(&self.hosts.free[host], &self.classes[class].size))
                || !level.choices.is_empty()
                    && matches!(draft.explain(class), Reason::Pools(pools) if pools.iter().any(is_scarce))
        })
    }

    /// Everywhere that a node might be launched for some pod, with the least size that could ask for it.
    fn demand(&self) -> Vec<(Rc<Reach>, Vec<i64>)> {
        let is_wide_spread =
            |rule: &Rule<'_>| !rule.is_per_node() && matches!(rule.kind, Kind::Spread { .. });
        let classes =
            if self.groups.rules.iter().any(is_wide_spread) { self.classes.as_slice() } else { &[] };
        let mut demand: BTreeMap<usize, (Rc<Reach>, Vec<i64>)> = BTreeMap::new();
        for (index, class) in classes.iter().enumerate() {
            // A preference can choose a custom label that nothing else would.
            let levels = (0..self.levels[index].len()).map(|level| self.level(index, level));
            for reach in levels.flat_map(|level| &level.reaches) {
                let (_, least) =
                    demand.entry(reach.id).or_insert_with(|| (reach.clone(), class.size.clone()));
                least.iter_mut().zip(&class.size).for_each(|(least, size)| *least = (*least).min(*size));
            }
        }
        demand.into_values().collect()
    }
}
