//! What the one-off commands print: colour and progress on a terminal alone, and others' text as text.

use std::env;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
pub use keelson_simulate::printable;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warning,
    Bad,
}

/// Lines for people. Whatever goes in is made printable, so a name or a tag cannot drive the terminal.
pub struct Page {
    is_coloured: bool,
    text: String,
}

impl Page {
    pub fn for_stdout() -> Self {
        Self::new(takes_colour())
    }

    pub fn new(is_coloured: bool) -> Self {
        Self { is_coloured, text: String::new() }
    }

    /// Adds to the present line.
    pub fn put(&mut self, tone: Tone, text: &str) -> &mut Self {
        let code = match tone {
            Tone::Plain => None,
            Tone::Strong => Some(1),
            Tone::Faint => Some(2),
            Tone::Good => Some(32),
            Tone::Warning => Some(33),
            Tone::Bad => Some(31),
        };
        self.text += &match code.filter(|_| self.is_coloured && !text.is_empty()) {
            Some(code) => format!("\x1b[{code}m{}\x1b[0m", printable(text)),
            None => printable(text),
        };
        self
    }

    /// Adds to the present line, and ends it.
    pub fn line(&mut self, tone: Tone, text: &str) {
        self.put(tone, text).text.push('\n');
    }

    pub fn text(&self) -> &str {
        self.text.trim_end_matches('\n')
    }
}

/// Prints a line. A reader that has gone, as `head` does, must not stop the work half done.
pub fn say(line: &str) {
    show_progress("");
    let _ = writeln!(io::stdout(), "{line}");
}

pub fn say_json(value: &impl serde::Serialize) -> Result<()> {
    say(&json(value)?);
    Ok(())
}

/// JSON escapes only ASCII's control characters by itself, and a terminal acts on others too.
fn json(value: &impl serde::Serialize) -> Result<String> {
    let mut text = String::new();
    for character in serde_json::to_string_pretty(value)?.chars() {
        if character > '~' && printable(character.encode_utf8(&mut [0; 4])).is_ascii() {
            text += &format!("\\u{:04x}", u32::from(character));
        } else {
            text.push(character);
        }
    }
    Ok(text)
}

/// Goes to standard error, apart from the result.
pub fn note(text: &str) {
    say_aside(&format!("note: {}", printable(text)));
}

/// Like [`say`], on standard error.
pub fn say_aside(line: &str) {
    show_progress("");
    let _ = writeln!(io::stderr(), "{line}");
}

/// Each step takes the place of the last, on one line of a terminal.
pub fn show_progress(step: &str) {
    if is_capable(&io::stderr()) {
        let _ = write!(io::stderr(), "\r\x1b[K{}", printable(step));
    }
}

pub fn takes_colour() -> bool {
    is_capable(&io::stdout()) && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn is_capable(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_has_the_same_text_and_nothing_that_a_terminal_acts_on() {
        assert_eq!(json(&"é\u{9b}\u{202e}\x1b").unwrap(), r#""é\u009b\u202e\u001b""#);
    }

    #[test]
    fn only_the_page_itself_sends_escapes_and_line_ends() {
        let shown = |is_coloured| {
            let mut page = Page::new(is_coloured);
            page.put(Tone::Bad, "tag").line(Tone::Plain, " \x1b[2Ja\nb");
            page.text().to_owned()
        };
        assert_eq!(shown(false), r"tag \u{1b}[2Ja\nb");
        assert_eq!(shown(true), "\x1b[31mtag\x1b[0m \\u{1b}[2Ja\\nb");
    }
}
