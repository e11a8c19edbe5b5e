//! What a rehearsal says that the controller would do.

use kube::api::DynamicObject;

use crate::plan::{Call, Edit};
use crate::problem::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    None,
    Create,
    /// A create in place of a resource that is gone or has failed.
    Replace,
    Adopt,
    Update,
    Delete,
    /// The object goes, and any resource stays.
    Release,
}

/// What the controller would do about one object.
#[derive(Clone, Debug)]
pub struct Forecast {
    pub action: Action,
    /// Of the resource that it has, or adopts.
    pub id: Option<String>,
    /// In order.
    pub calls: Vec<Call>,
    /// The differences that the calls close.
    pub edits: Vec<Edit>,
    /// Those that stay, for a cause among the problems.
    pub unmade: Vec<Edit>,
    pub problems: Vec<Problem>,
    /// Why the resource outlives its object.
    pub retains: Option<String>,
    /// The object afterwards. Nothing if it would be gone.
    pub(super) after: Option<DynamicObject>,
}

impl Action {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Create => "create",
            Self::Replace => "replace",
            Self::Adopt => "adopt",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Release => "release",
        }
    }
}
