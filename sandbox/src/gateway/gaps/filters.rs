//! EC2's filters. moto lacks some, keeps only the last of two with one name, and has other wildcards.

use crate::gateway::parameters::Parameters;
use crate::gateway::wire::{AwsError, AwsResult};
use crate::gateway::xml::Element;

const MAX_VALUES: usize = 200;

#[derive(Clone, Debug)]
pub(super) struct Filter {
    pub name: String,
    pub values: Vec<String>,
}

impl Filter {
    pub fn all(parameters: &Parameters) -> AwsResult<Vec<Self>> {
        let read =
            |filter: &Parameters| Self { name: filter.text("Name").into(), values: filter.strings("Value") };
        let filters: Vec<_> = parameters.list("Filter").iter().map(read).collect();
        let values = || filters.iter().flat_map(|filter| &filter.values);
        if filters.len() > 50 || values().count() > MAX_VALUES || values().any(|it| it.chars().count() > 255)
        {
            let why = format!("A call takes 50 filters and {MAX_VALUES} values of 255 characters at most");
            return Err(AwsError::new("FilterLimitExceeded", why));
        }
        Ok(filters)
    }

    pub fn new(name: &str, value: &str) -> Self {
        Self { name: name.to_owned(), values: vec![value.to_owned()] }
    }

    pub fn to_parameters(&self) -> Parameters {
        let mut parameters = Parameters::from([("Name", self.name.as_str())]);
        parameters.set_strings("Value", &self.values);
        parameters
    }

    pub fn accepts(&self, text: &str) -> bool {
        self.values.iter().any(|pattern| matches(pattern, text))
    }

    pub fn is_on_tags(&self) -> bool {
        self.name == "tag-key" || self.name.starts_with("tag:")
    }

    /// `paths` says where in `item` each filter looks. Tag filters need no entry.
    pub fn accepts_item(&self, item: &Element, paths: &[(&str, &str)]) -> bool {
        let found = if let Some(key) = self.name.strip_prefix("tag:") {
            let tags = item.all("tagSet/item").into_iter().filter(|tag| tag.text("key") == key);
            tags.map(|tag| tag.text("value")).collect()
        } else if self.name == "tag-key" {
            item.texts("tagSet/item/key")
        } else {
            paths
                .iter()
                .filter(|(name, _)| *name == self.name)
                .flat_map(|(_, path)| item.texts(path))
                .collect()
        };
        found.iter().any(|text| self.accepts(text))
    }

    pub fn unknown(&self) -> AwsError {
        AwsError::invalid(format!(
            "The filter '{}' is invalid, or the sandbox does not emulate it",
            self.name
        ))
    }
}

/// `*` is any run of characters, `?` is none or one, and a backslash makes the next one literal.
fn matches(pattern: &str, text: &str) -> bool {
    if !pattern.contains(['*', '?', '\\']) {
        return pattern == text;
    }
    let text: Vec<char> = text.chars().collect();
    // Whether the pattern so far matches the first n characters, for each n.
    let mut reached: Vec<bool> = (0..=text.len()).map(|length| length == 0).collect();
    let mut symbols = pattern.chars();
    while let Some(symbol) = symbols.next() {
        let literal = if symbol == '\\' { symbols.next().unwrap_or(symbol) } else { symbol };
        let first = reached.iter().position(|reached| *reached).unwrap_or(usize::MAX);
        let step = |length: usize| match symbol {
            '*' => length >= first,
            '?' => reached[length] || (length > 0 && reached[length - 1]),
            _ => length > 0 && reached[length - 1] && text[length - 1] == literal,
        };
        reached = (0..=text.len()).map(step).collect();
    }
    reached[text.len()]
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn wildcards_are_ec2s_and_brackets_are_text() {
        assert!(matches("a*c", "abbc") && matches("a?c", "ac") && matches("a?c", "abc") && matches("*", ""));
        assert!(matches(r"a\*", "a*") && matches("[a]*", "[a]b"));
        assert!(
            !matches("a?c", "abbc")
                && !matches(r"a\*", "ab")
                && !matches("[a]*", "ab")
                && !matches("a", "ab")
        );
    }
}
