//! The signs of rivals, and which of them count at a given time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use tokio::time::Instant;

use super::rival::{Share, Workload};
use crate::tenancy::Tenancy;
use crate::util::name_some;

/// Where the charts are usually installed. Tenants do not create objects there.
const USUAL_NAMESPACES: [&str; 3] = ["ack-system", "karpenter", "kube-system"];
/// The most that a lease's duration or a pod's grace period is believed to be.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// A lease that is this much behind our clock at first sight was abandoned.
const ABANDONED: Duration = Duration::from_secs(300);
const NAMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Deployment,
    /// Of the share with this index.
    Lease(usize),
}

/// What a ServiceAccount must be allowed for its Deployment to count.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub account: (String, String),
    pub api_group: String,
    pub plural: String,
    pub namespace: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    source: Source,
    namespace: String,
    name: String,
    share: usize,
}

#[derive(Default)]
struct Sighting {
    /// `None` while its Deployment has pods.
    until: Option<Instant>,
    /// How long its pods may go on once they are deleted.
    grace: Duration,
    /// It acts on other objects than keelson.
    is_apart: bool,
    unproven: Option<Right>,
    renewed: Option<Timestamp>,
    is_listed: bool,
}

pub struct Sightings {
    shares: Vec<Share>,
    own_namespace: String,
    ignored: BTreeSet<String>,
    pub tenancy: Tenancy,
    all: BTreeMap<Key, Sighting>,
    /// A Deployment whose right could not be reviewed counts until it is here.
    refused: BTreeSet<Right>,
}

impl Sighting {
    fn lasts(&self, now: Instant) -> bool {
        self.until.is_none_or(|until| now < until)
    }

    fn wind_down(&mut self, now: Instant) {
        self.until.get_or_insert(now + self.grace);
    }
}

impl Sightings {
    pub fn new(shares: Vec<Share>, own_namespace: &str, ignored: BTreeSet<String>) -> Self {
        Self {
            shares,
            own_namespace: own_namespace.to_owned(),
            ignored,
            tenancy: Tenancy::default(),
            all: BTreeMap::new(),
            refused: BTreeSet::new(),
        }
    }

    pub fn shares(&self) -> &[Share] {
        &self.shares
    }

    /// A Deployment that is gone is seen as the default workload.
    pub fn see_deployment(&mut self, namespace: &str, name: &str, workload: &Workload, now: Instant) {
        let is_trusted = self.is_trusted(namespace);
        if self.ignored.contains(namespace) {
            return;
        }
        for (index, share) in self.shares.iter().enumerate() {
            let key = Key::new(Source::Deployment, namespace, name, index);
            let Some(container) = share.rival.container_in(workload).filter(|_| workload.is_active()) else {
                self.all.entry(key).and_modify(|sighting| sighting.wind_down(now));
                continue;
            };
            let overlap = share.overlap(container);
            let was_proven =
                self.all.get(&key).is_some_and(|it| it.lasts(now) && !it.is_apart && it.unproven.is_none());
            let right = |(plural, shared): (_, String)| Right {
                account: (namespace.to_owned(), workload.service_account().to_owned()),
                api_group: share.rival.api_group.clone(),
                plural,
                // A tenant can give itself any right at home.
                namespace: if shared == namespace && self.tenancy.is_tenant(namespace) {
                    String::new()
                } else {
                    shared
                },
            };
            let sighting = Sighting {
                grace: Duration::from_secs(workload.grace_seconds()).min(LONGEST_WAIT),
                is_apart: overlap.is_none(),
                unproven: overlap.filter(|_| !is_trusted && !was_proven).map(right),
                is_listed: true,
                ..Sighting::default()
            };
            self.all.insert(key, sighting);
        }
    }

    /// Renewals are timed on our own clock. `wall` only tells a lease that was abandoned long ago.
    pub fn see_lease(
        &mut self,
        share: usize,
        namespace: &str,
        lease: &LeaseSpec,
        now: Instant,
        wall: Timestamp,
    ) {
        if !self.is_trusted(namespace) || self.ignored.contains(namespace) {
            return;
        }
        let key = Key::new(Source::Lease(share), namespace, &self.shares[share].rival.lease, share);
        let renewed = lease.renew_time.as_ref().map(|time| time.0);
        let seconds = lease.lease_duration_seconds.and_then(|it| u64::try_from(it).ok()).unwrap_or(15);
        let is_recent = |time: Timestamp| time > wall || wall.duration_since(time).unsigned_abs() < ABANDONED;
        let until = match self.all.get(&key) {
            _ if lease.holder_identity.as_deref().unwrap_or_default().is_empty() => Some(now),
            Some(known) if known.renewed == renewed => known.until,
            None if !renewed.is_some_and(is_recent) => Some(now),
            _ => Some(now + Duration::from_secs(seconds).min(LONGEST_WAIT)),
        };
        self.all.insert(key, Sighting { until, renewed, is_listed: true, ..Sighting::default() });
    }

    pub fn begin_list(&mut self, source: Source) {
        self.all.iter_mut().filter(|(key, _)| key.source == source).for_each(|(_, it)| it.is_listed = false);
    }

    pub fn end_list(&mut self, source: Source, now: Instant) {
        let missed = self.all.iter_mut().filter(|(key, it)| key.source == source && !it.is_listed);
        missed.for_each(|(_, sighting)| sighting.wind_down(now));
    }

    /// Anyone can give a Deployment a rival's image, so outside the usual namespaces it must have a rival's rights.
    pub fn unproven(&self) -> BTreeSet<Right> {
        self.all.values().filter_map(|sighting| sighting.unproven.clone()).collect()
    }

    pub fn prove(&mut self, right: &Right) {
        self.all.values_mut().for_each(|sighting| drop(sighting.unproven.take_if(|it| it == right)));
    }

    pub fn refuse(&mut self, right: Right) {
        self.refused.insert(right);
    }

    /// Whether time alone may change what runs.
    pub fn is_in_flux(&self, now: Instant) -> bool {
        self.all.values().any(|it| it.unproven.is_some() || it.until.is_some_and(|until| now < until))
    }

    /// By group.
    pub fn running(&mut self, now: Instant) -> BTreeMap<String, String> {
        self.all.retain(|key, sighting| key.source != Source::Deployment || sighting.lasts(now));
        self.refused = &self.refused & &self.unproven();
        let verdict = |(index, share): (usize, &Share)| {
            let own = || self.all.iter().filter(|(key, it)| key.share == index && it.lasts(now));
            let is_explained =
                |lease: &Key| own().any(|(key, it)| it.is_apart && key.namespace == lease.namespace);
            let counted = own().filter(|(key, sighting)| match key.source {
                Source::Deployment => {
                    !sighting.is_apart
                        && sighting.unproven.as_ref().is_none_or(|it| !self.refused.contains(it))
                }
                Source::Lease(_) => !is_explained(key),
            });
            let signs: Vec<_> = counted.map(|(key, sighting)| key.describe(sighting)).collect();
            let named = format!("{} ({})", share.rival.title, name_some(&signs, NAMED));
            (!signs.is_empty()).then(|| (share.rival.group.clone(), named))
        };
        self.shares.iter().enumerate().filter_map(verdict).collect()
    }

    fn is_trusted(&self, namespace: &str) -> bool {
        namespace == self.own_namespace || USUAL_NAMESPACES.contains(&namespace)
    }
}

impl Key {
    fn new(source: Source, namespace: &str, name: &str, share: usize) -> Self {
        Self { source, namespace: namespace.to_owned(), name: name.to_owned(), share }
    }

    fn describe(&self, sighting: &Sighting) -> String {
        let sort = match (self.source, sighting.until) {
            (Source::Lease(_), _) => "Lease",
            (Source::Deployment, None) => "Deployment",
            (Source::Deployment, Some(_)) => "the last pods of Deployment",
        };
        format!("{sort} {}/{}", self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    struct Scene(Sightings, Instant);

    impl Scene {
        fn new() -> Self {
            let sightings =
                Sightings::new(vec![Share::of_autoscaler()], "keelson", ["karpenter".into()].into());
            Self(sightings, Instant::now())
        }

        fn at(&self, second: u64) -> Instant {
            self.1 + Duration::from_secs(second)
        }

        fn deployment(&mut self, namespace: &str, [wanted, present]: [i32; 2], second: u64) {
            let pod = json!({"containers": [{"image": "mirror.test/karpenter/controller:1"}]});
            let workload = json!({"spec": {"replicas": wanted, "template": {"spec": pod}}, "status": {"replicas": present}});
            self.0.see_deployment(
                namespace,
                "old",
                &serde_json::from_value(workload).unwrap(),
                self.at(second),
            );
        }

        /// Our clock is at 12:00.
        fn lease(&mut self, namespace: &str, holder: &str, renewed: &str, second: u64) {
            let renewed = format!("2026-01-01T{renewed}.000000Z");
            let lease = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed});
            let (lease, wall) =
                (serde_json::from_value(lease).unwrap(), "2026-01-01T12:00:00Z".parse().unwrap());
            self.0.see_lease(0, namespace, &lease, self.at(second), wall);
        }

        fn running(&mut self, second: u64) -> String {
            self.0.running(self.at(second)).into_values().collect()
        }
    }

    #[test]
    fn a_deployment_counts_until_its_pods_have_had_their_grace_period() {
        let mut scene = Scene::new();
        scene.deployment("kube-system", [0, 0], 0);
        assert_eq!(scene.running(0), "");
        scene.deployment("kube-system", [0, 1], 0);
        assert_eq!(scene.running(1000), "Karpenter (Deployment kube-system/old)");
        scene.deployment("kube-system", [0, 0], 1000);
        assert_eq!(scene.running(1029), "Karpenter (the last pods of Deployment kube-system/old)");
        assert_eq!(scene.running(1030), "");
    }

    #[test]
    fn one_that_went_while_the_watch_was_down_ends_with_the_next_list() {
        let mut scene = Scene::new();
        scene.deployment("keelson", [1, 1], 0);
        scene.0.begin_list(Source::Deployment);
        assert_ne!(scene.running(100), "");
        scene.0.end_list(Source::Deployment, scene.at(100));
        assert_eq!(scene.running(130), "");
    }

    #[test]
    fn a_tenant_cannot_stop_keelson_without_a_rivals_rights_and_an_ignored_namespace_never_does() {
        let mut scene = Scene::new();
        for namespace in ["team", "karpenter"] {
            scene.deployment(namespace, [1, 1], 0);
            scene.lease(namespace, "pod", "12:00:00", 0);
        }
        assert_eq!(scene.running(0), "Karpenter (Deployment team/old)", "until its rights are known");
        let [right] = Vec::from_iter(scene.0.unproven()).try_into().unwrap();
        scene.0.refuse(right.clone());
        scene.deployment("team", [1, 0], 0);
        assert_eq!(scene.running(0), "");
        scene.0.prove(&right);
        scene.deployment("team", [2, 1], 1);
        assert_eq!(scene.running(1), "Karpenter (Deployment team/old)");
    }

    #[test]
    fn a_lease_counts_while_it_is_renewed_whatever_its_holders_clock_says() {
        let mut scene = Scene::new();
        scene.lease("kube-system", "pod", "08:00:00", 0);
        assert_eq!(scene.running(0), "");
        scene.lease("kube-system", "pod", "08:00:02", 2);
        scene.lease("kube-system", "pod", "08:00:02", 10);
        assert_eq!(scene.running(16), "Karpenter (Lease kube-system/karpenter-leader-election)");
        assert_eq!(scene.running(17), "");
        scene.lease("keelson", "pod", "11:59:00", 20);
        assert_ne!(scene.running(21), "");
        scene.lease("keelson", "", "11:59:02", 22);
        assert_eq!(scene.running(22), "");
    }
}
