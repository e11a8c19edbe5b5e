//! What the flags decide for the generated kinds.

use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Duration;

use super::{DefaultTag, Scope};
use crate::tenancy::Tenancy;

pub const DEFAULT_CONSISTENCY_WINDOW: Duration = Duration::from_secs(180);

/// The settings of one kind.
#[derive(Clone, Debug)]
pub struct Settings {
    pub deletion_policy: DeletionPolicy,
    pub default_tags: Vec<DefaultTag>,
    /// How often a settled object is compared with AWS.
    pub resync: Duration,
    /// How many objects of one kind may write to AWS at once. Reads are batched instead.
    pub concurrent_writes: NonZeroUsize,
    /// How long after a create AWS may still fail to list the resource.
    pub consistency_window: Duration,
    pub scope: Scope,
    /// Whether a reference may name another namespace.
    pub cross_namespace: bool,
    pub tenancy: Tenancy,
    /// The feature gates `ResourceAdoption` and `ReadOnlyResources`.
    pub adoption: bool,
    pub read_only: bool,
}

impl Settings {
    /// What keeps a namespace's references from naming other namespaces, if anything does.
    pub(super) fn border(&self, namespace: &str) -> Option<&'static str> {
        self.tenancy.border(namespace, self.cross_namespace)
    }
}

/// What deleting an object does to its resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletionPolicy {
    Delete,
    Retain,
}

impl FromStr for DeletionPolicy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "delete" => Ok(Self::Delete),
            "retain" => Ok(Self::Retain),
            _ => Err("it must be delete or retain"),
        }
    }
}
