//! AWS failures, typed by what the user must do about them.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use super::Operation;
use super::transport::NotConnected;
use crate::util::{root_cause, shorten, sources};

const MESSAGE_LIMIT: usize = 600;
/// A new role or profile takes seconds to be known everywhere, and is called invalid until then.
const NOT_YET_IN_IAM: [&str; 3] =
    ["Invalid IAM Instance Profile", "has no associated IAM Roles", "Invalid principal in policy"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// The IAM policy lacks the action.
    Denied,
    /// There are no credentials, or AWS does not accept them.
    Credentials,
    /// A value in the request is wrong.
    Invalid,
    /// The request names something that does not exist.
    NotFound,
    /// Something else still uses the resource.
    InUse,
    /// A quota is used up, or AWS has no capacity.
    Quota,
    /// AWS refused for another reason, which the code names.
    Rejected,
    Throttled,
    TimedOut,
    Unreachable,
    /// AWS failed on its side, or its reply made no sense.
    Unavailable,
}

impl Cause {
    /// Whether the same call may succeed in a moment, with nobody doing anything.
    pub fn is_passing(self) -> bool {
        matches!(self, Self::Throttled | Self::TimedOut | Self::Unreachable | Self::Unavailable)
    }

    /// The reason that conditions and Events give.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Denied => "NotPermitted",
            Self::Credentials => "BadCredentials",
            Self::Invalid => "InvalidRequest",
            Self::NotFound => "NotFoundInAWS",
            Self::InUse => "InUse",
            Self::Quota => "QuotaExceeded",
            Self::Rejected => "Rejected",
            Self::Throttled => "Throttled",
            Self::TimedOut => "TimedOut",
            Self::Unreachable => "Unreachable",
            Self::Unavailable => "AWSUnavailable",
        }
    }

    fn of(status: u16, code: &str) -> Self {
        let any = |parts: &[&str]| parts.iter().any(|part| code.contains(part));
        if status == 429
            || any(&[
                "RequestLimitExceeded",
                "Throttl",
                "TooManyRequests",
                "ConcurrentModification",
                "ConcurrentTagAccess",
            ])
        {
            Self::Throttled
        } else if any(&["UnauthorizedOperation", "AccessDenied", "AuthFailure."]) {
            Self::Denied
        } else if any(&[
            "AuthFailure",
            "ExpiredToken",
            "RequestExpired",
            "ClientTokenId",
            "Signature",
            "UnrecognizedClient",
        ]) {
            Self::Credentials
        } else if code == "FilterLimitExceeded" {
            Self::Invalid
        } else if any(&["LimitExceeded", "Insufficient", "CountExceeded", "CapacityExceeded", "TooManyTags"])
        {
            Self::Quota
        } else if status >= 500 || code.is_empty() {
            Self::Unavailable
        } else if any(&["NotFound", "NoSuchEntity", ".Unknown"]) {
            Self::NotFound
        } else if any(&["DependencyViolation", "DeleteConflict", "InUse", "NotEmpty"]) {
            Self::InUse
        } else if any(&[
            "InvalidParameter",
            "InvalidInput",
            "InvalidTagParameter",
            "MissingParameter",
            "Malformed",
            "Validation",
            ".Range",
        ]) {
            Self::Invalid
        } else {
            Self::Rejected
        }
    }
}

/// How one attempt failed.
#[derive(Clone, Debug)]
pub struct Failure {
    pub(super) cause: Cause,
    pub(super) status: Option<u16>,
    pub(super) in_doubt: bool,
    code: String,
    message: String,
}

impl Failure {
    /// AWS replied with an error.
    pub fn answered(status: u16, code: &str, message: &str) -> Self {
        // EC2 gives the code of bad credentials also for an image or snapshot that is not shared.
        let is_unshared = code == "AuthFailure" && message.starts_with("Not authorized for");
        let cause = match Cause::of(status, code) {
            _ if is_unshared => Cause::Rejected,
            Cause::Invalid if NOT_YET_IN_IAM.iter().any(|words| message.contains(words)) => Cause::NotFound,
            cause => cause,
        };
        // The encoded part differs on every call, and would make conditions flap.
        let message = message.split("Encoded authorization failure message").next().unwrap_or_default();
        Self {
            cause,
            status: Some(status),
            in_doubt: cause == Cause::Unavailable,
            code: code.to_owned(),
            message: message.trim().to_owned(),
        }
    }

    /// The request never left this process or never reached AWS.
    pub fn unsent(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, status: None, in_doubt: false, code: String::new(), message: message.into() }
    }

    /// AWS may have acted on the request.
    pub fn in_doubt(cause: Cause, message: impl Into<String>) -> Self {
        Self { in_doubt: true, ..Self::unsent(cause, message) }
    }

    pub(super) fn timed_out(deadline: Duration) -> Self {
        Self::in_doubt(Cause::TimedOut, format!("no reply in {} s", deadline.as_secs()))
    }

    pub(super) fn queued_too_long() -> Self {
        Self::unsent(Cause::Throttled, "too many calls are waiting for its rate limit")
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code.as_str() {
            "" => formatter.write_str(&self.message),
            code => write!(formatter, "{code}: {}", self.message),
        }
    }
}

impl<E: ProvideErrorMetadata + Error + 'static> From<SdkError<E, HttpResponse>> for Failure {
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        let why = root_cause(&error);
        let never_connected = sources(&error).any(|source| source.is::<NotConnected>());
        let lacks_credentials = sources(&error).any(|source| source.to_string().contains("credential"));
        match &error {
            SdkError::ServiceError(reply) => {
                let (status, error) = (reply.raw().status().as_u16(), reply.err());
                let fallback = format!("HTTP {status} with no error that could be read");
                Self::answered(status, error.code().unwrap_or_default(), error.message().unwrap_or(&fallback))
            }
            SdkError::ConstructionFailure(_) => Self::unsent(Cause::Invalid, why),
            SdkError::DispatchFailure(_) if lacks_credentials && why.contains("sso/cache") => {
                Self::unsent(Cause::Credentials, format!("{why}. Run `aws sso login`"))
            }
            SdkError::DispatchFailure(_) if lacks_credentials => Self::unsent(Cause::Credentials, why),
            SdkError::DispatchFailure(_) if never_connected => Self::unsent(Cause::Unreachable, why),
            SdkError::DispatchFailure(failure) if failure.is_timeout() => {
                Self::in_doubt(Cause::TimedOut, why)
            }
            SdkError::DispatchFailure(_) => Self::in_doubt(Cause::Unreachable, why),
            SdkError::TimeoutError(_) => Self::in_doubt(Cause::TimedOut, why),
            _ => Self::in_doubt(Cause::Unavailable, why),
        }
    }
}

/// A call that failed for good. Its text names the action and the cause, and is steady between calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AwsError {
    pub operation: Operation,
    pub cause: Cause,
    /// AWS's error code; empty if AWS did not answer.
    pub code: String,
    pub message: String,
    /// Whether AWS may have acted on the request all the same.
    pub in_doubt: bool,
    endpoint: String,
}

impl AwsError {
    pub(super) fn new(operation: Operation, failure: Failure, endpoint: String) -> Self {
        let Failure { cause, code, message, in_doubt, .. } = failure;
        Self { operation, cause, code, message: shorten(&message, MESSAGE_LIMIT), in_doubt, endpoint }
    }

    /// AWS reported success, but its reply cannot be used.
    pub fn bad_reply(operation: Operation, why: &str) -> Self {
        let failure = Failure::in_doubt(Cause::Unavailable, format!("its reply cannot be used: {why}"));
        Self::new(operation, failure, String::new())
    }

    /// The request could not be built.
    pub fn bad_request(operation: Operation, why: &str) -> Self {
        Self::new(operation, Failure::unsent(Cause::Invalid, why), String::new())
    }
}

impl fmt::Display for AwsError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ", self.operation)?;
        match self.cause {
            Cause::Denied => write!(formatter, "is not permitted"),
            Cause::Credentials => write!(formatter, "has no valid credentials"),
            Cause::Throttled => write!(formatter, "was throttled"),
            Cause::TimedOut => write!(formatter, "timed out at {}", self.endpoint),
            Cause::Unreachable => write!(formatter, "could not reach {}", self.endpoint),
            Cause::Unavailable => write!(formatter, "failed"),
            _ => write!(formatter, "was refused"),
        }?;
        let mut details = [&self.code, &self.message].into_iter().filter(|detail| !detail.is_empty());
        details.try_for_each(|detail| write!(formatter, ": {detail}"))
    }
}

impl Error for AwsError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_that_look_like_others_have_their_own_cause() {
        for (code, message, cause) in [
            ("ConcurrentTagAccess", "", Cause::Throttled),
            ("FilterLimitExceeded", "", Cause::Invalid),
            ("MaxSpotInstanceCountExceeded", "", Cause::Quota),
            (
                "InvalidParameterValue",
                "Value (p) is invalid. Invalid IAM Instance Profile name",
                Cause::NotFound,
            ),
        ] {
            assert_eq!(Failure::answered(400, code, message).cause, cause, "{code}");
        }
    }

    #[test]
    fn codes_are_sorted_by_what_the_user_must_do() {
        for (status, code, cause, in_doubt) in [
            (503, "RequestLimitExceeded", Cause::Throttled, false),
            (400, "VpcLimitExceeded", Cause::Quota, false),
            (500, "InsufficientInstanceCapacity", Cause::Quota, false),
            (403, "UnauthorizedOperation", Cause::Denied, false),
            (401, "AuthFailure", Cause::Credentials, false),
            (400, "AuthFailure.ServiceLinkedRoleCreationNotPermitted", Cause::Denied, false),
            (400, "InvalidVpcID.NotFound", Cause::NotFound, false),
            (400, "DependencyViolation", Cause::InUse, false),
            (400, "InvalidSubnet.Range", Cause::Invalid, false),
            (400, "InvalidGroup.Duplicate", Cause::Rejected, false),
            (500, "InternalError", Cause::Unavailable, true),
            (200, "", Cause::Unavailable, true),
        ] {
            let failure = Failure::answered(status, code, "");
            assert_eq!((failure.cause, failure.in_doubt), (cause, in_doubt), "{code}");
        }
    }

    #[test]
    fn a_denial_reads_the_same_every_time() {
        let failure =
            Failure::answered(403, "UnauthorizedOperation", "No. Encoded authorization failure message: x1");
        let error = AwsError::new(Operation::once("ec2", "CreateVpc"), failure, String::new());
        assert_eq!(error.to_string(), "ec2:CreateVpc is not permitted: UnauthorizedOperation: No.");
    }
}
