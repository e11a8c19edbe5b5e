//! The way to AWS for the commands that need no cluster.

use anyhow::{Result, anyhow, ensure};
use keelson_runtime::accounts::{check_endpoint, is_region};
use keelson_runtime::aws::{self, Aws};

#[derive(clap::Args)]
pub struct Account {
    /// The AWS region [default: AWS_REGION, or the AWS profile's]
    #[arg(long, value_name = "REGION")]
    aws_region: Option<String>,

    /// Send every AWS call here [default: AWS_ENDPOINT_URL, or AWS itself]
    #[arg(long, value_name = "URL")]
    aws_endpoint_url: Option<String>,
}

impl Account {
    /// `region` outranks the flag.
    pub async fn connect(&self, region: Option<&str>) -> Result<Aws> {
        let region = region.map(str::to_owned).or(self.aws_region.clone());
        let aws = Aws::new(
            aws::load_config(region, self.aws_endpoint_url.clone(), None).await?,
            Default::default(),
        );
        checked(aws)
    }
}

/// Refuses a region or an endpoint that no call could use.
pub fn checked(aws: Aws) -> Result<Aws> {
    let region = aws.region();
    ensure!(!region.is_empty(), "no AWS region: pass --aws-region or set AWS_REGION");
    ensure!(is_region(region), "the AWS region {region:?} is not a name such as us-east-1");
    if let Some(url) = aws.config().endpoint_url() {
        // Whoever sets this one runs the command, and needs no second switch for an emulator.
        check_endpoint(url, true).map_err(|why| anyhow!("the AWS endpoint {url:?} {why}"))?;
    }
    Ok(aws)
}
