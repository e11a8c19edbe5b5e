//! Small helpers for hashes, text, variables and locks.

use std::error::Error;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use keelson_api::wording::name_some;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// A hash of JSON content. It is stored in annotations and tags, so it must never change.
pub fn digest(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    hex::encode(&Sha256::digest(sorted.to_string())[..12])
}

/// Cuts text to at most `limit` bytes, and marks the cut.
pub fn shorten(text: &str, limit: usize) -> String {
    const MARK: &str = "...";
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}{MARK}", &text[..text.floor_char_boundary(limit.saturating_sub(MARK.len()))])
}

/// An environment variable. An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn sources<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The innermost message of an error. The outer ones only name the layers it passed through, but the one
/// around a missing file names that.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let is_missing_file = |root: &(dyn Error + 'static)| {
        root.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::NotFound)
    };
    match sources(error).collect::<Vec<_>>()[..] {
        [.., outer, root] if is_missing_file(root) && !outer.to_string().ends_with(&root.to_string()) => {
            format!("{outer}: {root}")
        }
        [.., root] => root.to_string(),
        [] => String::new(),
    }
}

/// Locks even after a panic elsewhere, so that one kind's panic cannot stop the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_digest_is_pinned() {
        // The first 12 bytes of SHA-256 over `{"a":[1,true],"b":"x"}`.
        assert_eq!(digest(&json!({"b": "x", "a": [1, true]})), "840356ff5ef245669d78940c");
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shorten("ééééé", 8), "éé...");
        assert_eq!(shorten("short", 8), "short");
    }
}
