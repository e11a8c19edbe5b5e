//! Checks, before any update or delete, that the resource is not somebody else's.

use super::Pass;
use crate::directory::Entry;
use crate::manager::Resource;
use crate::problem::{Problem, Reason};
use crate::reconcile::adoption::{self};
use crate::reconcile::baseline::Baseline;
use crate::reconcile::{confinement, tags};

impl Pass<'_> {
    /// A finalizer and an ID can be copied, as by a restore into a second cluster, and ACK let two objects
    /// adopt one resource. The owner that the tags name then wins, and without tags the older object.
    pub(super) fn refuse_if_another_owns(&self, resource: &Resource) -> Result<(), Problem> {
        self.confine(resource)?;
        let (context, directory) = (&self.site.context, &self.site.context.directory);
        let owner = match resource.tag(tags::UID) {
            Some(uid) if uid == self.object().uid() => None,
            Some(uid) => {
                adoption::refuse_foreign(resource, &context.cluster_name, &self.site.settings.scope)?;
                let has_it = |entry: Entry| entry.owns && entry.id.as_ref() == Some(&resource.id);
                directory.object_with_uid(uid).filter(|owner| directory.entry(owner).is_some_and(has_it))
            }
            None => {
                Baseline::untagged_id(self.object(), &context.cluster_name)?;
                directory.earlier_owner(&self.object().key(), &resource.id)
            }
        };
        owner.map_or(Ok(()), |owner| {
            Err(Problem::new(Reason::NotOwned, format!("{} belongs to {owner}", resource.id)))
        })
    }

    pub(super) fn confine(&self, resource: &Resource) -> Result<(), Problem> {
        if !self.is_tenant() {
            return Ok(());
        }
        confinement::refuse_resource_of_others(self.object(), resource, &self.site.context.cluster_name)
    }
}
