//! The manual is true: its guides work as they are written, and its examples, links and commands hold.

mod examples;
mod guides;
mod pages;
mod usage;

use keelson_sandbox::Options;

use crate::autoscaler::fleet::Fleet;
use crate::harness::KEELSON;

/// A sandbox with keelson installed, as its page says.
async fn installed() -> Fleet {
    let fleet = Fleet::start(Options::with_keelson(KEELSON)).await;
    fleet.follow(include_str!("../../../docs/sandbox.md"), "Installing keelson in it").await;
    fleet
}
