//! The controller's own credentials: the SDK's usual sources, with failures that name the source.

use std::time::SystemTime;

use aws_config::SdkConfig;
use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{self, ProvideCredentials, SharedCredentialsProvider, future};
use aws_credential_types::{Credentials, StaticStabilityEligible};

use super::{Cause, Failure};
use crate::util::root_cause;
use crate::util::variable;

/// IRSA. The SDK's own provider ignores endpoints that flags give, and its errors hold a request ID,
/// which would make conditions flap.
#[derive(Debug)]
struct WebIdentity {
    sts: aws_sdk_sts::Client,
    role: String,
    token_file: String,
}

/// The SDK's chain, in a pod to which EKS has given a Pod Identity.
#[derive(Debug)]
struct PodIdentity {
    chain: SharedCredentialsProvider,
    agent: String,
    token_file: String,
}

/// Nothing if the SDK's chain will do. As there, keys in variables and in a profile come first.
pub(super) fn of_pod(config: &SdkConfig, sts: aws_sdk_sts::Client) -> Option<SharedCredentialsProvider> {
    let Some((role, token_file)) = variable("AWS_ROLE_ARN").zip(variable("AWS_WEB_IDENTITY_TOKEN_FILE"))
    else {
        return Some(SharedCredentialsProvider::new(PodIdentity {
            chain: config.credentials_provider()?,
            agent: variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")?,
            token_file: variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")?,
        }));
    };
    let settings = ProviderConfig::without_region()
        .with_region(config.region().cloned())
        .with_http_client(config.http_client()?);
    let chain =
        CredentialsProviderChain::first_try("Environment", EnvironmentVariableCredentialsProvider::new())
            .or_else("Profile", ProfileFileCredentialsProvider::builder().configure(&settings).build())
            .or_else("WebIdentityToken", WebIdentity { sts, role, token_file });
    Some(SharedCredentialsProvider::new(chain))
}

impl WebIdentity {
    async fn exchange(&self) -> provider::Result {
        let said = |why: &str| format!("IRSA cannot assume {}: {why}", self.role);
        // The kubelet replaces the token before it expires.
        let token = tokio::fs::read_to_string(&self.token_file).await.map_err(|error| {
            CredentialsError::provider_error(said(&format!("cannot read {}: {error}", self.token_file)))
        })?;
        let session = variable("AWS_ROLE_SESSION_NAME").unwrap_or_else(|| "keelson".to_owned());
        let request =
            self.sts.assume_role_with_web_identity().role_arn(&self.role).role_session_name(session);
        let reply = Box::pin(request.web_identity_token(token.trim()).send()).await.map_err(|error| {
            let failure = Failure::from(error);
            match failure.cause {
                Cause::Denied => CredentialsError::non_recoverable(said(&format!(
                    "{failure}; the role's trust policy must name this cluster, namespace and ServiceAccount"
                ))),
                _ => CredentialsError::provider_error(said(&format!("STS: {failure}"))),
            }
        })?;
        let given =
            reply.credentials.ok_or_else(|| CredentialsError::provider_error(said("STS gave no keys")))?;
        let (token, expiry) = (Some(given.session_token), SystemTime::try_from(given.expiration).ok());
        let mut keys = Credentials::new(given.access_key_id, given.secret_access_key, token, expiry, "IRSA");
        // With this the SDK renews them early, and keeps them through an outage of STS.
        keys.set_property(StaticStabilityEligible::default());
        Ok(keys)
    }
}

impl ProvideCredentials for WebIdentity {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(self.exchange())
    }
}

impl ProvideCredentials for PodIdentity {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.chain.provide_credentials().await.map_err(|error| {
                let (agent, file, why) = (&self.agent, &self.token_file, root_cause(&error));
                CredentialsError::provider_error(format!("Pod Identity (agent {agent}, token {file}): {why}"))
            })
        })
    }
}
