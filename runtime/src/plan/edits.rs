//! A difference between a spec and AWS, value by value, for people to read.

use serde::Serialize;
use serde_json::Value;

use super::set::Items;
use super::{Desired, Difference, compare};
use crate::kind::{Change, Field, Kind};
use crate::manager::Resource;

/// One value, or one item of a list. Null stands for none.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Edit {
    pub path: String,
    pub before: Value,
    pub after: Value,
}

impl Edit {
    /// The members that differ. Of a list, the items that only one side has, unless it is only reordered.
    pub fn between(path: &str, before: &Value, after: &Value) -> Vec<Self> {
        let whole = |before: &Value, after: &Value| Self {
            path: path.to_owned(),
            before: before.clone(),
            after: after.clone(),
        };
        let items = |list: &'_ Value| list.as_array().cloned().unwrap_or_default();
        match (before, after) {
            _ if before == after => Vec::new(),
            (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
                let members = [before, after].into_iter().filter_map(Value::as_object);
                let names: std::collections::BTreeSet<_> = members.flat_map(|it| it.keys()).collect();
                let member =
                    |name: &String| Self::between(&format!("{path}.{name}"), &before[name], &after[name]);
                names.into_iter().flat_map(member).collect()
            }
            (Value::Array(_) | Value::Null, Value::Array(_) | Value::Null) => {
                let (old, new) = (items(before), items(after));
                let gone = old.iter().filter(|it| !new.contains(it)).map(|it| whole(it, &Value::Null));
                let come = new.iter().filter(|it| !old.contains(it)).map(|it| whole(&Value::Null, it));
                let edits: Vec<_> = gone.chain(come).collect();
                if edits.is_empty() && old != new { vec![whole(before, after)] } else { edits }
            }
            _ => vec![whole(before, after)],
        }
    }
}

/// For a field that [`super::plan`] has found unsettled.
pub fn edits(kind: &Kind, field: &Field, desired: &Desired, observed: &Resource) -> Vec<Edit> {
    let (path, wanted) = (format!("spec.{}", field.name), &desired.spec[field.name]);
    let difference = Difference { kind, field, desired, observed };
    match &field.change {
        Change::Set(set) => {
            let items = Items { field, set, observed, scope: difference.scope() };
            match items.before_and_after(wanted) {
                Ok(pairs) => pairs
                    .into_iter()
                    .map(|[before, after]| Edit { path: path.clone(), before, after })
                    .collect(),
                Err(_) => Edit::between(&path, &items.present().into(), wanted),
            }
        }
        Change::Switch(switch) => {
            let is_on = crate::path::get(&desired.spec, switch.at).as_bool();
            let flip = |on: bool| Edit {
                path: format!("spec.{}", switch.at),
                before: (!on).into(),
                after: on.into(),
            };
            is_on.filter(|_| !difference.flip(switch).is_empty()).map(flip).into_iter().collect()
        }
        Change::Replace(_) => Edit::between(&path, &difference.actual_as_spec(), wanted),
        Change::Fixed(_) | Change::Unsupported => Vec::new(),
        // Members that the spec leaves out are not compared.
        Change::Immutable | Change::Modify(_) => {
            let mut edits = Edit::between(&path, &difference.actual(field), wanted);
            edits.retain(|edit| wanted.is_array() || !compare::holds(&edit.after, &edit.before));
            edits
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(before: Value, after: Value) -> Vec<String> {
        let edits = Edit::between("spec", &before, &after).into_iter();
        edits.map(|edit| format!("{} {} {}", edit.path, edit.before, edit.after)).collect()
    }

    #[test]
    fn only_what_differs_is_listed_and_a_new_order_is_a_difference() {
        let before = json!({"same": 1, "deep": {"size": 1}, "list": [1, 2], "gone": "x"});
        let after = json!({"same": 1, "deep": {"size": 2}, "list": [2, 3], "empty": []});
        let edits = ["spec.deep.size 1 2", r#"spec.gone "x" null"#, "spec.list 1 null", "spec.list null 3"];
        assert_eq!(shown(before, after), edits);
        assert_eq!(shown(json!([1, 2]), json!([2, 1])), ["spec [1,2] [2,1]"]);
    }
}
