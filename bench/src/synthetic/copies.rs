//! Copies of a seed, which differ from it and from each other in their names, UIDs and AWS IDs.

use std::collections::{BTreeSet, HashMap};

/// Text with gaps, which is quick to fill in.
pub struct Template {
    /// Each piece of text with the word that followed it.
    pieces: Vec<(String, String)>,
    end: String,
}

impl Template {
    pub fn new(text: &str, is_gap: impl Fn(&str) -> bool) -> Self {
        let (mut pieces, mut taken) = (Vec::new(), 0);
        for (start, word) in words(text).filter(|(_, word)| is_gap(word)) {
            pieces.push((text[taken..start].to_owned(), word.to_owned()));
            taken = start + word.len();
        }
        Self { pieces, end: text[taken..].to_owned() }
    }

    pub fn gaps(&self) -> impl Iterator<Item = &str> {
        self.pieces.iter().map(|(_, word)| word.as_str())
    }

    pub fn fill(&self, with: impl Fn(&str) -> String) -> String {
        let mut text = String::new();
        for (piece, word) in &self.pieces {
            text += piece;
            text += &with(word);
        }
        text + &self.end
    }

    pub fn copy(&self, number: usize) -> String {
        self.fill(|word| vary(word, number))
    }
}

pub struct Copies {
    pub count: usize,
    /// The words of the seed that differ in each copy.
    varying: BTreeSet<String>,
    /// For each word of a copy, the seed's word and the copy's number.
    origins: HashMap<String, (String, usize)>,
}

impl Copies {
    pub fn new(count: usize, varying: BTreeSet<String>) -> Self {
        let pairs = varying.iter().flat_map(|word| (0..count).map(move |number| (word, number)));
        let origins = pairs.map(|(word, number)| (vary(word, number), (word.clone(), number))).collect();
        Self { count, varying, origins }
    }

    pub fn template(&self, text: &str) -> Template {
        Template::new(text, |word| self.varying.contains(word))
    }

    /// What is no part of the seed exists once.
    pub fn count_of(&self, template: &Template) -> usize {
        if template.gaps().next().is_some() { self.count } else { 1 }
    }

    /// The seed's text and the copy's number, if `text` is of a copy.
    pub fn origin(&self, text: &str) -> Option<(String, usize)> {
        let template = Template::new(text, |word| self.origins.contains_key(word));
        let number = self.origins[template.gaps().next()?].1;
        Some((template.fill(|word| self.origins[word].0.clone()), number))
    }
}

/// A word as a copy has it. UIDs and IDs keep their form.
pub fn vary(word: &str, number: usize) -> String {
    let Some(start) = digits_of(word) else { return format!("{word}-{number}") };
    let own = u32::from_str_radix(&word[start..start + 8], 16).unwrap_or_default();
    // An odd factor gives each number a product of its own.
    let digits = own ^ (number as u32 + 1).wrapping_mul(0x9e37_79b1);
    format!("{}{digits:08x}{}", &word[..start], &word[start + 8..])
}

/// The UIDs and AWS IDs in `text`.
pub fn identifiers(text: &str) -> impl Iterator<Item = String> {
    words(text).filter(|(_, word)| digits_of(word).is_some()).map(|(_, word)| word.to_owned())
}

/// Where the eight digits that vary begin. A UID's are its first, which spread work over time. An AWS ID's are its
/// last, so that sorted lists keep the seed's order.
fn digits_of(word: &str) -> Option<usize> {
    let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
    if word.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && word.split('-').all(is_hex) {
        return Some(0);
    }
    let (_, digits) = word.rsplit_once('-')?;
    ([8, 17].contains(&digits.len()) && is_hex(digits)).then(|| word.len() - 8)
}

/// Each run of letters, digits and hyphens, with its offset.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric() && character != '-');
    words.filter(|word| !word.is_empty()).map(|word| (word.as_ptr().addr() - text.as_ptr().addr(), word))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEED: &str =
        "é team/teams arn:vpc/vpc-35a06c70f343864b6 \"b3ced6a8-3f69-41bb-bb69-6bae5f8c09d8\" us-east-1";

    #[test]
    fn copies_share_no_identifier_and_each_leads_back_to_the_seed() {
        let copies = Copies::new(300, identifiers(SEED).chain(["team".to_owned()]).collect());
        let (template, mut seen) = (copies.template(SEED), identifiers(SEED).collect::<BTreeSet<_>>());
        for number in 0..copies.count_of(&template) {
            let copy = template.copy(number);
            assert!(copy.starts_with(&format!("é team-{number}/teams ")) && copy.ends_with(" us-east-1"));
            seen.extend(identifiers(&copy));
            assert_eq!(copies.origin(&copy), Some((SEED.to_owned(), number)));
        }
        assert_eq!(seen.len(), 2 * 301);
        assert_eq!((copies.origin(SEED), copies.count_of(&copies.template("teams"))), (None, 1));
    }
}
