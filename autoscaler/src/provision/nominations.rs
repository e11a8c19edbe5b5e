//! Which node each waiting pod was planned for, and where kube-scheduler has disagreed.
//!
//! A pod that stays pending beside a started node that should hold it has a constraint that the planner
//! does not see. It is planned again without the nodes that the scheduler has had its chance with. If
//! new nodes fail the same way, or turn out unable to hold it, launching for it stops for a while.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use keelson_planner::PodKey;

use crate::chores::backoff;
use crate::cluster::Pod;
use crate::time::after;

/// kube-scheduler backs off for 10 s at most.
const PATIENCE: Duration = Duration::from_secs(30);
/// A scheduler that keeps binding pods which had been waiting has a backlog, and is given this long.
const BACKLOG_PATIENCE: Duration = Duration::from_secs(300);
/// kube-scheduler tries one pod at a time and writes each verdict, so in a burst it may bind nothing for minutes.
const PATIENCE_FOR_EACH_POD: Duration = Duration::from_millis(100);
const WASTED_NODES: u32 = 2;
/// The cause may pass with no edit to show for it, so one more node is tried after this, and after twice
/// as long each time.
const FIRST_STOP: Duration = Duration::from_secs(30 * 60);
const LONGEST_STOP: Duration = Duration::from_secs(24 * 3600);

/// The nodes that have finished starting, and when a pod last came to each or left it.
pub type Started = Arc<BTreeMap<String, Option<Timestamp>>>;

#[derive(Default)]
pub struct Nominations {
    records: HashMap<PodKey, Record>,
    /// By lineage, the new nodes that were meant for a pod which has gone, once for each such pod.
    vacancies: HashMap<u64, Vec<String>>,
    /// False until the first plan. Before it, a node may be wanted although no pod is nominated to it.
    pub is_complete: bool,
    /// When kube-scheduler last bound a pod that it had found unschedulable.
    pub last_bound: Option<Timestamp>,
    /// Whether nodes are on their way. Spread or affinity may keep a pod off its own until they arrive.
    pub is_growing: bool,
    /// How long the scheduler may need for all the pods that have a place, before it comes to the last.
    queue: Duration,
}

#[derive(Default)]
struct Record {
    uid: Box<str>,
    lineage: u64,
    nomination: Option<Nomination>,
    /// The node that was meant for its predecessor, until a plan has placed it.
    inherited: Option<String>,
    refused: Started,
    wasted_nodes: u32,
    stopped_until: Option<Timestamp>,
}

impl Record {
    fn of(pod: &Pod) -> Self {
        Self { uid: pod.uid.clone(), lineage: pod.lineage(), ..Self::default() }
    }

    fn waste_a_node(&mut self, now: Timestamp) {
        self.wasted_nodes += 1;
        let stops = self.wasted_nodes.checked_sub(WASTED_NODES);
        self.stopped_until = stops.map(|earlier| after(now, backoff(FIRST_STOP, earlier + 1, LONGEST_STOP)));
    }
}

#[derive(Default)]
struct Nomination {
    node: String,
    /// The node was still on its way when it was chosen.
    is_new: bool,
    usable_since: Option<Timestamp>,
    /// The longest that the scheduler's queue has been since then.
    queue: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    New,
    Unchanged,
    Refused,
}

impl Nominations {
    /// Forgets the pods that wait no more, and the stops that are over.
    pub fn keep_only(&mut self, waiting: &BTreeMap<PodKey, Arc<Pod>>, now: Timestamp) {
        self.records.retain(|key, record| {
            record.stopped_until.take_if(|end| *end <= now);
            let waits = waiting.get(key).is_some_and(|pod| pod.uid == record.uid);
            if let Some(left) = record.nomination.take_if(|nomination| !waits && nomination.is_new) {
                self.vacancies.entry(record.lineage).or_default().push(left.node);
            }
            waits
        });
        let placed = self.records.iter().filter(|(_, record)| record.nomination.is_some());
        let pods = placed.filter_map(|(key, _)| waiting.get(key));
        let queued = pods.filter(|pod| pod.is_pending());
        self.queue = queued.skip(1).map(|_| PATIENCE_FOR_EACH_POD).sum();
    }

    /// Gives each new pod the place of a replica that has gone, as one does in a drain. Until its launch a
    /// node's labels are a guess, and a pod that reads them would otherwise get a node of its own.
    pub fn hand_down(&mut self, waiting: &BTreeMap<PodKey, Arc<Pod>>, launching: &HashSet<String>) {
        self.vacancies.retain(|_, nodes| {
            nodes.retain(|node| launching.contains(node));
            !nodes.is_empty()
        });
        for pod in waiting.values() {
            if !self.vacancies.is_empty()
                && !self.records.contains_key(pod.key())
                && let Some(node) = self.vacancies.get_mut(&pod.lineage()).and_then(Vec::pop)
            {
                self.record_of(pod).inherited = Some(node);
            }
        }
    }

    /// Notes that a plan puts the pod on `node`.
    pub fn place(&mut self, pod: &Pod, node: &str, started: &Started, now: Timestamp) -> Verdict {
        // A buffer's pod is never bound. Room on a started node is all the success that it can have.
        if pod.planned.is_virtual && started.contains_key(node) {
            let nomination = Some(Nomination { node: node.to_owned(), ..Nomination::default() });
            self.records.insert(pod.key().clone(), Record { nomination, ..Record::of(pod) });
            return Verdict::Unchanged;
        }
        let (is_growing, last_bound, queue) = (self.is_growing, self.last_bound, self.queue);
        let record = self.record_of(pod);
        record.inherited = None;
        let activity = started.get(node).filter(|_| pod.is_pending());
        let Some(nomination) = record.nomination.as_mut().filter(|nomination| nomination.node == node) else {
            let (is_new, usable_since) = (!started.contains_key(node), activity.map(|_| now));
            record.nomination =
                Some(Nomination { node: node.to_owned(), is_new, usable_since, ..Nomination::default() });
            return Verdict::New;
        };
        let Some(activity) = activity else { return Verdict::Unchanged };
        let since = *nomination.usable_since.get_or_insert(now);
        let awaits_others = (is_growing && pod.depends_on_others()).then_some(now);
        let activity = (*activity).max(last_bound).max(awaits_others);
        let idle = (since.max(activity.unwrap_or(since)) + PATIENCE).min(since + BACKLOG_PATIENCE);
        nomination.queue = nomination.queue.max(queue);
        if now < idle.max(after(since, nomination.queue)) {
            return Verdict::Unchanged;
        }
        if nomination.is_new {
            record.waste_a_node(now);
        }
        (record.nomination, record.refused) = (None, started.clone());
        Verdict::Refused
    }

    /// Notes that the pod has its node, and waits only for a volume. Returns since when.
    pub fn await_volume(&mut self, pod: &Pod, node: &str, now: Timestamp) -> Timestamp {
        let nomination = &mut self.record_of(pod).nomination;
        let earlier = nomination.take().filter(|it| it.node == node);
        let since = earlier.as_ref().and_then(|it| it.usable_since).unwrap_or(now);
        let is_new = earlier.is_some_and(|it| it.is_new);
        *nomination = Some(Nomination {
            node: node.to_owned(),
            is_new,
            usable_since: Some(since),
            ..Nomination::default()
        });
        since
    }

    fn record_of(&mut self, pod: &Pod) -> &mut Record {
        self.records.entry(pod.key().clone()).or_insert_with(|| Record::of(pod))
    }

    /// Counts the node that was launched for the pod as wasted, if it is of no use. That happens when it
    /// has less room than expected, and another like it would have no more.
    pub fn leave_if(&mut self, pod: &PodKey, is_useless: impl Fn(&str) -> bool, now: Timestamp) -> bool {
        let Some(record) = self.records.get_mut(pod) else { return false };
        let left = record.nomination.take_if(|nomination| nomination.is_new && is_useless(&nomination.node));
        left.inspect(|_| record.waste_a_node(now)).is_some()
    }

    /// The same for every pod that a node was launched for.
    pub fn leave(&mut self, node: &str, now: Timestamp) {
        let pods: Vec<_> = self.by_target().remove(node).into_iter().flatten().cloned().collect();
        for pod in pods {
            self.leave_if(&pod, |_| true, now);
        }
    }

    pub fn withdraw(&mut self, pod: &PodKey) {
        self.records.get_mut(pod).into_iter().for_each(|record| record.nomination = None);
    }

    /// A change of a pool, class or DaemonSet may have mended what kept pods off new nodes.
    pub fn forgive(&mut self) {
        self.records.values_mut().for_each(|record| (record.wasted_nodes, record.stopped_until) = (0, None));
    }

    pub fn is_abandoned(&self, pod: &PodKey) -> bool {
        self.records.get(pod).is_some_and(|record| record.stopped_until.is_some())
    }

    pub fn node_of(&self, pod: &PodKey) -> Option<&str> {
        Some(&self.records.get(pod)?.nomination.as_ref()?.node)
    }

    /// Its node, if that was still on its way when it was chosen.
    pub fn new_node_of(&self, pod: &PodKey) -> Option<&str> {
        Some(&self.records.get(pod)?.nomination.as_ref().filter(|nomination| nomination.is_new)?.node)
    }

    pub fn inherited_by(&self, pod: &PodKey) -> Option<&str> {
        self.records.get(pod)?.inherited.as_deref()
    }

    pub fn refused_by(&self, pod: &PodKey) -> impl Iterator<Item = &String> {
        self.records.get(pod).into_iter().flat_map(|record| record.refused.keys())
    }

    /// The pods that are expected on each node.
    pub fn by_target(&self) -> HashMap<&str, Vec<&PodKey>> {
        let mut pods = HashMap::<_, Vec<_>>::new();
        for (key, record) in &self.records {
            record.nomination.iter().for_each(|to| pods.entry(to.node.as_str()).or_default().push(key));
        }
        pods
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{self, at};

    fn started(node: &str, activity: Option<i64>) -> Started {
        Arc::new([(node.to_owned(), activity.map(at))].into())
    }

    #[test]
    fn launching_stops_after_two_nodes_that_the_scheduler_would_not_use() {
        let (mut nominations, pod) = (Nominations::default(), fixture::pod("a", fixture::unschedulable()));
        for node in ["first", "second"] {
            assert!(!nominations.is_abandoned(pod.key()));
            assert_eq!(nominations.place(&pod, node, &Started::default(), at(0)), Verdict::New);
            assert_eq!(nominations.place(&pod, node, &Started::default(), at(500)), Verdict::Unchanged);
            assert_eq!(nominations.place(&pod, node, &started(node, None), at(600)), Verdict::Unchanged);
            assert_eq!(nominations.place(&pod, node, &started(node, None), at(630)), Verdict::Refused);
            assert_eq!(nominations.refused_by(pod.key()).collect::<Vec<_>>(), [node]);
        }
        assert!(nominations.is_abandoned(pod.key()) && nominations.by_target().is_empty());
        nominations.forgive();
        assert!(!nominations.is_abandoned(pod.key()));
    }

    #[test]
    fn a_stop_ends_by_itself_and_the_next_is_twice_as_long() {
        let (mut nominations, pod) = (Nominations::default(), fixture::pod("a", fixture::unschedulable()));
        let waiting = [(pod.key().clone(), Arc::new(pod.clone()))].into();
        let mut stop_after_a_node = || {
            nominations.place(&pod, "new", &Started::default(), at(0));
            nominations.leave("new", at(0));
            (0..).find(|minute| {
                nominations.keep_only(&waiting, at(minute * 60));
                !nominations.is_abandoned(pod.key())
            })
        };
        assert_eq!([(); 3].map(|()| stop_after_a_node().unwrap()), [0, 30, 60]);
    }

    #[test]
    fn the_nodes_that_a_buffer_loses_over_time_are_not_held_against_it() {
        let (mut nominations, mut pod) = (Nominations::default(), fixture::pod("a", json!({})));
        pod.planned.is_virtual = true;
        for node in ["first", "second", "third"] {
            nominations.place(&pod, node, &Started::default(), at(0));
            nominations.place(&pod, node, &started(node, None), at(0));
            assert!(!nominations.leave_if(pod.key(), |_| true, at(0)));
        }
    }

    #[test]
    fn a_scheduler_that_binds_nothing_is_given_time_for_its_queue() {
        let (mut nominations, node) = (Nominations::default(), started("old", None));
        let pod = |index: u32| Arc::new(fixture::pod(&index.to_string(), fixture::unschedulable()));
        let waiting: BTreeMap<_, _> = (0..=1000).map(pod).map(|pod| (pod.key().clone(), pod)).collect();
        for pod in waiting.values() {
            nominations.place(pod, "old", &node, at(0));
        }
        nominations.keep_only(&waiting, at(0));
        assert_eq!(nominations.place(&pod(0), "old", &node, at(50)), Verdict::Unchanged);
        nominations.keep_only(&waiting.into_iter().take(1).collect(), at(50));
        let verdicts = [99, 100].map(|second| nominations.place(&pod(0), "old", &node, at(second)));
        assert_eq!(verdicts, [Verdict::Unchanged, Verdict::Refused]);
    }

    #[test]
    fn a_place_is_handed_down_only_to_a_sibling_that_asks_the_same_of_labels() {
        let sibling = |name, zone| {
            let spec = json!({"spec": {"nodeSelector": {"topology.kubernetes.io/zone": zone}}});
            Arc::new(fixture::pod(name, fixture::merged(fixture::owned_by("Workflow"), spec)))
        };
        let (mut nominations, heirs) =
            (Nominations::default(), [sibling("first", "b"), sibling("second", "a")]);
        nominations.place(&sibling("gone", "a"), "new", &Started::default(), at(0));
        let waiting = heirs.iter().map(|pod| (pod.key().clone(), pod.clone())).collect();
        nominations.keep_only(&waiting, at(0));
        nominations.hand_down(&waiting, &["new".to_owned()].into());
        assert_eq!(heirs.map(|pod| nominations.inherited_by(pod.key())), [None, Some("new")]);
    }

    #[test]
    fn a_busy_scheduler_gets_longer_but_not_for_ever() {
        let (mut nominations, pod) = (Nominations::default(), fixture::pod("a", fixture::unschedulable()));
        nominations.place(&pod, "old", &started("old", None), at(0));
        nominations.last_bound = Some(at(90));
        assert_eq!(nominations.place(&pod, "old", &started("old", None), at(100)), Verdict::Unchanged);
        assert_eq!(nominations.place(&pod, "old", &started("old", Some(290)), at(299)), Verdict::Unchanged);
        assert_eq!(nominations.place(&pod, "old", &started("old", Some(290)), at(300)), Verdict::Refused);
    }
}
