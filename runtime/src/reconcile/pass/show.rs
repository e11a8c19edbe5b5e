//! A read-only object shows a resource, and never changes it.

use kube::ResourceExt;

use super::adopt::{gate_is_off, has_its_own, missing};
use super::converge;
use super::{Pass, Stop};
use crate::manager::Phase;
use crate::problem::{Problem, Reason};
use crate::reconcile::adoption::{self, Policy};
use crate::reconcile::existence::Existence;
use crate::reconcile::object::annotation::READ_ONLY;
use crate::reconcile::report::Sighting;

impl Pass<'_> {
    /// A read-only object has its status refreshed, and with `adopt` its spec filled in once.
    pub(super) async fn show(&mut self) -> Result<(), Stop> {
        // The autoscaler's mirrors are in the controller's namespace.
        if !self.site.settings.read_only && self.object().namespace() != self.site.context.namespace {
            return Err(gate_is_off("ReadOnlyResources").at(READ_ONLY).into());
        }
        let owned = self.object().owned_id().map(str::to_owned);
        // A refused create leaves the finalizer. Beside the ID of a shown resource, that would be ownership.
        if owned.is_none() && self.object().has_finalizer() {
            self.check_place().await?;
            return match self.locate().await? {
                Existence::Found { resource, .. } => {
                    self.sighting = Sighting::Id(resource.id.clone());
                    Err(Problem::new(
                        Reason::Creating,
                        format!("found {}, which this object created", resource.id),
                    )
                    .into())
                }
                Existence::Unsure => Err(self.unlisted(self.record().as_ref()).into()),
                Existence::Disputed(problem) => Err(problem.into()),
                Existence::Absent | Existence::Namesake(_) => self.release().await,
            };
        }
        let adoption = if owned.is_some() { None } else { self.adoption()? };
        self.check_place().await?;
        let mut resource = match &adoption {
            Some(adoption) if adoption.id.is_none() && self.object().id().is_none() => {
                let none = Problem::new(
                    Reason::ResourceMissing,
                    "nothing matches, and a read-only object creates nothing",
                );
                self.search(adoption).await?.ok_or(none)?
            }
            _ => {
                let id = self.object().shown_id()?;
                if owned.is_some_and(|own| !self.object().kind.is_same_id(&id, &own)) {
                    return Err(has_its_own(&id).into());
                }
                self.site.manager.get(&id).await?.ok_or_else(|| missing(&id))?
            }
        };
        self.confine(&resource)?;
        let unmarked = adoption.filter(|_| !self.object().is_adopted() && adoption::is_live(&resource));
        let fills = unmarked.as_ref().is_some_and(|adoption| adoption.policy == Policy::Adopt);
        self.site.manager.look_up(&mut resource, |_| fills).await?;
        if let Some(adoption) = unmarked {
            let spec = self.adopted_spec(&adoption, &resource)?;
            self.mark_adopted(spec, self.object().raw.finalizers().to_vec()).await?;
        }
        self.problems.extend(match resource.phase {
            Phase::Gone => Some(missing(&resource.id)),
            _ => converge::not_ready(self.object().kind, &resource),
        });
        self.sighting = Sighting::Observed(resource);
        Ok(())
    }
}
