//! Helpers for messages.

/// As `1 node` or `2 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few, and how many more there are.
pub fn name_some(all: &[impl ToString], limit: usize) -> String {
    let named = all.iter().take(limit).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if all.len() > limit { format!("{named} and {} more", all.len() - limit) } else { named }
}
