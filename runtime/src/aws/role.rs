//! Acting as another IAM role. The SDK's own provider would call STS outside the rate limits, and
//! report its refusal as missing credentials.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use tokio::time::Instant;

use super::arn::{Arn, is_account_id};
use super::{Account, Aws, AwsError, Operation};
use crate::util::lock;

const ASSUME_ROLE: Operation = Operation::read("sts", "AssumeRole");
const SESSION_NAME: &str = "keelson";
/// Credentials are renewed this long before they expire.
const RENEW_BEFORE: Duration = Duration::from_secs(600);
/// If that fails, they serve on while they would outlast a call.
const USABLE_UNTIL: Duration = Duration::from_secs(180);
/// A failure answers for this long, so that a thousand objects do not each ask STS in turn.
const FAILURE_HOLDS: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RoleArn {
    arn: String,
    pub account: Account,
}

impl FromStr for RoleArn {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let arn = text.trim();
        match Arn::parse(arn).filter(Arn::is_role) {
            Some(Arn { partition, account: id, .. }) if is_account_id(id) => {
                let account = Account { id: id.to_owned(), partition: partition.to_owned() };
                Ok(Self { arn: arn.to_owned(), account })
            }
            _ => Err("is not a role's ARN such as arn:aws:iam::111122223333:role/name"),
        }
    }
}

impl fmt::Display for RoleArn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.arn)
    }
}

/// The latest credentials of a role, for the SDK to sign with.
#[derive(Clone, Debug, Default)]
pub(super) struct Keys(Arc<Mutex<Option<Credentials>>>);

impl ProvideCredentials for Keys {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        let unassumed = || CredentialsError::not_loaded("the role's credentials are being renewed");
        future::ProvideCredentials::ready(lock(&self.0).clone().ok_or_else(unassumed))
    }
}

impl Keys {
    fn outlast(&self, margin: Duration) -> bool {
        lock(&self.0)
            .as_ref()
            .and_then(Credentials::expiry)
            .is_some_and(|end| end > SystemTime::now() + margin)
    }
}

pub(super) struct Session {
    pub keys: Keys,
    role: RoleArn,
    /// Whose credentials ask for the role's.
    source: Aws,
    last_failure: tokio::sync::Mutex<Option<(Instant, AwsError)>>,
}

impl Session {
    pub fn new(role: RoleArn, source: Aws) -> Self {
        Self { keys: Keys::default(), role, source, last_failure: Default::default() }
    }

    /// Makes sure that the keys will do for one call.
    pub async fn renew(&self) -> Result<(), AwsError> {
        if self.keys.outlast(RENEW_BEFORE) {
            return Ok(());
        }
        let mut last_failure = self.last_failure.lock().await;
        let holds = last_failure.as_ref().is_some_and(|(at, _)| at.elapsed() < FAILURE_HOLDS);
        if !holds && !self.keys.outlast(RENEW_BEFORE) {
            *last_failure = self.assume().await.err().map(|error| (Instant::now(), error));
        }
        match &*last_failure {
            Some((_, error)) if !self.keys.outlast(USABLE_UNTIL) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// For keys that AWS no longer accepts.
    pub fn discard(&self) {
        *lock(&self.keys.0) = None;
    }

    async fn assume(&self) -> Result<(), AwsError> {
        let request =
            self.source.sts().assume_role().role_arn(&self.role.arn).role_session_name(SESSION_NAME);
        let reply = self.source.call_as_signed(ASSUME_ROLE, || Box::pin(request.clone().send())).await;
        let lacking = || AwsError::bad_reply(ASSUME_ROLE, "it has no credentials");
        let given = reply.and_then(|reply| reply.credentials.ok_or_else(lacking)).map_err(|mut error| {
            // Whatever STS did, the call that needs the role was never sent.
            error.in_doubt = false;
            error.message = format!("{} (for the role {})", error.message, self.role);
            error
        })?;
        let (token, expiry) = (Some(given.session_token), SystemTime::try_from(given.expiration).ok());
        *lock(&self.keys.0) =
            Some(Credentials::new(given.access_key_id, given.secret_access_key, token, expiry, "AssumeRole"));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_role_has_an_arn_that_can_be_assumed() {
        let role: RoleArn = "arn:aws-cn:iam::111122223333:role/path/name\n".parse().unwrap();
        assert_eq!(role.account, Account { id: "111122223333".into(), partition: "aws-cn".into() });
        for text in ["", "admin", "arn:aws:iam::111122223333:user/name", "arn:aws:iam::1:role/name"] {
            assert!(text.parse::<RoleArn>().is_err(), "{text}");
        }
    }
}
