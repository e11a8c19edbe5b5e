//! Members that a model marks as sensitive. A spec names a key of a Secret in their place. The value is
//! read just before the call that needs it, so it is in no plan, hash, status or message.

use std::collections::HashSet;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use json_patch::jsonptr::Token;
use k8s_openapi::api::core::v1;
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kind::Kind;
use crate::kubernetes;
use crate::problem::{Problem, Reason};

/// Each is a request to the API server.
const KEY_LIMIT: usize = 50;
const HIDDEN: &str = "(secret)";

/// A key in a spec, and a value in a call.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected the name and key of a Secret, or a value of the member's type")]
pub enum Secret<T> {
    Key(Key),
    Value(T),
}

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) => key.fmt(formatter),
            Self::Value(_) => formatter.write_str(HIDDEN),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    pub name: String,
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// What the Secret's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Text,
    Bytes,
    Json,
}

/// A spec with values in place of its keys. It is for one call, and cannot be printed.
pub struct Revealed {
    pub spec: Value,
    values: Vec<String>,
}

impl Revealed {
    /// The keys stay in place, as for a call that is only shown.
    pub fn nothing(spec: &Value) -> Self {
        Self { spec: spec.clone(), values: Vec::new() }
    }

    pub async fn read(kube: &Client, namespace: &str, kind: &Kind, spec: &Value) -> Result<Self, Problem> {
        let api = Api::<v1::Secret>::namespaced(kube.clone(), namespace);
        let mut revealed = Self::nothing(spec);
        for wanted in wanted(kind, spec, namespace)? {
            let name = &wanted.key.name;
            let secret = kubernetes::call(&format!("read the Secret {name}"), api.get_opt(name)).await?;
            revealed.fill(&wanted, secret.as_ref()).map_err(|problem| problem.at(&wanted.place))?;
        }
        Ok(revealed)
    }

    /// AWS may quote a value that it refuses.
    pub fn scrub(&self, message: &str) -> String {
        // What was cut short may end in the start of a value.
        if message.ends_with("...") && !self.values.is_empty() {
            return "the message is withheld, because it may quote a secret".to_owned();
        }
        let mut values: Vec<_> = self.values.iter().filter(|value| !value.is_empty()).collect();
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        values.into_iter().fold(message.to_owned(), |message, value| message.replace(value, HIDDEN))
    }

    fn fill(&mut self, wanted: &Wanted, secret: Option<&v1::Secret>) -> Result<(), Problem> {
        let Key { name, key, .. } = &wanted.key;
        let problem = |why: &str| Problem::new(Reason::ExportNotReady, format!("the Secret {name} {why}"));
        let data = secret.ok_or_else(|| problem("does not exist"))?.data.as_ref();
        let bytes =
            &data.and_then(|data| data.get(key)).ok_or_else(|| problem(&format!("has no key {key:?}")))?.0;
        let value = match wanted.form {
            Form::Bytes => Some(json!(BASE64_STANDARD.encode(bytes))),
            Form::Text => str::from_utf8(bytes).ok().map(|text| json!(text)),
            Form::Json => serde_json::from_slice(bytes).ok(),
        };
        let sort = if wanted.form == Form::Json { "JSON" } else { "UTF-8 text" };
        let value = value.ok_or_else(|| problem(&format!("has no {sort} under {key:?}")))?;
        self.values.push(String::from_utf8_lossy(bytes).trim().to_owned());
        collect_texts(&value, &mut self.values);
        if let Some(place) = self.spec.pointer_mut(&wanted.pointer) {
            *place = value;
        }
        Ok(())
    }
}

/// User data often holds secrets, and AWS may quote what it refuses, whole or cut short.
pub(crate) fn without_user_data(message: &str, input: &Value) -> String {
    // Longer than the names that a message and user data may both have, such as the cluster's.
    const TELLTALE: usize = 64;
    let mut sent = Vec::new();
    for at in ["userData", "launchTemplateData.userData"] {
        collect_texts(&crate::path::get(input, at), &mut sent);
    }
    let decoded = sent.iter().filter_map(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok());
    let quotes: HashSet<_> = message.as_bytes().windows(TELLTALE).collect();
    let is_quoted = |text: &str| {
        (text.len() >= 8 && message.contains(text))
            || text.as_bytes().windows(TELLTALE).any(|part| quotes.contains(part))
    };
    match decoded.chain(sent.iter().cloned()).any(|text| is_quoted(&text)) {
        true => "the message is withheld, because it quotes the user data".to_owned(),
        false => message.to_owned(),
    }
}

struct Wanted {
    /// As a JSON pointer, and as messages name it.
    pointer: String,
    place: String,
    key: Key,
    form: Form,
}

fn wanted(kind: &Kind, spec: &Value, namespace: &str) -> Result<Vec<Wanted>, Problem> {
    let mut wanted = Vec::new();
    for (path, form) in kind.fields.iter().flat_map(|field| field.secrets) {
        let place = format!("spec.{path}");
        let invalid = |why: &str| Problem::new(Reason::InvalidSpec, why).at(&place);
        for (pointer, value) in parts(spec, path) {
            let key = Key::deserialize(value).ok().filter(|key| kubernetes::is_name(&key.name));
            let key = key.ok_or_else(|| invalid("must have the name and key of a Secret"))?;
            // Otherwise whoever can write an object could have any Secret sent to an account of theirs.
            if key.namespace.as_deref().is_some_and(|named| !named.is_empty() && named != namespace) {
                return Err(invalid("the Secret must be in the object's own namespace"));
            }
            wanted.push(Wanted { pointer, place: place.clone(), key, form: *form });
        }
        if wanted.len() > KEY_LIMIT {
            return Err(invalid(&format!("a spec can name at most {KEY_LIMIT} keys of Secrets")));
        }
    }
    Ok(wanted)
}

/// The values at a path, each after its JSON pointer.
fn parts<'a>(root: &'a Value, path: &str) -> Vec<(String, &'a Value)> {
    let mut found = vec![(String::new(), root)];
    for step in path.split(['.', '[', '{']) {
        let is_every = matches!(step, "]" | "}");
        let mut next = Vec::new();
        for (pointer, value) in found {
            let children: Vec<_> = match value {
                Value::Array(items) => {
                    items.iter().enumerate().map(|(at, it)| (at.to_string(), it)).collect()
                }
                Value::Object(members) => members.iter().map(|(name, it)| (name.clone(), it)).collect(),
                _ => Vec::new(),
            };
            for (name, child) in
                children.into_iter().filter(|(name, it)| (is_every || name == step) && !it.is_null())
            {
                next.push((format!("{pointer}/{}", Token::new(name).encoded()), child));
            }
        }
        found = next;
    }
    found
}

fn collect_texts(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::String(text) => texts.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| collect_texts(item, texts)),
        Value::Object(members) => members.values().for_each(|member| collect_texts(member, texts)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;
    use crate::fixture::PLAIN;
    use crate::kind::{Change, Field};

    const SECRETS: &[(&str, Form)] =
        &[("login.password", Form::Text), ("login.keys[]", Form::Bytes), ("login.pins{}", Form::Json)];
    const VAULT: Kind = Kind { fields: &[Field::new("login", Change::Immutable).secrets(SECRETS)], ..PLAIN };

    fn reveal(login: Value) -> Result<Revealed, String> {
        let data = [("word", &b"hunter2"[..]), ("raw", &[0xff]), ("pin", br#"{"code": "0451"}"#)];
        let data = data.map(|(key, bytes)| (key.to_owned(), ByteString(bytes.to_vec())));
        let secret = v1::Secret { data: Some(data.into()), ..Default::default() };
        let mut revealed = Revealed { spec: json!({"login": login}), values: Vec::new() };
        for wanted in wanted(&VAULT, &revealed.spec, "team").map_err(|problem| problem.message)? {
            revealed.fill(&wanted, (wanted.key.name == "s").then_some(&secret)).map_err(|it| it.message)?;
        }
        Ok(revealed)
    }

    fn key(key: &str) -> Value {
        json!({"name": "s", "key": key})
    }

    #[test]
    fn values_take_the_place_of_keys_and_are_kept_out_of_messages() {
        let login = json!({"user": "u", "password": key("word"), "keys": [key("raw")], "pins": {"a/b.c": key("pin")}});
        let revealed = reveal(login).unwrap();
        let sent = json!({"user": "u", "password": "hunter2", "keys": ["/w=="], "pins": {"a/b.c": {"code": "0451"}}});
        assert_eq!(revealed.spec["login"], sent);
        assert_eq!(revealed.scrub("'hunter2' and 0451 are weak"), "'(secret)' and (secret) are weak");
        assert!(!revealed.scrub("too weak: hunt...").contains("hunt"));
        assert_eq!(format!("{:?}", Secret::Value("hunter2")), HIDDEN);
    }

    #[test]
    fn a_key_that_cannot_be_used_is_named() {
        for (password, why) in [
            (json!("hunter2"), "spec.login.password: must have the name and key of a Secret"),
            (json!({"name": "../s", "key": "word"}), "must have the name and key"),
            (json!({"name": "s", "key": "word", "namespace": "other"}), "own namespace"),
            (json!({"name": "t", "key": "word"}), "the Secret t does not exist"),
            (key("none"), "the Secret s has no key \"none\""),
            (key("raw"), "has no UTF-8 text"),
        ] {
            assert!(reveal(json!({"password": password})).err().unwrap().contains(why), "{why}");
        }
    }
}
