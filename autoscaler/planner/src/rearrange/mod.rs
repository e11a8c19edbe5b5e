//! Moves: sets of nodes whose pods can go to other nodes, existing or new.
//!
//! One plan for all movable pods tells what each pod should cost (`values`), and so which nodes waste
//! money. Those are then tried a few at a time (`search`), each group by a real plan (`trial`) over the
//! part of the cluster that concerns it (`excerpt`). A move that is found starts if its `quota` allows, and
//! changes the `board` for the next.

mod board;
mod ceiling;
mod excerpt;
mod quota;
mod search;
mod toll;
mod trial;
mod values;

use std::collections::BTreeMap;

pub use self::search::rearrange;
pub use self::toll::{PoolTotals, RESPITE, eviction_cost, toll, toll_at_rest};
use crate::plan::{Plan, Unschedulable};
use crate::pod::PodKey;
use crate::price::Price;
use crate::snapshot::Snapshot;

/// What a search starts from.
#[derive(Clone, Debug, Default)]
pub struct Fleet {
    /// Its pending pods are not read: put those that have a place on their nodes.
    pub snapshot: Snapshot,
    /// The nodes that may go. Outdated ones are taken in this order.
    pub candidates: Vec<Candidate>,
    /// By pool name. A pool that is not listed has none.
    pub allowances: BTreeMap<String, Allowance>,
    /// Whether a spot node may be replaced to save money. It may always be deleted.
    pub replaces_spot: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Candidate {
    pub node: String,
    pub pool: String,
    pub price: Price,
    pub motive: Motive,
    /// False for a node that cannot start to go just now. It is still judged, so that no pod is moved to it.
    pub is_due: bool,
    /// It shares a move with no other node, as after a move of it has failed.
    pub goes_alone: bool,
    /// How often it was tried in vain. A search that cannot try all nodes starts with the least tried.
    pub refusals: u32,
    /// Besides those of DaemonSets, the pods that end with the node.
    pub fixtures: Vec<PodKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Motive {
    /// It goes at any price.
    Outdated,
    /// It goes if that saves at least the [`toll`].
    Saving { toll: Price },
}

/// What a pool's budgets allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Allowance {
    pub outdated: Quota,
    pub saving: Quota,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Quota {
    /// The nodes that may start to go now. Those that start for the other motive count too.
    pub free: usize,
    /// The same once the moves in hand are over.
    pub whole: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rearrangement {
    /// To start now. They share no source, and none has a source that another moves pods to.
    pub moves: Vec<Move>,
    /// For every candidate, by name.
    pub verdicts: BTreeMap<String, Verdict>,
    /// What these moves and all later ones would save.
    pub saving: Price,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    /// The nodes to drain.
    pub sources: Vec<String>,
    /// Nodes that the budget has no room for. The new nodes have room for their pods too, which later
    /// searches will find.
    pub followers: Vec<String>,
    /// With the tolls of all those nodes together.
    pub motive: Motive,
    /// Of all those nodes together.
    pub price: Price,
    /// A place for each of their pods. A move for saving pays its toll whichever offerings are launched.
    pub plan: Plan,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is a source of one of the moves.
    Goes,
    /// It would go, but is not due or has to wait for the budget.
    Waits,
    /// Pods of other nodes are to move to it.
    Receives,
    /// Its pods would cost this much elsewhere, by a plan if it was `tried` and else by estimate.
    SavesTooLittle {
        elsewhere: Price,
        tried: bool,
    },
    NoPlace(Unschedulable),
    /// It is a spot node, its pods do not fit on others, and [`Fleet::replaces_spot`] is off.
    StaysSpot,
    /// Only so many spot types are cheap enough to replace it, and [`LEAST_SPOT_TYPES`] are needed.
    FewSpotTypes(usize),
    /// Too few types are cheap enough for its pool's `minValues`.
    FewValues,
    /// The search ran out of steps before it.
    Untried,
}

/// With fewer to choose from, one spot node would give way to the next until it sat in the pool that is
/// interrupted most.
pub const LEAST_SPOT_TYPES: usize = 15;

impl Verdict {
    /// Whether a plan was made for the node, in vain.
    pub fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::SavesTooLittle { tried: true, .. }
                | Self::NoPlace(_)
                | Self::FewSpotTypes(_)
                | Self::FewValues
        )
    }
}

impl Motive {
    fn toll(self) -> Option<Price> {
        match self {
            Self::Outdated => None,
            Self::Saving { toll } => Some(toll),
        }
    }
}
