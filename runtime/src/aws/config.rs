//! Reading the AWS settings.

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};

use super::{credentials, transport};

/// A variable cannot be used. The text names it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingError(pub(super) String);

/// Reads the usual AWS settings. The arguments outrank the environment and the profile.
pub async fn load_config(
    region: Option<String>,
    endpoint: Option<String>,
    identity_endpoint: Option<&str>,
) -> Result<SdkConfig, SettingError> {
    // The SDK's own retries would bypass the rate limits, and repeat creates that have no token.
    let mut loader = aws_config::defaults(BehaviorVersion::v2026_12_14())
        .retry_config(RetryConfig::disabled())
        .http_client(transport::from_environment()?);
    if let Some(region) = region {
        loader = loader.region(Region::new(region));
    }
    if let Some(endpoint) = endpoint {
        loader = loader.endpoint_url(endpoint);
    }
    let config = loader.load().await;
    let mut unsigned = config.to_builder();
    unsigned.set_credentials_provider(None);
    Ok(match credentials::of_pod(&config, sts(&unsigned.build(), identity_endpoint)) {
        Some(provider) => config.into_builder().credentials_provider(provider).build(),
        None => config,
    })
}

pub(super) fn sts(config: &SdkConfig, endpoint: Option<&str>) -> aws_sdk_sts::Client {
    let mut config = aws_sdk_sts::config::Builder::from(config);
    if let Some(endpoint) = endpoint {
        config = config.endpoint_url(endpoint);
    }
    aws_sdk_sts::Client::from_conf(config.build())
}
