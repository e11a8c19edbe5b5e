//! The annotations that stop writes to AWS.

use super::object::{Annotations, Object};
use crate::accounts::Namespace;
use crate::plan::Call;
use crate::problem::{Problem, Reason};

pub const PAUSED: &str = "keelson.dev/paused";
pub const PROTECTED: &str = "keelson.dev/protect-from-deletion";

/// Writes are paused. It holds where that is said.
#[derive(Clone, Debug, PartialEq)]
pub struct Pause(String);

/// Any value but `false` brakes, so that a typo loses nothing and the value can give a reason.
pub fn is_on(annotations: Option<&Annotations>, name: &str) -> bool {
    annotations.and_then(|all| all.get(name)).is_some_and(|value| !value.eq_ignore_ascii_case("false"))
}

pub fn is_paused(object: Object<'_>) -> bool {
    is_on(object.raw.metadata.annotations.as_ref(), PAUSED)
}

impl Pause {
    /// `system` is the controller's own namespace, which speaks for the cluster.
    pub fn of(object_is_paused: bool, namespace: &Namespace, system: &Namespace) -> Option<Self> {
        let place = if is_on(Some(&system.annotations), PAUSED) {
            format!("the controller's namespace {}", system.name)
        } else if is_on(Some(&namespace.annotations), PAUSED) {
            format!("the namespace {}", namespace.name)
        } else if object_is_paused {
            "this object".to_owned()
        } else {
            return None;
        };
        Some(Self(place))
    }

    pub fn message(&self) -> String {
        format!("writes are paused by {PAUSED} on {}", self.0)
    }

    /// `what` completes the words "so keelson does not ...".
    pub fn holds_back(&self, what: &str) -> Problem {
        Problem::new(Reason::Paused, format!("{}, so keelson does not {what}", self.message()))
    }

    pub fn drift(&self, id: &str, calls: &[Call]) -> Problem {
        self.holds_back(&format!("change {id} to match {}", Call::steps(calls)))
    }
}

pub fn refuse_protected(object: Object<'_>) -> Result<(), Problem> {
    if !is_on(object.raw.metadata.annotations.as_ref(), PROTECTED) {
        return Ok(());
    }
    let why = format!(
        "the object and {} stay until this annotation is removed",
        object.id().unwrap_or("any resource")
    );
    Err(Problem::new(Reason::Protected, why).at(PROTECTED))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{WIDGET, object};

    #[test]
    fn any_value_but_false_pauses_and_an_object_cannot_lift_a_wider_pause() {
        let pause = |own: &str, outer: &str| {
            let raw = object(json!({"metadata": {"annotations": {PAUSED: own}}}));
            let annotations = [(PAUSED.to_owned(), outer.to_owned())].into();
            let namespace = Namespace { name: "team".into(), annotations, ..Namespace::default() };
            Pause::of(is_paused(Object { kind: &WIDGET, raw: &raw }), &namespace, &Namespace::default())
                .map(|it| it.0)
        };
        assert_eq!(pause("False", "false"), None);
        assert_eq!(pause("ture", "false").unwrap(), "this object");
        assert_eq!(pause("false", "").unwrap(), "the namespace team");
    }
}
