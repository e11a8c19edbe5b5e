//! Why an object is not ready, typed by what happens next.

use std::fmt;

use crate::aws::{AwsError, Cause};
use crate::kubernetes::KubernetesError;
use crate::util::shorten;

const MESSAGE_LIMIT: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    InvalidSpec,
    NotSupported,
    ImmutableField,
    /// A resource exists that this object may not claim.
    NotOwned,
    /// A read-only object's resource does not exist.
    ResourceMissing,
    /// AWS says that the resource will never work.
    ResourceFailed,
    /// A call succeeded, but AWS still reads back something else.
    NotConverging,
    /// The role for the object's account is not known, or not certain.
    RoleNotAvailable,
    Paused,
    /// A difference that nobody has asked keelson to close.
    Held,
    /// Another object asks for an item that only one resource can have.
    Contested,
    Protected,
    /// The breaker holds its deletion.
    TooManyDeletions,
    /// It names another namespace, which is switched off.
    ReferenceNotAllowed,
    Aws(Cause),
    Kubernetes,
    ReferenceNotFound,
    ReferenceNotReady,
    /// As the last, for a target that is not watched and so wakes nobody.
    ExportNotReady,
    /// Other objects still refer to this one.
    StillReferenced,
    Creating,
    Pending,
    Updating,
    Deleting,
}

/// What ends a problem, least serious first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    /// AWS is working on it.
    Poll,
    /// A change of another object, which wakes this one.
    OtherObject,
    /// Something outside the cluster, so the pass is tried again.
    Retry,
    /// An edit of this object.
    Edit,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidSpec => "InvalidSpec",
            Self::NotSupported => "NotSupported",
            Self::ImmutableField => "ImmutableField",
            Self::NotOwned => "NotOwned",
            Self::ResourceMissing => "ResourceMissing",
            Self::NotConverging => "NotConverging",
            Self::RoleNotAvailable => "RoleNotAvailable",
            Self::Paused => "Paused",
            Self::Held => "Held",
            Self::Contested => "Contested",
            Self::Protected => "Protected",
            Self::TooManyDeletions => "TooManyDeletions",
            Self::ReferenceNotAllowed => "ReferenceNotAllowed",
            Self::Aws(cause) => cause.reason(),
            Self::Kubernetes => "KubernetesError",
            Self::ReferenceNotFound => "ReferenceNotFound",
            Self::ReferenceNotReady | Self::ExportNotReady => "ReferenceNotReady",
            Self::ResourceFailed => "ResourceFailed",
            Self::StillReferenced => "StillReferenced",
            Self::Creating => "Creating",
            Self::Pending => "Pending",
            Self::Updating => "Updating",
            Self::Deleting => "Deleting",
        }
    }

    pub fn remedy(self) -> Remedy {
        match self {
            Self::InvalidSpec | Self::NotSupported | Self::ImmutableField | Self::ReferenceNotAllowed => {
                Remedy::Edit
            }
            Self::Paused | Self::Held | Self::Protected => Remedy::OtherObject,
            Self::NotOwned
            | Self::Contested
            | Self::TooManyDeletions
            | Self::ResourceMissing
            | Self::ResourceFailed
            | Self::ExportNotReady
            | Self::NotConverging
            | Self::RoleNotAvailable
            | Self::Aws(_)
            | Self::Kubernetes => Remedy::Retry,
            Self::ReferenceNotFound | Self::ReferenceNotReady | Self::StillReferenced => Remedy::OtherObject,
            Self::Creating | Self::Pending | Self::Updating | Self::Deleting => Remedy::Poll,
        }
    }

    /// Whether waiting is unlikely to help. Such passes are still repeated, slowly.
    pub fn is_terminal(self) -> bool {
        self.remedy() == Remedy::Edit
            || matches!(self, Self::NotOwned | Self::ResourceFailed | Self::Aws(Cause::Invalid))
    }

    pub fn is_about_a_reference(self) -> bool {
        matches!(
            self,
            Self::ReferenceNotFound
                | Self::ReferenceNotReady
                | Self::ExportNotReady
                | Self::ReferenceNotAllowed
        )
    }
}

impl Problem {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: shorten(&message.into(), MESSAGE_LIMIT) }
    }

    /// Names the field or annotation that the problem is about.
    pub fn at(self, place: &str) -> Self {
        Self::new(self.reason, format!("{place}: {}", self.message))
    }

    /// One problem with the most serious reason, and every message.
    pub fn merge(problems: &[Self]) -> Option<Self> {
        let mut sorted: Vec<_> = problems.iter().collect();
        sorted.sort_by_key(|problem| std::cmp::Reverse(problem.reason.remedy()));
        let mut messages: Vec<_> = sorted.iter().map(|problem| problem.message.as_str()).collect();
        messages.dedup();
        Some(Self::new(sorted.first()?.reason, messages.join("; ")))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

impl From<AwsError> for Problem {
    fn from(error: AwsError) -> Self {
        Self::new(Reason::Aws(error.cause), error.to_string())
    }
}

impl From<KubernetesError> for Problem {
    fn from(error: KubernetesError) -> Self {
        Self::new(Reason::Kubernetes, error.to_string())
    }
}
