//! Finding the resource of a kind whose ID is a name. What has the name is the object's only if its tags
//! say so, or if it is the very resource that status describes.

use serde_json::Value;

use super::{Pass, Stop};
use crate::aws::Cause;
use crate::kind::{Change, Field, Kind};
use crate::manager::{Phase, Resource};
use crate::naming::{self, Naming};
use crate::path;
use crate::plan::{self, Desired};
use crate::problem::{Problem, Reason};
use crate::reconcile::adoption::{Adoption, Policy};
use crate::reconcile::existence::{self, Existence, Facts};
use crate::reconcile::object::Object;
use crate::reconcile::object::annotation::ADOPTION_POLICY;
use crate::reconcile::record::Record;
use crate::reconcile::report::Sighting;
use crate::reconcile::tags;

impl Pass<'_> {
    pub(super) async fn locate_by_name(&mut self, naming: &Naming) -> Result<Existence, Stop> {
        let record = self.record();
        let in_status = self.facts(None).id.map(str::to_owned);
        let sent = record.as_ref().filter(|it| it.may_have_created()).and_then(|it| it.name.clone());
        let mut read: Vec<(String, Option<Resource>)> = Vec::new();
        for id in in_status.iter().chain(&sent) {
            if let Some(found) = self.read_once(id, naming, &mut read).await? {
                return Ok(found);
            }
        }
        // The spec of an object that is leaving may name anything.
        let chosen = if self.object().is_deleting() { None } else { self.chosen_id(self.object().spec())? };
        if let Some(id) = &chosen
            && let Some(found) = self.read_once(id, naming, &mut read).await?
        {
            return Ok(found);
        }
        let now = self.facts(None).now;
        self.memory.missing_since = self.memory.missing_since.or(Some(now)).filter(|_| in_status.is_some());
        let holder = read.into_iter().find(|(id, _)| Some(id) == chosen.as_ref()).and_then(|(_, it)| it);
        self.namesake.clone_from(&holder);
        Ok(without_its_own(&self.facts(record.as_ref()), holder))
    }

    /// Nothing, unless the resource is the object's or status says that it is.
    async fn read_once(
        &mut self,
        id: &str,
        naming: &Naming,
        read: &mut Vec<(String, Option<Resource>)>,
    ) -> Result<Option<Existence>, Stop> {
        if read.iter().any(|(earlier, _)| earlier == id) {
            return Ok(None);
        }
        let resource = self.site.manager.get(id).await.map_err(|error| match error.cause {
            Cause::Invalid => Problem::from(error).at(&naming.place()),
            _ => error.into(),
        })?;
        let resource = resource.filter(|resource| resource.phase != Phase::Gone);
        let found = resource.as_ref().and_then(|resource| claim(self.object(), naming, resource));
        self.memory.missing_since = self.memory.missing_since.filter(|_| found.is_none());
        read.push((id.to_owned(), resource));
        Ok(found)
    }

    /// The ID that a create from this spec would give, for a kind where that is known beforehand.
    pub(super) fn chosen_id(&self, spec: &Value) -> Result<Option<String>, Problem> {
        let Some((naming, account)) = self.object().kind.naming.as_ref().zip(self.account) else {
            return Ok(None);
        };
        // The create would go to that account, and every later call to this one.
        if let Some(field) = naming.account
            && spec[field].as_str().is_some_and(|named| !named.is_empty() && named != account.id)
        {
            let why = format!("must be {}, the account that this object is managed through", account.id);
            return Err(Problem::new(Reason::InvalidSpec, why).at(&format!("spec.{field}")));
        }
        Ok(naming.id_for(spec, account, &self.site.place.region))
    }

    /// Status gives up its ID, so that no reference leads to the other resource.
    pub(super) async fn clash(&mut self, id: &str, asked: &Desired) -> Result<Problem, Stop> {
        // With no ID in status, `adopt` would otherwise start afresh and take the other.
        if let Ok(Some(Adoption { policy: Policy::Adopt, id: displaced, .. })) = Adoption::of(self.object())
            && self.object().owned_id().is_some()
        {
            let record =
                self.record().unwrap_or_else(|| Record::inherited(self.object(), Default::default()));
            self.claim(&Record { displaced, ..record }).await?;
        }
        self.sighting = Sighting::Displaced;
        self.memory.created = None;
        let corrections = self
            .namesake
            .iter()
            .flat_map(|holder| corrections(self.object().kind, &self.settle(asked, Some(holder)), holder));
        let why = format!(
            "{id} exists, but was not made for this object. To take it over, set {}{ADOPTION_POLICY}: \
             adopt-or-create. Otherwise choose another name",
            String::from_iter(corrections)
        );
        Ok(Problem::new(Reason::NotOwned, why))
    }

    /// A new ID in status shows that a create has succeeded. One that brings back the old ID must say so.
    pub(super) async fn close_record(&mut self, id: &str) -> Result<(), Stop> {
        match self.record().filter(|record| record.name.is_some() && record.is_open(Some(id))) {
            Some(record) => self.claim(&Record { replaces: None, refused: false, ..record }).await,
            None => Ok(()),
        }
    }
}

fn claim(object: Object<'_>, naming: &Naming, resource: &Resource) -> Option<Existence> {
    let listed = object.kind.status.iter().find(|(name, _)| *name == naming.incarnation);
    let both = object.status()[naming.incarnation].as_str().zip(listed.and_then(|(_, at)| resource.text(at)));
    let is_in_status = object.id() == Some(&resource.id)
        && both.is_some_and(|(stored, listed)| naming::is_same_incarnation(stored, listed));
    if resource.tag(tags::UID) == Some(object.uid()) || (is_in_status && object.has_finalizer()) {
        return Some(Existence::Found { resource: resource.clone(), twins: Vec::new() });
    }
    is_in_status.then(|| existence::only_in_status(&resource.id))
}

/// The fields that cannot change and in which the holder of a name differs, such as its path.
fn corrections(kind: &Kind, desired: &Desired, holder: &Resource) -> Vec<String> {
    let differing = plan::plan(kind, desired, holder, &desired.fingerprints(kind)).unsettled;
    let fields = kind
        .fields
        .iter()
        .filter(|it| matches!(it.change, Change::Immutable) && differing.contains(&it.name));
    let correction =
        |field: &Field| Some(format!("spec.{} to {} and ", field.name, path::get(&holder.data, field.read?)));
    fields.filter_map(correction).collect()
}

/// A read that lags may show an earlier holder of the name, or ours without its tags.
fn without_its_own(facts: &Facts<'_>, holder: Option<Resource>) -> Existence {
    match holder {
        _ if facts.may_be_unlisted(false) => Existence::Unsure,
        Some(holder) => Existence::Namesake(holder.id),
        None => Existence::Absent,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{PLAIN, object, widget};
    use crate::naming::InArn;

    const NAMING: Naming = Naming { id: &[], incarnation: "serial", in_arn: InArn::AfterPath, account: None };
    static NAMED: Kind = Kind { naming: Some(NAMING), status: &[("serial", "serial")], ..PLAIN };

    fn is_found(status: Value, finalizer: bool, uid: &str) -> Option<bool> {
        let finalizers = Vec::from_iter(finalizer.then(|| NAMED.finalizer()));
        let raw = object(json!({"metadata": {"finalizers": finalizers}, "status": status}));
        let resource = widget(json!({"serial": "2", "tags": [{"key": tags::UID, "value": uid}]}));
        claim(Object { kind: &NAMED, raw: &raw }, &NAMING, &resource)
            .map(|it| matches!(it, Existence::Found { .. }))
    }

    #[test]
    fn a_name_is_no_ownership_even_with_the_finalizer() {
        assert_eq!(is_found(json!({"widgetID": "w-1"}), true, "other"), None);
        assert_eq!(is_found(json!({"widgetID": "w-1", "serial": "1"}), true, "other"), None);
        assert_eq!(is_found(json!({"widgetID": "w-1", "serial": "2"}), true, "other"), Some(true));
        assert_eq!(is_found(json!({"widgetID": "w-1", "serial": "2"}), false, "other"), Some(false));
        assert_eq!(is_found(json!({}), false, "uid-1"), Some(true));
    }

    #[test]
    fn what_ack_left_in_status_is_enough() {
        let status =
            json!({"ackResourceMetadata": {"arn": "arn:aws:test::1:widget/path/w-1"}, "serial": "2"});
        assert_eq!(is_found(status, true, ""), Some(true));
    }
}
