//! Feeds a parser mutations of valid input. It knows no format, and is for tests alone.
//!
//! `KEELSON_FUZZ_SEED` picks other mutations, and `KEELSON_FUZZ_TIMES` multiplies their number.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use fastrand::Rng;

const LARGEST: usize = 1 << 18;
const AWKWARD: [&str; 24] = [
    "",
    " ",
    "\n",
    "\r\n",
    "\0",
    "\"",
    "'",
    "\\",
    "é",
    "🦀",
    "\u{feff}",
    "-1",
    "0",
    "1e999",
    "18446744073709551616",
    "null",
    "[",
    "{",
    "[]",
    "{}",
    "&a ",
    "*a",
    "$",
    "..",
];

/// Calls `check` with each sample, and then with `rounds` mutants. If it panics, the input is printed.
pub fn fuzz(samples: &[&str], rounds: u64, mut check: impl FnMut(&str)) {
    let number = |name| std::env::var(name).map_or(1, |text| text.parse().expect("it must be a number"));
    let seed = number("KEELSON_FUZZ_SEED");
    let mut dice = Rng::with_seed(seed);
    let mutants = (0..rounds * number("KEELSON_FUZZ_TIMES")).map(|_| mutant(samples, &mut dice));
    for text in samples.iter().map(ToString::to_string).chain(mutants) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| check(&text))) {
            eprintln!(
                "With KEELSON_FUZZ_SEED={seed}, this input of {} bytes failed:\n{text:.4000}",
                text.len()
            );
            resume_unwind(panic);
        }
    }
}

fn mutant(samples: &[&str], dice: &mut Rng) -> String {
    let mut text = samples[dice.usize(..samples.len())].to_owned();
    // Few changes at a time get further into a parser.
    for _ in 0..[1, 1, 2, 4][dice.usize(..4)] {
        let other = samples[dice.usize(..samples.len())];
        let (place, new) = match dice.u8(..16) {
            0..5 => (word(&text, dice), &other[word(other, dice)]),
            5..8 => (word(&text, dice), AWKWARD[dice.usize(..AWKWARD.len())]),
            8..10 => (span(&text, dice), AWKWARD[dice.usize(..AWKWARD.len())]),
            10..12 => (span(&text, dice), &other[span(other, dice)]),
            12..15 => (line(&text, dice), if dice.bool() { &other[line(other, dice)] } else { "" }),
            // This makes input that is huge, and from an opening bracket input that is deep.
            _ => {
                let place = span(&text, dice);
                let many = text[place.clone()].repeat(dice.usize(..LARGEST / 16));
                text.replace_range(place, &many);
                continue;
            }
        };
        text.replace_range(place, new);
    }
    text.truncate(text.floor_char_boundary(LARGEST));
    text
}

fn span(text: &str, dice: &mut Rng) -> Range<usize> {
    let start = text.floor_char_boundary(dice.usize(..=text.len()));
    start..text.floor_char_boundary(start + dice.usize(..12))
}

fn word(text: &str, dice: &mut Rng) -> Range<usize> {
    run(text, dice, |byte| byte.is_ascii_alphanumeric())
}

fn line(text: &str, dice: &mut Rng) -> Range<usize> {
    run(text, dice, |byte| *byte != b'\n')
}

/// The bytes that belong together around some place.
fn run(text: &str, dice: &mut Rng, belongs: fn(&u8) -> bool) -> Range<usize> {
    let (middle, bytes) = (span(text, dice).start, text.as_bytes());
    let before = bytes[..middle].iter().rev().take_while(|byte| belongs(byte)).count();
    middle - before..middle + bytes[middle..].iter().take_while(|byte| belongs(byte)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_a_slice_inside_a_character_and_makes_deep_input() {
        assert!(
            catch_unwind(|| fuzz(&["ab"], 500, |text| assert!(text.is_empty() || text.is_char_boundary(1))))
                .is_err()
        );
        let mut deepest = 0;
        fuzz(&["[[1]]"], 500, |text| {
            deepest = deepest.max(text.bytes().take_while(|it| *it == b'[').count())
        });
        assert!(deepest > 1000, "{deepest}");
    }
}
