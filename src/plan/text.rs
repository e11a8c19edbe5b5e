//! The plan for people.

use keelson_runtime::plan::{Edit, is_stand_in};
use keelson_runtime::reconcile::Action;
use keelson_runtime::util::{name_some, shorten};
use serde_json::Value;

use super::manifests::Sort;
use super::proposal::Fate;
use super::report::{Effect, Entry, Report, Step};
use crate::terminal::{Page, Tone};

/// Beyond these, `-o json` has the whole.
const LONGEST_VALUE: usize = 400;
const LONGEST_INPUT: usize = 160;
/// Every new resource gets them, so only `-o json` lists them.
const OWN_TAGS: [&str; 2] = ["keelson.dev/", "services.k8s.aws/"];
const UNDOING: [&str; 9] =
    ["Cancel", "Delete", "Detach", "Disassociate", "Release", "Remove", "Revoke", "Terminate", "Untag"];

pub fn write(report: &Report, page: &mut Page) {
    for entry in &report.objects {
        write_entry(entry, page);
        page.line(Tone::Plain, "");
    }
    if !report.calls.is_empty() {
        page.line(Tone::Strong, "AWS calls, in order:");
        let width = report.calls.len().to_string().len();
        report
            .calls
            .iter()
            .zip(1..)
            .for_each(|(step, number)| write_step(step, &format!("  {number:width$}. "), page));
        page.line(Tone::Plain, "");
    }
    if !report.nodes.is_empty() {
        report.nodes.write(page);
        page.line(Tone::Plain, "");
    }
    page.line(Tone::Strong, &summary(report));
}

fn write_entry(entry: &Entry, page: &mut Page) {
    let (tone, mark, deed) = headline(entry);
    let id = entry.id.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
    page.put(tone, &format!("{mark} "))
        .put(Tone::Strong, &entry.key.to_string())
        .line(tone, &format!("{id} {deed}"));
    // What AWS would get says it better than the spec does.
    let has_own = !(entry.edits.is_empty() && entry.unmade.is_empty()) || entry.action == Action::Adopt;
    let of_object = entry.object_edits.iter().filter(|edit| !(has_own && edit.path.starts_with("spec")));
    of_object.for_each(|edit| write_edit(edit, "", page));
    let is_new = matches!(entry.action, Action::Create | Action::Replace);
    for edit in &entry.edits {
        let is_routine =
            edit.after["key"].as_str().is_some_and(|key| OWN_TAGS.iter().any(|it| key.starts_with(it)));
        match (is_new, &edit.after) {
            (true, _) if is_routine => {}
            (true, Value::Null) => write_edit(edit, "  (which AWS adds to a new one)", page),
            (true, _) => write_edit(&Edit { before: Value::Null, ..edit.clone() }, "", page),
            (false, _) => write_edit(edit, "", page),
        }
    }
    entry.unmade.iter().for_each(|edit| write_edit(edit, "  (not made)", page));
    for obstacle in &entry.obstacles {
        let (tone, word) = match obstacle.effect {
            Effect::Waits => (Tone::Warning, "waits"),
            Effect::Refused => (Tone::Bad, "refused"),
            Effect::Unknown => (Tone::Bad, "error"),
        };
        page.put(tone, &format!("    ! {word}: ")).line(Tone::Plain, &obstacle.message);
    }
    entry.retains.iter().for_each(|why| page.line(Tone::Plain, &format!("    {why}")));
    if !entry.node_claims.is_empty() {
        let verb = if entry.key.kind == Sort::Pool.name() {
            "drains and ends the nodes of"
        } else {
            "waits for the end of"
        };
        page.line(Tone::Bad, &format!("    it {verb} {}", name_some(&entry.node_claims, 20)));
    }
}

fn headline(entry: &Entry) -> (Tone, &'static str, &'static str) {
    match (entry.action, entry.object) {
        (Action::Create, _) => (Tone::Good, "+", "will be created"),
        (Action::Replace, _) => (Tone::Bad, "-/+", "is gone or has failed, and will be created again"),
        (Action::Adopt, _) => (Tone::Good, "<", "will be adopted"),
        (Action::Update, _) => (Tone::Warning, "~", "will be updated in place"),
        (Action::Delete, _) => (Tone::Bad, "-", "will be DELETED"),
        (Action::Release, _) => (Tone::Warning, "-", "will go, and nothing in AWS with it"),
        (Action::None, _) if entry.has(Effect::Unknown) => (Tone::Bad, "?", "cannot be planned"),
        (Action::None, _) if entry.has(Effect::Refused) => (Tone::Bad, "!", "is refused"),
        (Action::None, _) if entry.has(Effect::Waits) => (Tone::Warning, "!", "has to wait"),
        (Action::None, Some(Fate::Created)) => (Tone::Good, "+", "will be added to the cluster"),
        (Action::None, Some(Fate::Deleted)) => (Tone::Bad, "-", "will be removed from the cluster"),
        (Action::None, _) => (Tone::Warning, "~", "will be edited in the cluster"),
    }
}

fn write_edit(Edit { path, before, after }: &Edit, remark: &str, page: &mut Page) {
    let [old, new] = where_they_part([before, after].map(flow));
    let (tone, line) = match (before, after) {
        (Value::Null, _) => (Tone::Good, format!("+ {path}: {new}")),
        (_, Value::Null) => (Tone::Bad, format!("- {path}: {old}")),
        (Value::String(before), Value::String(after)) if before.contains('\n') || after.contains('\n') => {
            page.line(Tone::Warning, &format!("    ~ {path}:{remark}"));
            return write_changed_lines(before, after, page);
        }
        _ => (Tone::Warning, format!("~ {path}: {old} -> {new}")),
    };
    page.put(tone, &format!("    {line}")).line(Tone::Faint, remark);
}

/// Long values are shown from just before their first difference.
fn where_they_part(texts: [String; 2]) -> [String; 2] {
    const LEAD: usize = 40;
    let shared = texts[0].chars().zip(texts[1].chars()).take_while(|(old, new)| old == new).count();
    let skipped =
        if texts.iter().any(|text| text.len() > LONGEST_VALUE) { shared.saturating_sub(LEAD) } else { 0 };
    let mark = if skipped > 0 { "..." } else { "" };
    texts.map(|text| {
        shorten(&String::from_iter(mark.chars().chain(text.chars().skip(skipped))), LONGEST_VALUE)
    })
}

/// Those between the lines that both texts start and end with.
fn write_changed_lines(before: &str, after: &str, page: &mut Page) {
    let [mut old, mut new] = [before, after].map(|text| text.split('\n').collect::<Vec<_>>());
    let start = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    (old, new) = (old.split_off(start), new.split_off(start));
    let end = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    for (tone, mark, lines) in [(Tone::Bad, '-', old), (Tone::Good, '+', new)] {
        lines[..lines.len() - end].iter().for_each(|line| page.line(tone, &format!("        {mark} {line}")));
    }
}

fn write_step(step: &Step, number: &str, page: &mut Page) {
    let tone =
        if UNDOING.iter().any(|verb| step.operation.starts_with(verb)) { Tone::Bad } else { Tone::Plain };
    let mut input = step.input.clone();
    keelson_runtime::path::remove(&mut input, "tagSpecifications");
    page.put(Tone::Plain, number).put(tone, &format!("{}:{}", step.service, step.operation));
    page.put(Tone::Plain, &format!("  {}  ", step.object))
        .line(Tone::Faint, &shorten(&flow(&input), LONGEST_INPUT));
}

fn summary(report: &Report) -> String {
    if report.is_empty() {
        return format!("No changes. Objects compared: {}.", report.unchanged);
    }
    let count = |holds: &dyn Fn(&Entry) -> bool| report.objects.iter().filter(|entry| holds(entry)).count();
    let of = |action| count(&|entry| entry.action == action);
    let updated =
        report.objects.iter().filter(|entry| matches!(entry.action, Action::Update | Action::Adopt));
    let removals = updated.flat_map(|entry| &entry.edits).filter(|edit| edit.after.is_null());
    let pools = report.objects.iter().filter(|entry| entry.key.kind == Sort::Pool.name());
    let parts = [
        (of(Action::Create), "to create"),
        (of(Action::Replace), "to create again"),
        (of(Action::Adopt), "to adopt"),
        (of(Action::Update), "to update"),
        (removals.count(), "to remove from a resource"),
        (of(Action::Delete), "to delete"),
        (pools.map(|pool| pool.node_claims.len()).sum(), "of the nodes to end"),
        (
            count(&|it| it.obstacles.is_empty() && matches!(it.action, Action::None | Action::Release)),
            "to change in the cluster",
        ),
        (count(&|entry| entry.has(Effect::Waits)), "waiting"),
        (count(&|entry| entry.has(Effect::Refused)), "refused"),
        (count(&|entry| entry.has(Effect::Unknown)), "not known"),
        (report.unchanged, "unchanged"),
    ];
    let mut parts: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    parts.extend((!report.nodes.is_empty()).then(|| "and the nodes above".to_owned()));
    format!("Plan: {}.", parts.join(", ").trim_start_matches("and "))
}

/// On one line, as YAML's flow style has it.
fn flow(value: &Value) -> String {
    let is_plain = |text: &str| {
        let is_word = text.chars().all(|it| it.is_alphanumeric() || "-_./:*".contains(it));
        is_stand_in(text) || (is_word && !text.is_empty() && serde_json::from_str::<Value>(text).is_err())
    };
    match value {
        Value::String(text) if is_plain(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => {
            let members = members.iter().map(|(name, value)| format!("{name}: {}", flow(value)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(before: Value, after: Value) -> String {
        let mut page = Page::new(false);
        write_edit(&Edit { path: "spec.a".into(), before, after }, "", &mut page);
        page.text().to_owned()
    }

    #[test]
    fn text_that_could_pass_for_something_else_is_quoted() {
        let tag = json!({"key": "true", "value": "a, b: \u{1b}[2J"});
        assert_eq!(shown(Value::Null, tag), r#"    + spec.a: {key: "true", value: "a, b: \u001b[2J"}"#);
    }

    #[test]
    fn a_change_at_the_end_of_a_long_value_is_shown() {
        let [before, after] = ["Get", "Put"].map(|end| json!("é".repeat(500) + end));
        let lead = "é".repeat(40);
        assert_eq!(shown(before, after), format!("    ~ spec.a: ...{lead}Get -> ...{lead}Put"));
    }

    #[test]
    fn of_a_script_only_the_changed_lines_are_shown() {
        let lines = shown(json!("a\nb\nc\n"), json!("a\nB\nb2\nc\n"));
        assert_eq!(lines, "    ~ spec.a:\n        - b\n        + B\n        + b2");
    }
}
