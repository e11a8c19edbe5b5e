//! Why something is not ready. A fault travels as data from the call that failed to the class, the
//! pool and the pod.

use keelson_api::condition::{Condition, Status};
use keelson_runtime::aws::AwsError;
use keelson_runtime::kubernetes::KubernetesError;
use keelson_runtime::problem::{Problem, Reason};

pub const CLASS_TERMINATING: &str = "NodeClassTerminating";
pub const CLASS_UNKNOWN: &str = "NodeClassReadinessUnknown";
pub const DISRUPTION_PAUSED: &str = "Paused";
/// A write met a newer version of its object. That is routine: the next pass has that version.
pub const CONFLICT: &str = "Conflict";
/// The reason of a class's condition whose lookup fails, while its last answer stays in use.
pub const STALE: &str = "Stale";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// The reason that conditions give.
    pub reason: String,
    pub message: String,
    /// Whether it may end with nobody doing anything, like an outage.
    pub passing: bool,
}

impl Fault {
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), message: message.into(), passing: false }
    }

    pub fn passing(reason: &str, message: impl Into<String>) -> Self {
        Self { passing: true, ..Self::new(reason, message) }
    }

    pub fn gate_is_off(gate: &str) -> Self {
        Self::new("FeatureGateOff", format!("the feature gate {gate} is off"))
    }

    /// Names what the fault is about, such as a field.
    pub fn at(self, place: &str) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub fn condition(&self, type_: &str, status: Status) -> Condition {
        Condition::new(type_, status, &self.reason, &self.message)
    }
}

/// A condition that holds. As in Karpenter, its reason repeats its type.
pub fn holds(type_: &str) -> Condition {
    Condition::new(type_, Status::True, type_, "")
}

impl From<AwsError> for Fault {
    fn from(error: AwsError) -> Self {
        Problem::from(error).into()
    }
}

impl From<KubernetesError> for Fault {
    fn from(error: KubernetesError) -> Self {
        if error.is_conflict() {
            return Self::passing(CONFLICT, error.to_string());
        }
        Self { passing: !error.is_forbidden(), ..Problem::from(error).into() }
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        let passing = matches!(problem.reason, Reason::Aws(cause) if cause.is_passing());
        Self { reason: problem.reason.as_str().to_owned(), message: problem.message, passing }
    }
}
