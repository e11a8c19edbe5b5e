//! The safe default for a new member. It becomes an optional field, unless that would stop generation or
//! change how an existing field is treated. Then it is withheld until the overrides make room for it.

use std::collections::{BTreeMap, BTreeSet};

use super::Published;
use crate::amendments::member_of;
use crate::mistakes::Written;
use crate::names;
use crate::resolve::visit::visit_inside;
use crate::resolve::{Change, Field, Kind, Service};

struct Trouble<'a> {
    why: String,
    suspects: Vec<&'a str>,
}

struct Trial<'a> {
    written: &'a Written,
    published: &'a Published,
    /// The new, optional members, as `Shape.Member`.
    added: &'a BTreeSet<&'a str>,
    /// The service without any of them.
    before: Option<Service>,
}

/// The members of `added` to withhold, each with the reason.
pub fn choose(written: &Written, published: &Published, added: &BTreeSet<&str>) -> BTreeMap<String, String> {
    if added.is_empty() {
        return BTreeMap::new();
    }
    let mut trial = Trial { written, published, added, before: None };
    trial.before = trial.without(added.iter().copied()).resolve(&published.model, &published.sdk).ok();
    let mut withheld = BTreeMap::new();
    let mut left = loop {
        let (troubles, count) = (trial.troubles(&withheld), withheld.len());
        for Trouble { why, suspects } in &troubles {
            for id in suspects {
                withheld.entry(*id).or_insert_with(|| why.clone());
            }
        }
        if withheld.len() == count {
            break troubles.len();
        }
    };
    // Suspects go by name, so some are innocent. Giving one back can clear another.
    loop {
        let count = withheld.len();
        for id in Vec::from_iter(withheld.keys().copied()) {
            let mut others = withheld.clone();
            others.remove(id);
            let troubles = trial.troubles(&others).len();
            if troubles <= left {
                (withheld, left) = (others, troubles);
            }
        }
        if withheld.len() == count {
            return withheld.into_iter().map(|(id, why)| (id.to_owned(), why)).collect();
        }
    }
}

impl<'a> Trial<'a> {
    fn without<'b>(&self, members: impl Iterator<Item = &'b str>) -> Written {
        let mut written = self.written.clone();
        written.amendments.withheld.extend(members.map(|id| (id.to_owned(), String::new())));
        written
    }

    fn troubles(&self, withheld: &BTreeMap<&str, String>) -> Vec<Trouble<'a>> {
        match self.without(withheld.keys().copied()).resolve(&self.published.model, &self.published.sdk) {
            Ok(service) => {
                let fields =
                    service.kinds.iter().flat_map(|kind| kind.fields.iter().map(move |it| (kind, it)));
                fields.filter_map(|(kind, field)| self.harm(&service, kind, field)).collect()
            }
            Err(mistakes) => {
                let mut troubles = Vec::from_iter(mistakes.0.iter().map(|it| self.named_in(&it.message)));
                // It resolves without the new members, so one of them is at fault even if none is named.
                let is_spent = |it: &&mut Trouble<'a>| it.suspects.iter().all(|id| withheld.contains_key(id));
                for trouble in troubles.iter_mut().filter(is_spent).filter(|_| self.before.is_some()) {
                    trouble.suspects = self.added.iter().copied().collect();
                }
                troubles
            }
        }
    }

    fn named_in(&self, message: &str) -> Trouble<'a> {
        let why = message.split("; did you mean").next().unwrap_or_default();
        let is_named = |name: &str| names::mentions(why, name) || names::mentions(why, &names::json(name));
        let suspects = self.added.iter().copied().filter(|id| is_named(member_of(id))).collect();
        Trouble { why: why.to_owned(), suspects }
    }

    fn harm(&self, service: &Service, kind: &Kind, field: &Field) -> Option<Trouble<'a>> {
        let earlier = self.before.iter().flat_map(|it| &it.kinds).filter(|it| it.name == kind.name);
        let earlier = earlier.flat_map(|it| &it.fields).find(|it| it.name == field.name);
        if let Some((member, earlier)) = field.member.as_ref().zip(earlier)
            && earlier.member.is_none()
            && earlier.r#type != field.r#type
        {
            let why = format!("spec.{} of {} has this name already, and another type", field.name, kind.name);
            return Some(Trouble { why, ..self.named_in(&member.name) });
        }
        let (why, handled) = match &field.change {
            Change::Set(set) => (
                "has items, and `key` or `changeable` must say what an edit of this member does",
                [set.key.join(" "), set.changeable.join(" ")].join(" "),
            ),
            _ if field.read.is_none() && earlier.is_some_and(|it| it.read.is_some()) => {
                ("could no longer be compared with AWS, which does not list this member", String::new())
            }
            _ => return None,
        };
        let mut suspects = Vec::new();
        visit_inside(&service.structs, "", &field.r#type, &mut |_, shape, member| {
            // An item that is made from an operation's input has a name of its own.
            let operation = shape.strip_suffix("Item").and_then(|it| self.published.model.operations.get(it));
            let shape = operation.and_then(|it| it.input.as_deref()).unwrap_or(shape);
            let id = format!("{shape}.{}", member.name);
            let id = self.added.iter().copied().find(|it| *it == id);
            suspects.extend(id.filter(|_| !names::mentions(&handled, &member.json)));
        });
        (!suspects.is_empty())
            .then(|| Trouble { why: format!("spec.{} of {} {why}", field.name, kind.name), suspects })
    }
}
