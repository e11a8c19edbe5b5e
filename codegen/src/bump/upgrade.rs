//! What moving one service to another model and SDK takes, and what it would break.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::Result;

use super::difference::{self, Change, Difference};
use super::{Published, withhold};
use crate::amendments::{self, Amendments, member_of};
use crate::compat::{self, Break, Contracts};
use crate::mistakes::{Mistakes, SERVICE_FILE, Written};
use crate::model::Model;
use crate::resolve::visit::visit_inside;
use crate::resolve::{Kind, Service, Unset};
use crate::{emit, names};

pub struct Upgrade {
    pub name: String,
    /// The operations that the overrides name.
    pub used: BTreeSet<String>,
    pub difference: Difference,
    pub missing_in_sdk: BTreeSet<String>,
    pub amendments: Amendments,
    pub amendments_before: Amendments,
    /// The service's CRDs before and after.
    pub before: Contracts,
    pub after: Contracts,
    pub breaks: Vec<Break>,
    pub service: Result<Service, Mistakes>,
}

impl Upgrade {
    /// `before` has the CRDs that `old` gave. The overrides need not fit `old` any more, since they may
    /// have been edited to deal with `new`.
    pub fn plan(written: &Written, old: &Published, new: &Published, before: &Contracts) -> Result<Self> {
        let used = named_operations(written, &old.model, &new.model);
        let mut old_model = retained(&written.amendments, &old.model).applied_to(&old.model)?;
        let withheld = Amendments {
            withheld: retained(&written.amendments, &new.model).withheld,
            ..Amendments::default()
        };
        let mut new_model = withheld.applied_to(&new.model)?;
        difference::narrow_to_sdk(&mut old_model, &old.sdk, &used);
        let missing_in_sdk = difference::narrow_to_sdk(&mut new_model, &new.sdk, &used);
        let difference = Difference::between(&old_model, &new_model, &used);

        // Against what AWS has now. Only renames and references may go on naming what it has removed.
        let mut strict = Written { amendments: withheld, ..written.clone() };
        let removed = difference.those(|it| matches!(it, Change::Removed { .. }));
        strict.overrides.service.renames.retain(|id, _| !removed.contains(id.as_str()));
        strict.overrides.kinds.iter_mut().for_each(|(_, kind)| kind.references.clear());
        let added = difference.those(|it| matches!(it, Change::Added { required: false }));
        let chosen = withhold::choose(&strict, new, &added);
        strict.amendments.withheld.extend(chosen);

        let (mut before, group) = (before.clone(), written.overrides.service.group.as_str());
        before.retain(|name, _| name.split_once('.').is_some_and(|(_, it)| it == group));
        let mut amendments = strict.amendments.clone();
        let service = strict.resolve(&new.model, &new.sdk).and_then(|bare| {
            let lost = lost_names(&before, &contracts(&bare));
            let mut renames = written.overrides.service.renames.clone();
            renames.extend(written.amendments.renames.clone());
            keep_removed(&mut amendments, &difference, &old_model, &renames, &lost);
            Written { amendments: amendments.clone(), ..written.clone() }.resolve(&new.model, &new.sdk)
        });
        let after = service.as_ref().map(contracts).unwrap_or_default();
        let mut breaks = Vec::new();
        if let Ok(service) = &service {
            breaks = compat::breaks(&before, &after);
            let unseen = newly_required(service, &difference, &before);
            let is_news = |it: &Break| {
                let mut told = breaks.iter().filter(|other| other.what.ends_with(" required"));
                told.all(|other| (&other.crd, &other.place) != (&it.crd, &it.place))
            };
            breaks.extend(Vec::from_iter(unseen.into_iter().filter(is_news)));
        }
        Ok(Self {
            name: written.overrides.service.name.clone(),
            amendments_before: written.amendments.clone(),
            used,
            difference,
            missing_in_sdk,
            amendments,
            before,
            after,
            breaks,
            service,
        })
    }
}

pub fn crd_name(service: &Service, kind: &Kind) -> String {
    format!("{}.{}", kind.plural, service.group)
}

fn contracts(service: &Service) -> Contracts {
    compat::contracts(service.kinds.iter().map(|kind| emit::crd(service, kind)))
}

/// Read from the text, since overrides that point at nothing cannot be resolved.
fn named_operations(written: &Written, old: &Model, new: &Model) -> BTreeSet<String> {
    let files = written
        .overrides
        .kinds
        .iter()
        .map(|(file, _)| file.clone())
        .chain([written.folder.join(SERVICE_FILE)]);
    let text: String = files.filter_map(|file| fs::read_to_string(file).ok()).map(|it| it + "\n").collect();
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    words
        .filter(|it| old.operations.contains_key(*it) || new.operations.contains_key(*it))
        .map(str::to_owned)
        .collect()
}

/// The amendments without the withheld members that this model does not have.
fn retained(amendments: &Amendments, model: &Model) -> Amendments {
    let mut amendments = amendments.clone();
    amendments.withheld.retain(|id, _| {
        id.split_once('.')
            .is_some_and(|(shape, member)| model.members(shape).is_some_and(|it| it.contains_key(member)))
    });
    amendments
}

/// The JSON names of the fields that the CRDs would lose.
fn lost_names(before: &Contracts, after: &Contracts) -> BTreeSet<String> {
    let pairs = before.iter().filter_map(|(name, old)| Some((old, after.get(name)?)));
    pairs.flat_map(|(old, new)| old.beyond(new)).map(|place| member_of(place).to_owned()).collect()
}

/// Keeps each removed member that a CRD has. A member with a new type and a new name keeps its old field.
fn keep_removed(
    amendments: &mut Amendments,
    difference: &Difference,
    old: &Model,
    renames: &BTreeMap<String, String>,
    lost: &BTreeSet<String>,
) {
    let in_crd = |id: &str| {
        let exact = [renames.get(id).cloned(), Some(names::json(member_of(id)))];
        let similar =
            || lost.iter().find(|it| names::squashed(it) == names::squashed(member_of(id))).cloned();
        exact.into_iter().flatten().find(|it| lost.contains(it)).or_else(similar)
    };
    for (id, change) in &difference.members {
        let name = member_of(id);
        let (owner, kept_as) = match change {
            Change::Removed { owner } => (owner, id.clone()),
            Change::Retyped { owner, .. } if renames.contains_key(id) => {
                (owner, format!("{}{}", &id[..id.len() - name.len()], amendments::former(name)))
            }
            _ => continue,
        };
        let member = old.members(owner).and_then(|members| members.get(name));
        if let Some((member, json)) = member.zip(in_crd(id).or_else(|| in_crd(&format!("{owner}.{name}")))) {
            amendments.keep(&kept_as, json, member, old, &in_crd);
        }
    }
}

/// What AWS now demands and no CRD says: inner members, and those for which a reference may stand in.
fn newly_required(service: &Service, difference: &Difference, before: &Contracts) -> Vec<Break> {
    let demanded = difference.those(|it| matches!(it, Change::Required | Change::Added { required: true }));
    let mut breaks = Vec::new();
    for kind in &service.kinds {
        let crd = crd_name(service, kind);
        let Some(old) = before.get(&crd) else { continue };
        let mut note = |place: &str| {
            let what = "is now required by AWS".to_owned();
            breaks.push(Break { crd: crd.clone(), place: place.to_owned(), what });
        };
        for field in &kind.fields {
            let place = format!("{}.spec.{}", service.version, field.name);
            let is_demanded = field
                .member
                .as_ref()
                .is_some_and(|it| it.required && demanded.iter().any(|id| member_of(id) == it.name));
            if is_demanded
                && field.unset == Unset::Required
                && old.0.get(&place).is_none_or(|it| !it.contains_key("required"))
            {
                note(&place);
            }
            visit_inside(&service.structs, &place, &field.r#type, &mut |place, shape, member| {
                let parent_existed =
                    place.rsplit_once('.').is_some_and(|(parent, _)| old.0.contains_key(parent));
                if parent_existed && demanded.contains(format!("{shape}.{}", member.name).as_str()) {
                    note(place);
                }
            });
        }
    }
    breaks
}
