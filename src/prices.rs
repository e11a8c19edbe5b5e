//! `keelson prices`: a fresh price table, made where AWS's Pricing API can be reached for a controller where it cannot.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use keelson_autoscaler::PriceList;
use keelson_runtime::accounts::{check_endpoint, is_region};
use keelson_runtime::aws::{self, Aws, Cause};

use crate::terminal::say;

#[derive(clap::Args)]
pub struct Options {
    /// The region whose prices to print [default: AWS_REGION, or the AWS profile's]
    #[arg(long, value_name = "REGION")]
    aws_region: Option<String>,

    /// Send every AWS call here [default: AWS_ENDPOINT_URL, or AWS itself]
    #[arg(long, value_name = "URL")]
    aws_endpoint_url: Option<String>,
}

pub async fn run(options: Options) -> Result<()> {
    let connect = async |region| {
        let config = aws::load_config(region, options.aws_endpoint_url.clone(), None).await?;
        anyhow::Ok(Aws::new(config, Default::default()))
    };
    let mut aws = connect(options.aws_region.clone()).await?;
    let region = &aws.region().to_owned();
    ensure!(!region.is_empty(), "no AWS region: pass --aws-region or set AWS_REGION");
    ensure!(is_region(region), "the AWS region {region:?} is not a name such as us-east-1");
    if let Some(url) = aws.config().endpoint_url() {
        check_endpoint(url, true).map_err(|why| anyhow!("the AWS endpoint {url:?} {why}"))?;
    }
    let list = PriceList::of(region)
        .map_err(|why| anyhow!("{why}; write a table with the columns name and usd_per_hour yourself"))?;
    if list.is_in_another_partition() {
        // A role must be assumed there too.
        aws = connect(Some(list.served_from.to_owned())).await?;
    }
    let table = keelson_autoscaler::price_table(Arc::new(keelson_ec2::Ec2::new(aws)), &list).await;
    say(&table.map_err(|error| match error.cause {
        Cause::Credentials if list.is_in_another_partition() => anyhow!(
            "GovCloud has no Pricing API, so its prices are read from {}, with the credentials of a commercial \
             account: {error}",
            list.served_from
        ),
        _ => error.into(),
    })?);
    if list.is_in_yuan() {
        eprintln!("note: the prices are in yuan, whatever the column is called");
    }
    Ok(())
}
