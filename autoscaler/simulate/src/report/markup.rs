//! HTML in which text can only ever be text. It is well-formed XML too, so a strict parser can check it.

use crate::text::printable;

#[derive(Clone, Default)]
pub(super) struct Markup(String);

impl Markup {
    /// For the product's own words, which a `'static` string cannot but be.
    pub fn literal(markup: &'static str) -> Self {
        Self(markup.to_owned())
    }

    pub fn into_string(self) -> String {
        self.0
    }
}

impl<T: AsRef<str>> From<T> for Markup {
    fn from(text: T) -> Self {
        let mut escaped = String::new();
        for character in printable(text.as_ref()).chars() {
            match character {
                '&' => escaped += "&amp;",
                '<' => escaped += "&lt;",
                '>' => escaped += "&gt;",
                '"' => escaped += "&quot;",
                other => escaped.push(other),
            }
        }
        Self(escaped)
    }
}

impl FromIterator<Markup> for Markup {
    fn from_iter<I: IntoIterator<Item = Markup>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

pub(super) fn tag(name: &'static str, content: impl Into<Markup>) -> Markup {
    tag_with(name, &[], content)
}

pub(super) fn classed(name: &'static str, class: &str, content: impl Into<Markup>) -> Markup {
    tag_with(name, &[("class", class)], content)
}

pub(super) fn tag_with(
    name: &'static str,
    attributes: &[(&'static str, &str)],
    content: impl Into<Markup>,
) -> Markup {
    let attributes: String =
        attributes.iter().map(|(name, value)| format!(" {name}=\"{}\"", Markup::from(value).0)).collect();
    Markup(format!("<{name}{attributes}>{}</{name}>", content.into().0))
}

pub(super) fn all(parts: impl IntoIterator<Item = Markup>) -> Markup {
    parts.into_iter().collect()
}
