//! A bump's report, in Markdown for a pull request.

use std::collections::BTreeSet;

use super::difference::{Change, Difference};
use super::upgrade::{Upgrade, crd_name};
use crate::compat::Break;
use crate::compat::accepted::{self, Accepted};
use crate::model::Model;
use crate::resolve::visit::visit_inside;
use crate::resolve::{self, Kind, Service};

/// A longer list is folded away.
const SHOWN: usize = 12;

/// Nothing if the service is as it was.
pub fn of(upgrade: &Upgrade, accepted: &Accepted) -> String {
    let Upgrade { difference, amendments, amendments_before, .. } = upgrade;
    let (open, meant): (Vec<_>, Vec<_>) = upgrade.breaks.iter().partition(|it| accepted.reason(it).is_none());
    let line = |it: &Break| format!("`{}`: `{}` {}", it.crd, it.place, it.what);
    let mistakes = upgrade.service.as_ref().err().into_iter().flat_map(|it| &it.0);
    let withheld = amendments.withheld.iter().filter(|(id, _)| !amendments_before.withheld.contains_key(*id));
    let remedy = format!(
        "Each would break a stored object or a manifest. Give the field a `default`, rename the member, withhold it if it is optional, or accept the break in `{}`: see docs/bumping.md.",
        accepted::FILE
    );
    // Additions and removals show as fields, unless mistakes kept the CRDs from being made.
    let is_news = |(id, change): &&(String, Change)| match change {
        Change::Added { .. } | Change::Removed { .. } => {
            upgrade.service.is_err() && !amendments_before.removed.contains_key(id)
        }
        _ => true,
    };
    let sections = [
        section("Breaking changes", &remedy, open.into_iter().map(line)),
        section("Overrides that point at nothing", "Mend or remove each.", mistakes.map(|it| format!("`` {it} ``"))),
        section("Accepted breaks", "", meant.into_iter().map(|it| format!("{}: {}", line(it), accepted.reason(it).unwrap_or_default()))),
        section("Fields added", "", for_kinds(upgrade, added)),
        section(
            "Fields that AWS removed",
            "They stay in the CRDs as deprecated. Existing resources are left alone, and a call that would send one is refused.",
            for_kinds(upgrade, deprecated),
        ),
        section(
            "New members withheld",
            "No kind has them until the overrides make room, and their lines leave `amendments.yaml`.",
            withheld.map(|(id, why)| format!("`{id}`: {why}")),
        ),
        section("Members changed", "", difference.members.iter().filter(is_news).map(member_change)),
        enums(difference),
        section("Operations", "", operations(difference, &upgrade.used)),
        section(
            "In the model but not in the SDK",
            "They are left out until the SDK has them.",
            upgrade.missing_in_sdk.iter().map(|it| format!("`{it}`")),
        ),
    ]
    .concat();
    if sections.is_empty() { sections } else { format!("\n## {}\n{sections}", upgrade.name) }
}

/// All that differs between two models, whether or not a kind uses it. Nothing if they mean the same.
pub fn of_models(old: &Model, new: &Model) -> String {
    let all = old.operations.keys().cloned().collect();
    let difference = Difference::between(old, new, &all);
    let members = section("Members changed", "", difference.members.iter().map(member_change));
    members + &enums(&difference) + &section("Operations", "", operations(&difference, &all))
}

fn enums(difference: &Difference) -> String {
    let values = |(name, (added, removed)): (&String, &(Vec<String>, Vec<String>))| {
        let parts = [("gains", added), ("loses", removed)].into_iter().filter(|(_, it)| !it.is_empty());
        format!(
            "`{name}` {}",
            Vec::from_iter(parts.map(|(verb, it)| format!("{verb} {}", listed(it)))).join("; ")
        )
    };
    let about = "Enums are plain strings, so every object stays readable. A lost value is still sent, and AWS may refuse it.";
    section("Enum values", about, difference.enums.iter().map(values))
}

fn section(title: &str, about: &str, lines: impl IntoIterator<Item = String>) -> String {
    let list: String = lines.into_iter().map(|line| format!("- {line}\n")).collect();
    let about = if about.is_empty() { String::new() } else { format!("{about}\n\n") };
    if list.is_empty() { list } else { format!("\n### {title}\n\n{about}{list}") }
}

pub fn listed(names: &[String]) -> String {
    let all = names.join(", ");
    if names.len() <= SHOWN {
        all
    } else {
        format!("<details><summary>{}</summary>{all}</details>", names.len())
    }
}

fn for_kinds(upgrade: &Upgrade, lines: fn(&Upgrade, &Service, &Kind) -> Vec<String>) -> Vec<String> {
    let Ok(service) = &upgrade.service else { return Vec::new() };
    let of_kind = |kind: &Kind| {
        Vec::from_iter(lines(upgrade, service, kind).into_iter().map(|it| format!("{} {it}", kind.name)))
    };
    service.kinds.iter().flat_map(of_kind).collect()
}

fn added(upgrade: &Upgrade, service: &Service, kind: &Kind) -> Vec<String> {
    let name = crd_name(service, kind);
    let Some((before, after)) = upgrade.before.get(&name).zip(upgrade.after.get(&name)) else {
        return vec!["is a new kind".to_owned()];
    };
    let paths = after.outermost_beyond(before).filter_map(|place| Some(place.split_once('.')?.1));
    paths.map(|path| format!("`{path}`: {}", treatment(kind, path))).collect()
}

fn treatment(kind: &Kind, path: &str) -> String {
    let Some(path) = path.strip_prefix("spec.") else { return "shows what AWS lists".to_owned() };
    let name = path.split(['.', '[', '{']).next().unwrap_or_default();
    let Some(field) = kind.fields.iter().find(|it| it.name == name) else { return "optional".to_owned() };
    let unset = match &field.unset {
        _ if name != path => "sent only if it is set".to_owned(),
        resolve::Unset::Unmanaged => "optional, and left as AWS has it if unset".to_owned(),
        resolve::Unset::Required => "required".to_owned(),
        resolve::Unset::Empty => "optional, and empty if unset".to_owned(),
        resolve::Unset::Default { value, .. } => format!("optional, and {value} if unset"),
    };
    let calls = BTreeSet::from_iter(field.change.requests().into_iter().map(|it| it.operation.as_str()));
    if calls.is_empty() || matches!(&field.change, resolve::Change::Switch(switch) if switch.at != path) {
        format!("{unset}; an edit after creation is refused")
    } else {
        format!("{unset}; an edit calls {}", Vec::from_iter(calls).join(", "))
    }
}

/// Those that this bump removes.
fn deprecated(upgrade: &Upgrade, service: &Service, kind: &Kind) -> Vec<String> {
    let Upgrade { amendments, amendments_before, .. } = upgrade;
    let news = amendments.removed.keys().filter(|id| !amendments_before.removed.contains_key(*id));
    let news = BTreeSet::from_iter(news.map(|id| crate::amendments::member_of(id)));
    let is_news = |member: &resolve::Member| member.removed && news.contains(member.name.as_str());
    let spec = kind.fields.iter().map(|it| {
        let member = it.member.as_ref();
        (format!("spec.{}", it.name), &it.r#type, member.filter(|it| it.removed).map(|it| it.name.as_str()))
    });
    let status = kind.status.iter().map(|(name, it)| {
        (
            format!("status.{name}"),
            &it.r#type,
            it.source.as_ref().filter(|_| it.removed).map(|(_, it)| it.as_str()),
        )
    });
    let mut paths = Vec::new();
    for (path, r#type, removed) in spec.chain(status) {
        match removed {
            Some(member) => paths.extend(news.contains(member).then(|| format!("`{path}`"))),
            None => visit_inside(&service.structs, &path, r#type, &mut |path, _, member| {
                paths.extend(is_news(member).then(|| format!("`{path}`")));
            }),
        }
    }
    paths
}

fn member_change((id, change): &(String, Change)) -> String {
    let what = match change {
        Change::Added { required: false } => "is new".to_owned(),
        Change::Added { required: true } => "is new and required".to_owned(),
        Change::Removed { .. } => "is gone".to_owned(),
        Change::Retyped { from, to, .. } => format!("changes from {from} to {to}"),
        Change::Required => "is now required".to_owned(),
        Change::Other(what) => what.clone(),
    };
    format!("`{id}` {what}")
}

fn operations(difference: &Difference, used: &BTreeSet<String>) -> Vec<String> {
    let (used, others): (Vec<_>, Vec<_>) =
        difference.operations_changed.iter().partition(|(name, _)| used.contains(*name));
    let others = Vec::from_iter(others.into_iter().map(|(name, _)| name.clone()));
    let lists = [
        ("Added", &difference.operations_added),
        ("Removed", &difference.operations_removed),
        ("Changed, and used by no kind", &others),
    ];
    let lists = lists
        .into_iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(what, names)| format!("{what}: {}", listed(names)));
    used.into_iter().map(|(name, changes)| format!("`{name}`: {}", changes.join("; "))).chain(lists).collect()
}
