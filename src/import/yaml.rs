//! YAML in which every string stays that string for kubectl, whose YAML 1.1 reads `on`, `1_0` and `1:30` as
//! other types, and in which no string can drive a terminal.

use serde_json::Value;

use crate::terminal::printable;

const NOT_TEXT: [&str; 9] = ["false", "n", "no", "null", "off", "on", "true", "y", "yes"];

pub fn text(value: &Value) -> String {
    lines(value).into_iter().map(|line| line + "\n").collect()
}

fn lines(value: &Value) -> Vec<String> {
    let indented = |first: &'static str, value| {
        let lines = lines(value).into_iter().enumerate();
        lines.map(move |(index, line)| format!("{}{line}", if index == 0 { first } else { "  " }))
    };
    match (inline(value), value) {
        (Some(text), _) => vec![text],
        (None, Value::Array(items)) => items.iter().flat_map(|item| indented("- ", item)).collect(),
        (None, _) => {
            let members = value.as_object().into_iter().flatten();
            let members = members.flat_map(|(key, member)| match inline(member) {
                Some(text) => vec![format!("{}: {text}", string(key))],
                None => [format!("{}:", string(key))].into_iter().chain(indented("  ", member)).collect(),
            });
            members.collect()
        }
    }
}

/// A scalar, something empty or a reference.
fn inline(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(string(text)),
        Value::Array(items) if !items.is_empty() => None,
        Value::Object(members) if !members.is_empty() => {
            let name = value["from"]["name"].as_str()?;
            Some(format!("{{from: {{name: {}}}}}", string(name)))
        }
        other => Some(other.to_string()),
    }
}

fn string(text: &str) -> String {
    let is_address = text.starts_with(|it: char| it.is_ascii_digit()) && text.matches('.').count() == 3;
    let is_plain = (text.starts_with(|it: char| it.is_ascii_alphabetic()) || is_address)
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "-_./* ".contains(it))
        && !text.ends_with(' ')
        && !NOT_TEXT.contains(&text.to_ascii_lowercase().as_str());
    if is_plain {
        return text.to_owned();
    }
    if text.contains('"') && !text.chars().any(needs_escape) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        '\n' => "\\n".to_owned(),
        '\0'..='\u{ffff}' if needs_escape(character) => format!("\\u{:04x}", u32::from(character)),
        _ if needs_escape(character) => format!("\\U{:08x}", u32::from(character)),
        _ => character.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

fn needs_escape(character: char) -> bool {
    let text = character.to_string();
    character.is_control()
        || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(character)
        || printable(&text) != text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_reads_back_and_is_printable(word in r#"(?s).{0,8}|[-a1.:_ '"\\#*]{0,8}|No|~|1e3"#) {
            let value = json!({"a": [{"key": word, "b": [[word], {}, 1]}, word], "c": {"d": word, "e": []}});
            let written = text(&value);
            prop_assert!(written.lines().all(|line| printable(line) == line));
            prop_assert_eq!(serde_saphyr::from_str::<Value>(&written).unwrap(), value);
        }
    }
}
