//! Finding an object's resource in AWS, and removing a duplicate.

use jiff::Timestamp;

use super::{Pass, Stop};
use crate::manager::Resource;
use crate::problem::Problem;
use crate::problem::Reason;
use crate::reconcile::existence::Existence;
use crate::reconcile::record::Record;
use crate::reconcile::tags;

impl Pass<'_> {
    /// Looks for the object's resource, by its ID and, after any doubt, by its tags.
    pub async fn locate(&mut self) -> Result<Existence, Stop> {
        // Taken before the reads, since the window must have passed when they began.
        self.now = Timestamp::now();
        if let Some(naming) = &self.object().kind.naming {
            return self.locate_by_name(naming).await;
        }
        let (manager, record) = (&self.site.manager, self.record());
        let id = self.facts(None).id.map(str::to_owned);
        let by_id = match &id {
            Some(id) => manager.get(id).await?,
            None => None,
        };
        let is_missing = id.is_some() && by_id.is_none();
        self.memory.missing_since = self.memory.missing_since.or(Some(self.now)).filter(|_| is_missing);
        self.end = by_id.as_ref().and_then(|resource| resource.why(manager.kind())).map(str::to_owned);
        let (object, facts) = (self.object(), self.facts(record.as_ref()));
        let tagged = if facts.needs_tag_lookup(by_id.as_ref()) {
            manager.tagged(tags::OBJECT, &tags::object_name(object)).await?
        } else {
            Vec::new()
        };
        let with_owner = |resource: Resource| {
            let owner = tags::owner(&resource, &self.site.context.cluster_name, object);
            (resource, owner)
        };
        Ok(facts.existence(by_id.map(with_owner), tagged.into_iter().map(with_owner).collect()))
    }

    /// Why nothing happens although no resource is listed.
    pub(super) fn unlisted(&self, record: Option<&Record>) -> Problem {
        let facts = self.facts(record);
        let why = match facts.id.filter(|_| record.is_none_or(|record| !record.is_open(facts.id))) {
            Some(id) => format!("AWS does not list {id}. Reads can lag, so that is not believed at once"),
            None => format!(
                "the outcome of {} is not known. Reads can lag, so it has {} s to show",
                self.object().kind.create.operation,
                facts.window.as_secs()
            ),
        };
        Problem::new(Reason::Pending, why)
    }

    pub async fn remove_twins(&self, twins: &[Resource]) -> Result<(), Stop> {
        for twin in twins {
            self.refuse_if_paused(&format!("delete the duplicate {}", twin.id))?;
            if self.site.manager.delete_observed(twin).await? {
                self.tell(
                    "TwinRemoved",
                    &format!("deleted {}, which an earlier create made and AWS listed late", twin.id),
                );
            }
        }
        Ok(())
    }
}
