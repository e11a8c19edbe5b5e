//! The way to AWS: every call passes a rate limit, has a deadline, is counted, and fails with a
//! typed error.

pub mod arn;
mod config;
mod credentials;
mod error;
mod limits;
mod role;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use aws_config::identity::IdentityCache;
use aws_config::{Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_types::origin::Origin;
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell, Semaphore};
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub use self::config::{SettingError, load_config};
pub use self::error::{AwsError, Cause, Failure};
use self::limits::Limits;
pub use self::role::RoleArn;
use self::role::Session;
use crate::accounts::Place;
use crate::fence::Fence;
use crate::metrics::Metrics;

/// No attempt starts later than this after the call began, so by default a call ends within 50 seconds.
const LAST_ATTEMPT: Duration = Duration::from_secs(30);
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(3).with_jitter();

/// The generated half of an AWS service: turns JSON into an SDK call, and its reply into JSON.
pub trait Service: Send + Sync {
    fn aws(&self) -> &Aws;

    /// Makes one attempt. Callers go through [`Aws::call`].
    fn send(&self, operation: &str, input: Value) -> BoxFuture<'_, Result<Value, Failure>>;
}

/// An AWS action, and whether it is safe to send twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operation {
    /// The prefix of the IAM action, such as `ec2`.
    pub service: &'static str,
    pub name: &'static str,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Read,
    /// A write that changes nothing more when repeated, such as one with a client token.
    Idempotent,
    /// A write that is sent again only if AWS certainly did not act on it.
    Once,
}

impl Operation {
    pub const fn read(service: &'static str, name: &'static str) -> Self {
        Self { service, name, effect: Effect::Read }
    }

    pub const fn idempotent(service: &'static str, name: &'static str) -> Self {
        Self { service, name, effect: Effect::Idempotent }
    }

    pub const fn once(service: &'static str, name: &'static str) -> Self {
        Self { service, name, effect: Effect::Once }
    }
}

impl std::fmt::Display for Operation {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.service, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Account {
    pub id: String,
    pub partition: String,
}

#[derive(Clone, Debug)]
pub struct Tuning {
    /// How long one attempt may take.
    pub deadline: Duration,
    /// Where STS is, if not with the other services.
    pub identity_endpoint: Option<String>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { deadline: Duration::from_secs(20), identity_endpoint: None }
    }
}

/// One account in one region. Clones share their rate limits.
#[derive(Clone)]
pub struct Aws(Arc<Shared>);

struct Shared {
    config: SdkConfig,
    tuning: Tuning,
    is_read_only: bool,
    limits: Arc<Limits>,
    session: Option<Session>,
    metrics: Metrics,
    account: OnceCell<Account>,
    /// Held while STS is asked for the account. It keeps the last failure, and when that came.
    asking: Mutex<Option<(Instant, AwsError)>>,
}

impl Aws {
    pub fn new(config: SdkConfig, metrics: Metrics) -> Self {
        Self::tuned(config, Tuning::default(), metrics)
    }

    pub fn tuned(config: SdkConfig, tuning: Tuning, metrics: Metrics) -> Self {
        Self::at_home(config, tuning, metrics, false)
    }

    /// The same account and region, where every call but a read is refused unsent. So are those of the
    /// places that are reached from it.
    pub fn read_only(&self) -> Self {
        Self::at_home(self.config().clone(), self.0.tuning.clone(), self.0.metrics.clone(), true)
    }

    /// The same, where nothing is sent once the fence has closed.
    pub fn fenced(&self, fence: Fence) -> Self {
        let mut config = self.config().to_builder();
        config.set_http_client(self.config().http_client().map(|client| transport::fenced(client, fence)));
        Self::at_home(config.build(), self.0.tuning.clone(), self.0.metrics.clone(), self.0.is_read_only)
    }

    pub fn is_read_only(&self) -> bool {
        self.0.is_read_only
    }

    fn at_home(config: SdkConfig, tuning: Tuning, metrics: Metrics, is_read_only: bool) -> Self {
        let (limits, session, account, asking) = Default::default();
        Self(Arc::new(Shared { config, tuning, is_read_only, limits, session, metrics, account, asking }))
    }

    /// The way to another place. It shares the rate limits of `neighbour`.
    pub(crate) fn elsewhere(&self, place: &Place, neighbour: Option<&Self>) -> Self {
        let mut config = self.config().to_builder().region(Region::new(place.region.clone()));
        if let Some(endpoint) = &place.endpoint {
            config = config.endpoint_url(endpoint);
            // Or the SDK would prefer AWS_ENDPOINT_URL.
            config.insert_origin("endpoint_url", Origin::shared_config());
        }
        let session = place.role.clone().map(|role| Session::new(role, self.clone()));
        if let Some(session) = &session {
            let keys = SharedCredentialsProvider::new(session.keys.clone());
            config = config.credentials_provider(keys).identity_cache(IdentityCache::no_cache());
        }
        let account = place.role.as_ref().map(|role| &role.account).or(self.known_account());
        Self(Arc::new(Shared {
            config: config.build(),
            tuning: self.0.tuning.clone(),
            is_read_only: self.0.is_read_only,
            limits: neighbour.map(|neighbour| neighbour.0.limits.clone()).unwrap_or_default(),
            session,
            metrics: self.0.metrics.clone(),
            account: OnceCell::new_with(account.cloned()),
            asking: Mutex::default(),
        }))
    }

    /// The turns for routine work in this account and region.
    pub(crate) fn routine(&self) -> &Semaphore {
        &self.0.limits.routine
    }

    pub(crate) fn known_account(&self) -> Option<&Account> {
        self.0.account.get()
    }

    fn sts(&self) -> aws_sdk_sts::Client {
        config::sts(self.config(), self.0.tuning.identity_endpoint.as_deref())
    }

    pub fn config(&self) -> &SdkConfig {
        &self.0.config
    }

    /// How long one attempt at a call may take.
    pub fn deadline(&self) -> Duration {
        self.0.tuning.deadline
    }

    pub fn region(&self) -> &str {
        self.config().region().map_or("", Region::as_ref)
    }

    /// The account behind the credentials. It is asked for on first use, so starting needs no AWS.
    pub async fn account(&self) -> Result<&Account, AwsError> {
        if let Some(account) = self.known_account() {
            return Ok(account);
        }
        // Those who ask together share one call, and its failure too: during an outage, they must not
        // queue behind each other's deadlines.
        let asked = Instant::now();
        let mut last_failure = self.0.asking.lock().await;
        if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| *at > asked) {
            return Err(error.clone());
        }
        let account = self.0.account.get_or_try_init(|| self.ask_account()).await;
        account.inspect_err(|error| *last_failure = Some((Instant::now(), error.clone())))
    }

    async fn ask_account(&self) -> Result<Account, AwsError> {
        const GET_CALLER_IDENTITY: Operation = Operation::read("sts", "GetCallerIdentity");
        let sts = self.sts();
        let identity = self.call(GET_CALLER_IDENTITY, || sts.get_caller_identity().send()).await?;
        let partition =
            identity.arn().and_then(arn::Arn::parse).map_or("aws", |arn| arn.partition).to_owned();
        let id = identity
            .account
            .ok_or_else(|| AwsError::bad_reply(GET_CALLER_IDENTITY, "it names no account"))?;
        Ok(Account { id, partition })
    }

    /// Runs `attempt` until it succeeds, fails for good, or runs out of retries or time.
    pub async fn call<T, E, F>(&self, operation: Operation, attempt: impl FnMut() -> F) -> Result<T, AwsError>
    where
        F: Future<Output = Result<T, E>>,
        E: Into<Failure>,
    {
        if self.0.is_read_only && operation.effect != Effect::Read {
            return Err(AwsError::bad_request(operation, "this keelson only reads"));
        }
        if let Some(session) = &self.0.session {
            Box::pin(session.renew()).await?;
        }
        let outcome = self.call_as_signed(operation, attempt).await;
        if let (Some(session), Err(AwsError { cause: Cause::Credentials, .. })) = (&self.0.session, &outcome)
        {
            session.discard();
        }
        outcome
    }

    async fn call_as_signed<T, E, F>(
        &self,
        operation: Operation,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, AwsError>
    where
        F: Future<Output = Result<T, E>>,
        E: Into<Failure>,
    {
        let last_start = Instant::now() + LAST_ATTEMPT;
        let mut delays = RETRIES.build();
        let mut in_doubt = false;
        loop {
            let mut failure = match timeout_at(last_start, self.0.limits.admit(operation)).await {
                Err(_) => Failure::queued_too_long(),
                Ok(()) => match self.attempt(operation, attempt()).await {
                    Ok(reply) => return Ok(reply),
                    Err(failure) => failure,
                },
            };
            // A refusal of a later attempt says nothing about an earlier one.
            in_doubt |= failure.in_doubt;
            failure.in_doubt = in_doubt;
            let may_repeat = failure.cause.is_passing() && !(in_doubt && operation.effect == Effect::Once);
            match delays.next().filter(|delay| may_repeat && Instant::now() + *delay < last_start) {
                Some(delay) => sleep(delay).await,
                None => return Err(AwsError::new(operation, failure, self.endpoint_name(operation))),
            }
        }
    }

    async fn attempt<T, E: Into<Failure>>(
        &self,
        operation: Operation,
        sent: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        self.0.metrics.count_aws_call(operation);
        let outcome = match timeout(self.0.tuning.deadline, sent).await {
            Ok(outcome) => outcome.map_err(Into::into),
            Err(_) => Err(Failure::timed_out(self.0.tuning.deadline)),
        };
        outcome.inspect_err(|failure| self.0.metrics.count_aws_error(operation, failure.status))
    }

    fn endpoint_name(&self, operation: Operation) -> String {
        let identity = self.0.tuning.identity_endpoint.as_deref().filter(|_| operation.service == "sts");
        identity
            .or(self.config().endpoint_url())
            .map_or_else(|| format!("its endpoint for {}", self.region()), str::to_owned)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::fixture;

    async fn attempts_and_error(operation: Operation, replies: &[(u16, &str)]) -> (usize, AwsError) {
        let attempts = Cell::new(0);
        let call = || {
            let (status, code) = replies[attempts.replace(attempts.get() + 1).min(replies.len() - 1)];
            async move { Err::<(), _>(Failure::answered(status, code, "no")) }
        };
        let error = fixture::aws().call(operation, call).await.unwrap_err();
        (attempts.get(), error)
    }

    #[tokio::test(start_paused = true)]
    async fn a_create_without_a_token_is_not_repeated_once_it_may_have_happened() {
        let replies = [(503, "RequestLimitExceeded"), (500, "InternalError")];
        let (attempts, error) = attempts_and_error(Operation::once("ec2", "CreateVpc"), &replies).await;
        assert_eq!((attempts, error.cause, error.in_doubt), (2, Cause::Unavailable, true));
    }

    #[tokio::test(start_paused = true)]
    async fn a_later_refusal_does_not_lift_the_doubt_of_an_earlier_attempt() {
        let replies = [(500, "InternalError"), (403, "UnauthorizedOperation")];
        let (attempts, error) =
            attempts_and_error(Operation::idempotent("ec2", "RunInstances"), &replies).await;
        assert_eq!((attempts, error.cause, error.in_doubt), (2, Cause::Denied, true));
    }

    #[tokio::test]
    async fn a_read_only_account_sends_reads_alone_wherever_they_go() {
        let home = fixture::aws().read_only();
        let place = Place { region: "eu-west-1".into(), ..Place::home(&home) };
        for aws in [home.elsewhere(&place, None), home] {
            let send = || async { Ok::<_, Failure>(()) };
            assert!(aws.call(Operation::read("ec2", "DescribeVpcs"), send).await.is_ok());
            assert!(aws.call(Operation::idempotent("ec2", "CreateTags"), send).await.is_err());
            assert!(aws.call(Operation::once("ec2", "CreateVpc"), send).await.is_err());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_hanging_call_ends_within_a_minute_and_names_the_action() {
        let started = Instant::now();
        let hang = std::future::pending::<Result<(), Failure>>;
        let error = fixture::aws().call(Operation::read("ssm", "GetParameter"), hang).await.unwrap_err();
        assert!(started.elapsed() < Duration::from_secs(60));
        assert_eq!(
            error.to_string(),
            "ssm:GetParameter timed out at its endpoint for us-east-1: no reply in 20 s"
        );
    }
}
