//! Taking over a resource that exists.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Pass, Stop};
use crate::manager::Resource;
use crate::problem::{Problem, Reason};
use crate::reconcile::adoption::{self, Adoption, Policy};
use crate::reconcile::baseline::{self, Baseline};
use crate::reconcile::existence::Existence;
use crate::reconcile::object::annotation::{ADOPTED, ADOPTION_FIELDS, ADOPTION_POLICY, ONLY_ID, READ_ONLY};
use crate::reconcile::report::Sighting;
use crate::reconcile::{record, tags};

impl Pass<'_> {
    /// Afterwards the object owns a resource, or is free to create one.
    pub(super) async fn adopt_if_asked(&mut self) -> Result<(), Stop> {
        let owned = self.object().owned_id();
        if owned.is_some() || self.memory.created.is_some() {
            return Ok(self.refuse_other_id()?);
        }
        let Some(adoption) = self.adoption()? else { return Ok(()) };
        if adoption.policy == Policy::Adopt && adoption.id == self.displaced() {
            return Ok(());
        }
        self.check_place().await?;
        // What its own create made, or may have made, comes first.
        match self.locate().await? {
            Existence::Found { resource, .. } => {
                return Ok(adoption::refuse_all_but_named(self.object(), &resource.id)?);
            }
            Existence::Unsure if adoption.only_id => {
                return Err(self.unlisted(self.record().as_ref()).into());
            }
            Existence::Unsure => return Ok(()),
            _ => {}
        }
        let Some(resource) = self.search(&adoption).await? else {
            return match adoption.policy {
                Policy::Adopt => Err(missing(&adoption.id.unwrap_or_default()).into()),
                Policy::AdoptOrCreate if adoption.only_id => {
                    let id = adoption.id.unwrap_or_default();
                    let why = format!("{id} does not exist, and under {ONLY_ID} it is not created again");
                    Err(Problem::new(Reason::ResourceMissing, why).into())
                }
                Policy::AdoptOrCreate => Ok(()),
            };
        };
        self.confine(&resource)?;
        let (context, key) = (&self.site.context, self.object().key());
        adoption::refuse_foreign(&resource, &context.cluster_name, &self.site.settings.scope)?;
        let held =
            self.object().kind.naming.as_ref().and(self.object().kind.arn).and_then(|at| resource.text(at));
        context.directory.reserve(&key, held.unwrap_or(&resource.id), resource.tag(tags::UID)).map_err(
            |owner| {
                let why =
                    format!("{} belongs to {owner}. To refer to it from here, use {READ_ONLY}", resource.id);
                Problem::new(Reason::NotOwned, why)
            },
        )?;
        let taken = self.take(&adoption, resource).await;
        if matches!(taken, Err(Stop::Problem(_))) && !self.object().has_finalizer() {
            context.directory.unreserve(&key);
        }
        taken
    }

    /// The finalizer and the ID in status together are ownership. Whichever comes last finds the spec complete.
    async fn take(&mut self, adoption: &Adoption, mut resource: Resource) -> Result<(), Stop> {
        let id = resource.id.clone();
        if !(self.object().has_finalizer() && self.object().is_adopted()) || self.displaced().is_some() {
            self.site.manager.look_up(&mut resource, |_| adoption.policy == Policy::Adopt).await?;
            let spec = self.adopted_spec(adoption, &resource)?;
            if self.object().id().is_some_and(|shown| shown != id) {
                self.sighting = Sighting::Observed(resource.clone());
                self.report_midway(Reason::Updating, &format!("adopting {id}")).await?;
            }
            self.mark_adopted(spec, self.finalizers_with_ours()).await?;
        }
        // A name alone would not show that this very resource was taken.
        let is_named = self.object().kind.naming.is_some();
        self.sighting = if is_named { Sighting::Observed(resource) } else { Sighting::Id(id.clone()) };
        self.report_midway(Reason::Updating, &format!("adopting {id}")).await?;
        self.tell(super::ADOPTED, &format!("adopted {id}"));
        Ok(())
    }

    /// `adopt` has taken a resource by this ID before, and what has the ID now is another.
    fn displaced(&self) -> Option<String> {
        self.record()?.displaced
    }

    pub(super) fn adoption(&self) -> Result<Option<Adoption>, Problem> {
        match Adoption::of(self.object())? {
            Some(_) if !self.site.settings.adoption => {
                Err(gate_is_off("ResourceAdoption").at(ADOPTION_POLICY))
            }
            adoption => Ok(adoption),
        }
    }

    /// Once an object owns a resource, its annotations cannot move it to another.
    fn refuse_other_id(&self) -> Result<(), Problem> {
        if let Some(own) = self.memory.created.as_deref().or(self.object().owned_id()) {
            adoption::refuse_all_but_named(self.object(), own)?;
        }
        match (Adoption::of(self.object()), self.object().owned_id()) {
            (Ok(Some(Adoption { policy: Policy::Adopt, id: Some(id), .. })), Some(own))
                if !self.object().kind.is_same_id(&id, own) =>
            {
                Err(has_its_own(&id))
            }
            _ => Ok(()),
        }
    }

    /// By ID, else by the tags of an earlier object of this name, else by the kind's natural key.
    pub(super) async fn search(&self, adoption: &Adoption) -> Result<Option<Resource>, Stop> {
        let (manager, object) = (&self.site.manager, self.object());
        let (kind, cluster) = (object.kind, &self.site.context.cluster_name);
        if let Some(id) = adoption.id.as_ref().or(Baseline::untagged_id(object, cluster)?.as_ref()) {
            let named = manager.get(id).await?.filter(adoption::is_live);
            if named.is_some() || adoption.policy == Policy::Adopt || adoption.only_id {
                return Ok(named);
            }
        }
        if kind.naming.is_some() {
            let Some(id) = self.chosen_id(&adoption.over(object.spec()))? else { return Ok(None) };
            return Ok(manager.get(&id).await?.filter(adoption::is_live));
        }
        let mut tagged = manager.tagged(tags::OBJECT, &tags::object_name(object)).await?;
        tagged.retain(|resource| tags::owner(resource, cluster, object) != tags::Owner::Other);
        let namesake = adoption::only(tagged, "their ownership tags", kind.id_field)?;
        if namesake.is_some() || kind.natural_key.is_empty() {
            return Ok(namesake);
        }
        let desired = self.settle(&self.read_spec().await?, None);
        let spec = adoption.over(&desired.spec);
        let Some(values) =
            kind.natural_key.iter().map(|(field, _)| spec[*field].as_str()).collect::<Option<Vec<_>>>()
        else {
            // Its key cannot be known yet, so neither can whether it exists.
            return Problem::merge(&desired.problems).map_or(Ok(None), |problem| Err(problem.into()));
        };
        let filters: Vec<_> =
            kind.natural_key.iter().map(|(_, filter)| *filter).zip(values.chunks(1)).collect();
        let mut listed = manager.list(&filters).await?;
        // A filter takes * and ? as wildcards.
        let is_key = |name| kind.natural_key.iter().any(|(field, _)| *field == name);
        for field in kind.fields.iter().filter(|field| is_key(field.name)) {
            listed
                .retain(|resource| field.read.and_then(|at| resource.text(at)) == spec[field.name].as_str());
        }
        Ok(adoption::only(listed, "name", kind.id_field)?)
    }

    pub(super) fn adopted_spec(
        &self,
        adoption: &Adoption,
        resource: &Resource,
    ) -> Result<Option<Value>, Problem> {
        let (region, defaults) = (&self.site.place.region, &self.site.settings.default_tags);
        if adoption.policy != Policy::Adopt {
            return Ok(None);
        }
        let whole = adoption.spec(self.object(), resource, region, defaults)?;
        let mut kept = whole.clone();
        self.outline.at("spec").inspect(|outline| outline.prune(&mut kept));
        // A field that is missing altogether is left unmanaged. One that has lost a part would be applied.
        match kept.as_object().into_iter().flatten().find(|(name, value)| whole[name] != **value) {
            None => Ok(Some(kept)),
            Some((name, _)) => {
                let why =
                    format!("the installed CRD is too old to describe {}. Update it first", resource.id);
                Err(Problem::new(Reason::NotSupported, why).at(&format!("spec.{name}")))
            }
        }
    }

    /// One write, so that a finalizer never stands beside a spec that is not filled in yet.
    pub(super) async fn mark_adopted(
        &mut self,
        spec: Option<Value>,
        finalizers: Vec<String>,
    ) -> Result<(), Stop> {
        self.drop_copy_of_record().await?;
        let raw = self.object().raw;
        let mut annotations = raw.annotations().clone();
        annotations.insert(ADOPTED.to_owned(), "true".to_owned());
        // It is about a create that was refused, or about another object.
        annotations.remove(record::ANNOTATION);
        annotations
            .insert(baseline::ANNOTATION.to_owned(), json!(Baseline::blank(self.object())).to_string());
        let mut values: Vec<(&[&str], _)> = vec![
            (&["metadata", "resourceVersion"], json!(raw.resource_version())),
            (&["metadata", "annotations"], json!(annotations)),
            (&["metadata", "finalizers"], json!(finalizers)),
        ];
        values.extend(spec.map(|spec| (&["spec"][..], spec)));
        self.replace(values).await
    }
}

pub(super) fn missing(id: &str) -> Problem {
    Problem::new(Reason::ResourceMissing, format!("{id} does not exist"))
}

pub(super) fn has_its_own(id: &str) -> Problem {
    Problem::new(Reason::InvalidSpec, format!("names {id}, but this object has a resource of its own"))
        .at(ADOPTION_FIELDS)
}

pub(super) fn gate_is_off(gate: &str) -> Problem {
    Problem::new(Reason::NotSupported, format!("the feature gate {gate} is off"))
}
