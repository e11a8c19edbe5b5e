//! Words for people, and other people's words made safe to show.

use anyhow::anyhow;
pub(crate) use keelson_api::wording::counted;
use keelson_api::wording::name_some;

/// An error may quote a value from a file, which can be of any length.
const LONGEST_ERROR: usize = 2000;

/// Whether a terminal or a browser would act on the character, and not show it.
pub(crate) fn is_unprintable(character: char) -> bool {
    let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || reorders || matches!(character, '\u{2028}' | '\u{2029}')
}

/// The text on one line, with control characters written as escapes.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// An error and its causes as one printable line.
pub fn printable_error(error: anyhow::Error) -> anyhow::Error {
    let text = format!("{error:#}");
    match text.char_indices().nth(LONGEST_ERROR) {
        Some((end, _)) => anyhow!("{}...", printable(&text[..end])),
        None => anyhow!("{}", printable(&text)),
    }
}

/// As `a, b, c and 4 more`.
pub(crate) fn a_few(names: &[&str]) -> String {
    name_some(names, 3)
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}
