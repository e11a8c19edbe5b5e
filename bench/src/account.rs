//! The emulated account: where nodes go, and what those that run there cost.

use std::collections::HashMap;

use anyhow::{Context, Result};
use keelson_sandbox::Gateway;
use keelson_sandbox::fixtures::{NodeNetwork, discoverable_subnet};
use serde::Deserialize;

use crate::network::ZONES;

const PRICES: &str = include_str!("../../autoscaler/planner/data/instance-types.csv");

/// A subnet in each zone and a security group, tagged for the node class to find.
pub async fn create_node_network(gateway: &Gateway) -> Result<()> {
    let network = NodeNetwork::create(gateway).await?;
    for (index, zone) in ZONES.into_iter().enumerate() {
        discoverable_subnet(gateway, &network.vpc, zone, &format!("10.0.{}.0/18", index * 64)).await?;
    }
    Ok(())
}

pub struct Fleet {
    pub instances: f64,
    pub dollars_an_hour: f64,
}

impl Fleet {
    /// Every running instance, with or without a node or a pod.
    pub async fn running(gateway: &Gateway) -> Result<Self> {
        let (mut types, mut token) = (Vec::new(), String::new());
        loop {
            let mut request = vec![("Filter.1.Name", "instance-state-name"), ("Filter.1.Value.1", "running")];
            request.extend((!token.is_empty()).then_some(("NextToken", token.as_str())));
            let page = gateway.ec2("DescribeInstances", &request).await?;
            let found = page.texts("reservationSet/item/instancesSet/item/instanceType");
            types.extend(found.into_iter().map(str::to_owned));
            token = page.text("nextToken").to_owned();
            if token.is_empty() {
                return Self::of(&types);
            }
        }
    }

    fn of(types: &[String]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Row {
            name: String,
            usd_per_hour: Option<f64>,
        }

        let mut prices = HashMap::new();
        for row in csv::ReaderBuilder::new().comment(Some(b'#')).from_reader(PRICES.as_bytes()).deserialize()
        {
            let Row { name, usd_per_hour } = row?;
            prices.extend(usd_per_hour.map(|price| (name, price)));
        }
        let price =
            |name: &String| prices.get(name).with_context(|| format!("the table has no price for {name}"));
        Ok(Self {
            instances: types.len() as f64,
            dollars_an_hour: types.iter().map(price).sum::<Result<_>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleet_costs_the_sum_of_its_list_prices_and_nothing_is_free() {
        let fleet = Fleet::of(&["m5.large", "m5.large", "c5.large"].map(String::from)).unwrap();
        assert!((fleet.dollars_an_hour - (2.0 * 0.096 + 0.085)).abs() < 1e-9);
        assert!(Fleet::of(&["m0.none".to_owned()]).is_err());
    }
}
