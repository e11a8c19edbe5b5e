//! Helpers for messages.

pub use keelson_api::wording::counted;
use keelson_api::wording::name_some;

/// The first few names, and how many more there are.
pub fn listed(names: &[String]) -> String {
    name_some(names, 5)
}
