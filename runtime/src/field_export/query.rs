//! The part of jq that picks a value out of an object: members, indexes, `[]`, pipes and
//! `select(PATH == LITERAL)`. It has no loops or recursion, so no query can run for long.

use std::str::FromStr;

use serde_json::Value;

const LENGTH_LIMIT: usize = 1000;

#[derive(Debug, PartialEq)]
pub struct Query(Vec<Step>);

#[derive(Debug, PartialEq)]
enum Step {
    Member(String),
    /// A negative one counts from the end.
    Index(i64),
    Every,
    Select {
        path: Query,
        equal: bool,
        literal: Value,
    },
}

impl Query {
    /// The first result.
    pub fn first<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        let mut found = vec![root];
        for step in &self.0 {
            found = found.into_iter().flat_map(|value| step.apply(value)).collect();
        }
        found.into_iter().next()
    }
}

impl Step {
    fn apply<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        match (self, value) {
            (Self::Member(name), _) => vec![&value[name]],
            (Self::Index(index), Value::Array(items)) => {
                let from_start =
                    if *index < 0 { index.saturating_add_unsigned(items.len() as u64) } else { *index };
                vec![
                    usize::try_from(from_start)
                        .ok()
                        .and_then(|index| items.get(index))
                        .unwrap_or(&Value::Null),
                ]
            }
            (Self::Every, Value::Array(items)) => items.iter().collect(),
            (Self::Every, Value::Object(members)) => members.values().collect(),
            (Self::Select { path, equal, literal }, _) if (path.first(value) == Some(literal)) == *equal => {
                vec![value]
            }
            _ => Vec::new(),
        }
    }
}

impl FromStr for Query {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > LENGTH_LIMIT {
            return Err(format!("is longer than {LENGTH_LIMIT} bytes"));
        }
        let mut parser = Parser { rest: text };
        parser.pipeline().filter(|_| parser.rest.trim().is_empty()).ok_or_else(|| {
            let place = text[..text.len() - parser.rest.len()].chars().count() + 1;
            format!(
                "cannot be read at character {place}: it may use .name, [0], [], | and select(.name == value)"
            )
        })
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn pipeline(&mut self) -> Option<Query> {
        let mut steps = Vec::new();
        loop {
            if self.take("select(") {
                let path = self.path()?;
                let equal = self.take("==");
                let literal = (equal || self.take("!=")).then(|| self.literal())??;
                self.take(")").then(|| steps.push(Step::Select { path, equal, literal }))?;
                self.suffixes(&mut steps)?;
            } else {
                steps.extend(self.path()?.0);
            }
            if !self.take("|") {
                return Some(Query(steps));
            }
        }
    }

    fn path(&mut self) -> Option<Query> {
        let mut steps = Vec::new();
        self.take(".").then(|| steps.extend(self.member()))?;
        self.suffixes(&mut steps)?;
        Some(Query(steps))
    }

    fn suffixes(&mut self, steps: &mut Vec<Step>) -> Option<()> {
        loop {
            if self.take(".[") || self.take("[") {
                let step = if self.rest.trim_start().starts_with(']') {
                    Some(Step::Every)
                } else {
                    self.subscript()
                };
                steps.push(step?);
                self.take("]").then_some(())?;
            } else if self.take(".") {
                steps.push(self.member()?);
            } else if !self.take("?") {
                return Some(());
            }
        }
    }

    fn member(&mut self) -> Option<Step> {
        if self.rest.starts_with('"') {
            return self.subscript();
        }
        let name = self.word(|character| character.is_ascii_alphanumeric() || character == '_');
        (!name.is_empty()).then_some(Step::Member(name))
    }

    fn subscript(&mut self) -> Option<Step> {
        match self.literal()? {
            Value::String(name) => Some(Step::Member(name)),
            number => number.as_i64().map(Step::Index),
        }
    }

    fn literal(&mut self) -> Option<Value> {
        self.rest = self.rest.trim_start();
        if !self.rest.starts_with('"') {
            return self
                .word(|character| character.is_ascii_alphanumeric() || "-.".contains(character))
                .parse()
                .ok();
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter();
        let string = strings.next()?.ok()?;
        self.rest = &self.rest[strings.byte_offset()..];
        Some(string)
    }

    fn word(&mut self, belongs: fn(char) -> bool) -> String {
        let (word, rest) =
            self.rest.split_at(self.rest.find(|character| !belongs(character)).unwrap_or(self.rest.len()));
        self.rest = rest;
        word.to_owned()
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn object() -> Value {
        json!({"a": {"x/y": "slash", "list": [{"key": "k", "n": 1}, {"key": "Name", "n": 2}]}})
    }

    #[test]
    fn paths_pick_what_jq_would_give_first() {
        for (query, found) in [
            (".a.list[0].n", json!(1)),
            (".a.list[-1].key", json!("Name")),
            (".a.list[].n", json!(1)),
            (r#".a."x/y""#, json!("slash")),
            (r#".["a"].["x/y"]?"#, json!("slash")),
            (r#" .a | .list[] | select(.key == "Name") | .n "#, json!(2)),
            (".a.list[] | select(.n != 1).key", json!("Name")),
            (".a.list[-3].n", Value::Null),
        ] {
            assert_eq!(query.parse::<Query>().unwrap().first(&object()), Some(&found), "{query}");
        }
    }

    #[test]
    fn the_rest_of_jq_is_refused_with_its_place() {
        for (query, place) in [("status.id", 1), ("..", 3), (".a | repeat(1)", 5), (".a[", 4), (".a + 1", 3)]
        {
            assert!(
                query.parse::<Query>().unwrap_err().contains(&format!("at character {place}:")),
                "{query}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_a_query_or_an_error_that_names_a_place(
            text in r#"(\.|\[|\]|a|list|-?[0-9]{1,20}|"|é|\||select\(|==|\)| ){0,12}"#,
        ) {
            match text.parse::<Query>() {
                Ok(query) => drop(query.first(&object())),
                Err(why) => prop_assert!(why.starts_with("cannot be read at character")),
            }
        }
    }

    #[test]
    fn fuzzed_queries_run_or_get_a_short_error() {
        let samples = [r#".a.list[] | select(.key == "Name") | .n"#, r#".["a"]."x/y"?"#, ".a.list[-1][]"];
        keelson_fuzz::fuzz(&samples, 3000, |text| match text.parse::<Query>() {
            Ok(query) => assert!(
                query.first(&object()).is_none_or(|it| it.to_string().len() <= object().to_string().len())
            ),
            Err(why) => assert!(why.len() < 200),
        });
    }
}
