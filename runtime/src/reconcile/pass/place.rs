//! Makes sure that a pass is in the right account and region, and sees the brakes.

use kube::ResourceExt;

use super::{Pass, Stop};
use crate::accounts::{Question, Unknown};
use crate::problem::{Problem, Reason};
use crate::reconcile::brakes::{self, Pause};
use crate::reconcile::object::annotation::REGION;

impl Pass<'_> {
    /// Takes the object's namespace and the brakes from the watch.
    pub(super) async fn look_around(&mut self) -> Result<(), Stop> {
        let (surroundings, system) = (&self.site.surroundings, &self.site.context.namespace);
        self.namespace = surroundings.namespace(self.object().namespace()).await.map_err(stop)?;
        self.system = surroundings.namespace(system).await.map_err(stop)?;
        self.check_brakes();
        Ok(())
    }

    /// Reads them afresh, for a step that cannot be undone.
    pub(super) async fn look_around_afresh(&mut self) -> Result<(), Stop> {
        if self.site.rehearsal.is_some() {
            return self.look_around().await;
        }
        let read = |name| self.site.surroundings.fresh_namespace(name);
        let (own, system) =
            tokio::try_join!(read(self.object().namespace()), read(&self.site.context.namespace))?;
        (self.namespace, self.system) = (own, system);
        self.check_brakes();
        Ok(())
    }

    fn check_brakes(&mut self) {
        // The watch may have seen a pause since the pass began.
        let watched = self.site.context.directory.entry(&self.object().key());
        let is_paused = brakes::is_paused(self.object()) || watched.is_some_and(|entry| entry.paused);
        self.pause = Pause::of(is_paused, &self.namespace, &self.system);
    }

    /// Comes before any call about the resource. If that belongs elsewhere, the next pass is there.
    pub(super) async fn check_place(&mut self) -> Result<(), Stop> {
        let (site, object, record) = (self.site, self.object(), self.record());
        let home = site.context.aws.account().await?;
        let stored =
            |name: &str| object.status()["ackResourceMetadata"][name].as_str().filter(|it| !it.is_empty());
        // ACK writes these before it creates, so without an ID they bind nothing.
        let stored = |name| stored(name).filter(|_| object.id().is_some());
        let created = record.as_ref().filter(|record| record.may_have_created());
        let question = Question {
            kind: object.kind,
            labels: object.raw.labels(),
            namespace: &self.namespace,
            is_tenant: self.is_tenant(),
            region: object.annotation(REGION).filter(|region| !region.is_empty() && !object.kind.global),
            settled_region: stored("region").or(created.and_then(|record| record.region.as_deref())),
            settled_account: stored("ownerAccountID")
                .or(created.and_then(|record| record.account.as_deref())),
            account_in_status: stored("ownerAccountID"),
            home_region: site.context.aws.region(),
            home_account: &home.id,
        };
        let choice = site.surroundings.choose(&question).map_err(stop)?;
        let region = &choice.place.region;
        if question.region.is_some_and(|asked| asked != region) && !object.is_deleting() {
            let why = format!("cannot be changed, and the resource is in {region}");
            return Err(Problem::new(Reason::ImmutableField, why).at(REGION).into());
        }
        if choice.place != site.place {
            self.memory.moves_to = Some(choice.place);
            return Err(Stop::Again);
        }
        self.account = Some(site.place.role.as_ref().map_or(home, |role| &role.account));
        self.selected_role = choice.selected;
        Ok(())
    }
}

fn stop(unknown: Unknown) -> Stop {
    match unknown {
        Unknown::NotYet => Stop::Again,
        Unknown::Problem(problem) => Stop::Problem(problem),
    }
}
