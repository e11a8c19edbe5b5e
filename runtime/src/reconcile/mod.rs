//! The reconciler of every generated kind. A pass observes, plans, applies and reports.
//!
//! The pure parts are `object`, `spec`, `tags`, `record`, `baseline`, `existence`, `restored`, `adoption`,
//! `confinement`, `brakes`, `ignored`, `report`, `cache` and `queue`. `controller` feeds the objects in `scope` to
//! `pass`, which finds its `site` and acts through `adopt`, `named`, `desire`, `converge`, `handover`, `apply` and
//! `delete`. `store` has its writes to the object.
//!
//! A `rehearsal` runs the same pass with its writes recorded, for a [`Preview`], `shadow` mode and `hand_back`.

mod adopt;
mod adoption;
mod apply;
mod baseline;
pub mod brakes;
mod cache;
mod confinement;
mod controller;
mod converge;
mod delete;
mod desire;
mod existence;
mod hand_back;
mod handover;
mod ignored;
pub mod inspect;
mod memory;
mod named;
mod object;
mod pass;
mod preview;
mod queue;
mod record;
mod rehearsal;
mod report;
mod restored;
mod scope;
mod settings;
mod shadow;
mod site;
mod spec;
mod store;
mod tags;

use std::sync::Arc;

pub use self::hand_back::Note;
pub use self::object::annotation;
pub use self::preview::{Foreseen, Preview};
pub use self::rehearsal::{Action, Forecast};
pub use self::scope::{LabelSelector, Scope};
pub use self::settings::{DeletionPolicy, Settings};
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
