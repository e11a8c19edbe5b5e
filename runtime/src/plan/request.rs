//! Filling in a [`Request`].

use serde_json::{Value, json};

use crate::kind::{Request, Source};
use crate::manager::Resource;
use crate::path;
use crate::util::digest;

/// One write, complete: whoever sends it decides nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub operation: &'static str,
    pub input: Value,
    /// Where the input has a client token.
    pub(super) token_at: Option<&'static str>,
    /// The same change, an item at a time. One bad item makes AWS refuse a whole list.
    pub singly: Vec<Call>,
    /// It removes something that blocks traffic, so it waits even for an addition that was refused.
    pub opens_access: bool,
    /// A read that must succeed first.
    pub probe: Option<Box<Call>>,
    /// The spec fields that ask for it.
    pub fields: Vec<&'static str>,
}

impl Call {
    /// The same for every attempt at the same change.
    pub fn fingerprint(&self) -> String {
        digest(&json!([self.operation, self.input_without_token()]))
    }

    pub fn input_without_token(&self) -> Value {
        let mut input = self.input.clone();
        self.token_at.and_then(|at| path::remove(&mut input, at));
        input
    }

    pub fn has_token(&self) -> bool {
        self.token_at.is_some()
    }

    /// Its fields, as messages name them.
    pub fn place(&self) -> String {
        self.fields.iter().map(|field| format!("spec.{field}")).collect::<Vec<_>>().join(", ")
    }

    /// Their fields and operations, as messages name them.
    pub fn steps(calls: &[Self]) -> String {
        let mut steps: Vec<_> =
            calls.iter().map(|call| format!("{} ({})", call.place(), call.operation)).collect();
        steps.dedup();
        steps.join(", ")
    }

    pub(super) fn for_field(self, field: &'static str) -> Self {
        let singly = self.singly.into_iter().map(|single| single.for_field(field)).collect();
        Self { fields: vec![field], singly, ..self }
    }
}

/// The values that a request's sources stand for.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub id: &'a str,
    pub spec: &'a Value,
    pub token: &'a str,
    pub observed: &'a Value,
    pub items: &'a [Value],
    pub removed: &'a [Value],
    pub found: &'a Value,
    pub annotations: &'a Value,
}

impl<'a> Inputs<'a> {
    pub fn new(id: &'a str, spec: &'a Value) -> Self {
        let none = &Value::Null;
        Self { id, spec, token: "", observed: none, items: &[], removed: &[], found: none, annotations: none }
    }

    pub fn about(resource: &'a Resource, spec: &'a Value) -> Self {
        Self { observed: &resource.data, ..Self::new(&resource.id, spec) }
    }

    pub fn call(&self, request: &Request) -> Call {
        let mut input = json!({});
        for (place, source) in request.input {
            let value = self.value(source);
            // An empty list is sent as an empty parameter, which some calls refuse.
            if !value.is_null() && value != json!([]) {
                path::set(&mut input, place, value);
            }
        }
        let token_at = request.input.iter().find(|(_, source)| *source == Source::Token).map(|(at, _)| *at);
        Call {
            operation: request.operation,
            input,
            token_at,
            singly: Vec::new(),
            opens_access: false,
            probe: None,
            fields: Vec::new(),
        }
    }

    fn value(&self, source: &Source) -> Value {
        match source {
            Source::Id => json!(self.id),
            Source::Token => json!(self.token),
            Source::Text(text) => json!(text),
            Source::Flag(flag) => json!(flag),
            Source::Spec(at) => path::get(self.spec, at),
            Source::SpecAsText(at) => json!(path::all(self.spec, at).first().map(ToString::to_string)),
            Source::Annotation(name) => {
                let is_on =
                    self.annotations[*name].as_str().is_some_and(|it| it.eq_ignore_ascii_case("true"));
                json!(is_on.then_some(true))
            }
            Source::Observed(at) => path::get(self.observed, at),
            Source::Item(at) => self.items.first().map(|item| path::get(item, at)).unwrap_or_default(),
            Source::Items => json!(self.items),
            Source::Removed => json!(self.removed),
            Source::Found(at) => path::get(self.found, at),
        }
    }
}
