//! The EC2NodeClass controller. It looks up what a class selects, reports each lookup in a condition
//! of its own, and hands the result to the other controllers.

mod access;
mod aliases;
mod deletion;
mod dereference;
mod dry_run;
mod images;
mod lookup;
mod lookups;
mod network;
mod placement;
pub mod profile;
mod profile_check;
mod profile_object;
mod references;
mod reservations;
mod resolved;
mod selector;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use keelson_api::condition::{self, Condition, READY, Status};
use keelson_api::karpenter::EC2NodeClass;
use keelson_api::karpenter::names::condition::VALIDATION_SUCCEEDED;
use keelson_api::karpenter::names::{CLASS_GROUP, CLASS_KIND, finalizer};
pub use keelson_planner::catalogue::class::{alias, family, volume_gib};
use keelson_runtime::directory::{KindName, ObjectKey};
use kube::{Resource, ResourceExt};
use tokio::time::{Instant, sleep};

pub use self::access::ClusterAccess;
pub use self::deletion::claims_of;
pub use self::dereference::for_references as selectors_for_references;
use self::dry_run::DryRun;
use self::lookups::Lookups;
pub use self::placement::Placement;
pub use self::references::unusable_targets;
pub use self::resolved::ResolvedClass;
pub use self::selector::{Filters, Tags, Term};
use crate::fault::{Fault, holds};
use crate::identity;
use crate::launch::user_data;
use crate::shared::Shared;
use crate::workers::Worker;

/// Validation waits for the lookups. Their own conditions say why.
pub const WAITING: &str = "DependenciesNotReady";
/// How often a slow pass looks whether its class has been edited or deleted.
const GLANCE: Duration = Duration::from_secs(3);
const MOST_TAGS: usize = 45;

pub const KIND: KindName = KindName { group: CLASS_GROUP, kind: CLASS_KIND };

/// The objects that a class refers to.
pub fn targets(class: &EC2NodeClass) -> Vec<ObjectKey> {
    network::targets(class).into_iter().chain(profile_object::key(class)).collect()
}

/// The outcome of the latest pass over one version of a class.
#[derive(PartialEq)]
pub struct Resolution {
    pub uid: Option<String>,
    pub generation: Option<i64>,
    pub outcome: Result<Arc<ResolvedClass>, Fault>,
}

#[derive(Default)]
pub struct ClassWorker {
    lookups: Lookups,
    dry_run: DryRun,
    /// Kept while it is unchanged, because offers are cached by its address.
    resolved: Option<Arc<ResolvedClass>>,
}

impl Worker for ClassWorker {
    const KIND: &str = CLASS_KIND;

    fn uid(shared: &Shared, name: &str) -> Option<String> {
        shared.cluster().classes.uid(name).map(str::to_owned)
    }

    async fn pass(&mut self, shared: &Shared, name: &str) -> Result<Duration, Fault> {
        let Some(class) = shared.cluster().classes.get(name).cloned() else { return Ok(Duration::MAX) };
        if class.metadata.deletion_timestamp.is_some() {
            // The deletion may have come since a preview chose the class.
            if shared.is_preview() {
                return Ok(Duration::MAX);
            }
            return deletion::finalize(shared, &class).await;
        }
        // Until the kinds have listed their objects, a reference would be reported as broken.
        if !shared.is_preview() && !targets(&class).is_empty() && shared.context.directory.is_starting() {
            return Ok(Duration::from_millis(500));
        }
        let class = shared.add_finalizer(&class, finalizer::NODE_CLASS).await?;
        let (validation, due) = tokio::select! {
            examined = self.examine(shared, &class) => examined,
            () = superseded(shared, &class) => return Ok(Duration::ZERO),
            () = shared.stop.cancelled() => return Ok(Duration::MAX),
        };

        let conditions = [vec![validation], self.lookups.conditions()].concat();
        let outcome = conclude(&conditions, self.resolved.clone());
        let ready = match &outcome {
            Ok(_) => holds(READY),
            Err(fault) => {
                shared.warn(&class.object_ref(&()), &fault.reason, &fault.message);
                fault.condition(READY, Status::False)
            }
        };
        shared.set_resolution(
            name,
            Resolution { uid: class.uid(), generation: class.metadata.generation, outcome },
        );
        let update = |class: &mut EC2NodeClass| {
            let (hashes, generation) =
                (identity::class_hash_annotations(&class.spec), class.metadata.generation);
            class.annotations_mut().extend(hashes);
            let status = class.status.get_or_insert_default();
            self.lookups.record(status);
            for new in conditions.into_iter().chain([ready]) {
                condition::set(&mut status.conditions, new, generation, Timestamp::now());
            }
        };
        shared.edit(&class, update).await?;
        Ok(due.saturating_duration_since(Instant::now()))
    }
}

impl ClassWorker {
    /// The passing fault that has left a lookup with an old answer, or with none.
    pub fn outage(&self) -> Option<&Fault> {
        self.lookups.outage()
    }

    /// Returns `ValidationSucceeded`, and when something is due again.
    async fn examine(&mut self, shared: &Shared, class: &EC2NodeClass) -> (Condition, Instant) {
        let due = self.lookups.refresh(shared, class).await;
        let validation = match self.resolve(shared, class) {
            Ok(Some(resolved)) if !shared.options.disable_dry_run && !shared.is_preview() => {
                self.dry_run.check(shared, &resolved).await
            }
            Ok(None) => Err(Fault::new(WAITING, "it waits for the other conditions")),
            checked => checked.map(|_| (holds(VALIDATION_SUCCEEDED), due)),
        };
        match validation {
            Ok((condition, next)) => (condition, due.min(next)),
            Err(fault) => (fault.condition(VALIDATION_SUCCEEDED, Status::False), due),
        }
    }

    /// Checks all that needs no call. `None` while an answer is missing.
    fn resolve(
        &mut self,
        shared: &Shared,
        class: &EC2NodeClass,
    ) -> Result<Option<Arc<ResolvedClass>>, Fault> {
        let previous = self.resolved.take();
        let settings = settings::read(&class.spec, &shared.options, shared.cloud.region())?;
        if class.spec.tags.len() > MOST_TAGS {
            let why =
                format!("spec.tags can have {MOST_TAGS} keys, since EC2 takes 50 and a launch adds its own");
            return Err(Fault::new("InvalidSpec", why));
        }
        let access = self.lookups.access().cloned().unwrap_or_default();
        user_data::render(&class.spec, &access, &user_data::Registration::default())?;
        if access.is_ipv6() && settings.family.is_windows() {
            return Err(Fault::new(
                "InvalidSpec",
                "the cluster uses IPv6, which the Windows images do not support",
            ));
        }
        let Some(resolved) = self.lookups.resolved(class, settings, &shared.cluster()) else {
            return Ok(None);
        };
        if resolved.subnets.is_empty() {
            return Err(Fault::new(
                "SubnetsNotFound",
                "the cluster uses IPv6, and none of the subnets has an IPv6 block",
            ));
        }
        let resolved =
            previous.filter(|previous| **previous == resolved).unwrap_or_else(|| Arc::new(resolved));
        if shared.catalogue.market().offers(&resolved).is_empty() {
            let why = "no instance type has one of its images and an offering in the zones of its subnets";
            let message =
                [Some(why.to_owned()), resolved.narrowing()].into_iter().flatten().collect::<Vec<_>>();
            return Err(Fault::new("NoCompatibleInstanceTypes", message.join("; ")));
        }
        self.resolved = Some(resolved);
        Ok(self.resolved.clone())
    }
}

/// The class is ready if every condition holds. Otherwise its fault has each cause.
fn conclude(
    conditions: &[Condition],
    resolved: Option<Arc<ResolvedClass>>,
) -> Result<Arc<ResolvedClass>, Fault> {
    let failed: Vec<_> =
        conditions.iter().filter(|it| it.status != Status::True && it.reason != WAITING).collect();
    resolved.filter(|_| failed.is_empty()).ok_or_else(|| {
        let messages: Vec<_> = failed.iter().map(|condition| condition.message.as_str()).collect();
        Fault::new(failed.first().map_or(WAITING, |first| &first.reason), messages.join("; "))
    })
}

/// Returns once this version of the class is out of date, so that a lookup which hangs delays no edit or deletion.
async fn superseded(shared: &Shared, class: &EC2NodeClass) {
    let version =
        |it: &EC2NodeClass| (it.uid(), it.metadata.generation, it.metadata.deletion_timestamp.is_some());
    loop {
        sleep(GLANCE).await;
        if shared.cluster().classes.get(&class.name_any()).is_none_or(|now| version(now) != version(class)) {
            return;
        }
    }
}
