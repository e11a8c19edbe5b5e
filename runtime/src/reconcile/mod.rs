//! The reconciler of every generated kind. A pass observes, plans, applies and reports.
//!
//! The `controller` gives each object in `scope` its passes, each at a `site`. A `pass` acts, and a `rehearsal` is the
//! same pass with its writes recorded. The other modules are pure, and make the decisions.

mod adoption;
mod baseline;
pub mod brakes;
mod cache;
mod confinement;
mod controller;
mod existence;
mod ignored;
pub mod inspect;
mod memory;
mod object;
mod pass;
mod queue;
mod record;
mod rehearsal;
mod report;
mod restored;
mod scope;
mod settings;
mod site;
mod spec;
mod tags;

use std::sync::Arc;

pub use self::object::annotation;
pub use self::rehearsal::hand_back::Note;
pub use self::rehearsal::preview::{Foreseen, Preview};
pub use self::rehearsal::{Action, Forecast};
pub use self::scope::{LabelSelector, Scope};
pub use self::settings::{DEFAULT_CONSISTENCY_WINDOW, DeletionPolicy, Settings};
use self::site::Sites;
pub use self::tags::DefaultTag;
use crate::Context;
use crate::accounts::{Accounts, Surroundings};
use crate::kind::Kind;
use crate::supervisor::Unit;

/// The tags that say which object owns a resource.
pub mod ownership {
    pub use super::tags::{CLUSTER, OBJECT, UID};
}

/// The unit that reconciles the objects of a kind.
pub fn unit(
    kind: &'static Kind,
    context: Context,
    settings: Settings,
    surroundings: Surroundings,
    accounts: Arc<Accounts>,
) -> Unit {
    let sites = Arc::new(Sites::new(kind, context, settings, surroundings, accounts));
    Unit::new(kind.name.kind, vec![kind.crd_name()], move |started| controller::run(sites.clone(), started))
        .relying_on(&kind.crd_name(), &[kind.id_field, "conditions"])
        .referring_to(kind.references.iter().map(|reference| reference.target))
}
