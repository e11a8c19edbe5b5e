//! `keelson prices`: a fresh price table, made where AWS's Pricing API can be reached for a controller where it cannot.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use keelson_autoscaler::PriceList;
use keelson_runtime::aws::Cause;

use crate::account::Account;
use crate::terminal::note;
use crate::terminal::say;

pub async fn run(options: Account) -> Result<()> {
    let mut aws = options.connect(None).await?;
    let region = &aws.region().to_owned();
    let list = PriceList::of(region)
        .map_err(|why| anyhow!("{why}; write a table with the columns name and usd_per_hour yourself"))?;
    if list.is_in_another_partition() {
        // A role must be assumed there too.
        aws = options.connect(Some(list.served_from)).await?;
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
        note("the prices are in yuan, whatever the column is called");
    }
    Ok(())
}
