//! Linux prices: on demand from the Pricing API, spot from EC2's history.

use std::collections::HashMap;
use std::time::SystemTime;

use aws_sdk_pricing::config::Region;
use aws_sdk_pricing::types::{Filter, FilterType};
use keelson_planner::Price;
use keelson_runtime::aws::{AwsError, Operation};
use serde_json::Value;

use super::Cloud;

const GET_PRODUCTS: Operation = Operation::read("pricing", "GetProducts");

/// By instance type, then zone.
pub type SpotPrices = HashMap<String, HashMap<String, Price>>;

/// Where AWS publishes a region's on-demand prices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PriceList {
    region: String,
    /// The Pricing API is served from a few regions only.
    pub served_from: &'static str,
    currency: &'static str,
}

impl PriceList {
    pub fn of(region: &str) -> Result<Self, String> {
        let (area, rest) = region.split_once('-').unwrap_or_default();
        let (served_from, currency) = match area {
            _ if area == "eusc" || rest.starts_with("iso") => {
                return Err(format!("keelson knows no price list for the partition of {region}"));
            }
            "cn" => ("cn-northwest-1", "CNY"),
            "ap" => ("ap-south-1", "USD"),
            "eu" => ("eu-central-1", "USD"),
            _ => ("us-east-1", "USD"),
        };
        Ok(Self { region: region.to_owned(), served_from, currency })
    }

    /// GovCloud's prices are in the commercial partition, which does not take its credentials.
    pub fn is_in_another_partition(&self) -> bool {
        self.region.starts_with("us-gov-")
    }

    pub fn is_in_yuan(&self) -> bool {
        self.currency == "CNY"
    }
}

impl Cloud {
    pub async fn on_demand_prices(&self, list: &PriceList) -> Result<HashMap<String, Price>, AwsError> {
        let config = self.aws.config().to_builder().region(Region::new(list.served_from)).build();
        let client = aws_sdk_pricing::Client::new(&config);
        let (metal, shared) = tokio::try_join!(
            self.products(&client, list, "Dedicated", "Compute Instance (bare metal)"),
            self.products(&client, list, "Shared", "Compute Instance"),
        )?;
        if shared.is_empty() {
            return Err(AwsError::bad_reply(GET_PRODUCTS, &format!("it lists no price for {}", list.region)));
        }
        Ok(metal.into_iter().chain(shared).collect())
    }

    pub async fn spot_prices(&self) -> Result<SpotPrices, AwsError> {
        let request =
            self.ec2.describe_spot_price_history().start_time(SystemTime::now().into()).max_results(1000);
        let request =
            request.product_descriptions("Linux/UNIX").product_descriptions("Linux/UNIX (Amazon VPC)");
        let send = |token| request.clone().set_next_token(token).send();
        let operation = Operation::read("ec2", "DescribeSpotPriceHistory");
        let mut history = self
            .pages(operation, send, |reply| (reply.spot_price_history.unwrap_or_default(), reply.next_token))
            .await?;
        history.sort_by_key(|entry| entry.timestamp);
        let mut prices = SpotPrices::new();
        for entry in history {
            let price = entry.spot_price().and_then(|price| price.parse().ok());
            if let (Some(name), Some(zone), Some(price)) =
                (entry.instance_type, entry.availability_zone, price)
            {
                prices.entry(name.as_str().to_owned()).or_default().insert(zone, price);
            }
        }
        if prices.is_empty() { Err(AwsError::bad_reply(operation, "it lists no price")) } else { Ok(prices) }
    }

    async fn products(
        &self,
        client: &aws_sdk_pricing::Client,
        list: &PriceList,
        tenancy: &str,
        family: &str,
    ) -> Result<Vec<(String, Price)>, AwsError> {
        let terms = [
            ("regionCode", list.region.as_str()),
            ("operatingSystem", "Linux"),
            ("preInstalledSw", "NA"),
            ("capacitystatus", "Used"),
            ("marketoption", "OnDemand"),
            ("tenancy", tenancy),
            ("productFamily", family),
        ];
        let filters = terms
            .map(|(field, value)| Filter::builder().r#type(FilterType::TermMatch).field(field).value(value));
        let filters = filters.into_iter().map(|filter| filter.build()).collect::<Result<_, _>>();
        let filters = filters.map_err(|error| AwsError::bad_request(GET_PRODUCTS, &error.to_string()))?;
        let request = client.get_products().service_code("AmazonEC2").set_filters(Some(filters));
        let send = |token| request.clone().set_next_token(token).send();
        self.pages(GET_PRODUCTS, send, |reply| {
            (
                reply
                    .price_list()
                    .iter()
                    .filter_map(|product| on_demand_price(product, list.currency))
                    .collect(),
                reply.next_token,
            )
        })
        .await
    }
}

fn on_demand_price(product: &str, currency: &str) -> Option<(String, Price)> {
    let product: Value = serde_json::from_str(product).ok()?;
    let terms = product["terms"]["OnDemand"].as_object()?.values();
    let dimensions =
        terms.filter_map(|term| term["priceDimensions"].as_object()).flat_map(|all| all.values());
    let mut prices =
        dimensions.filter_map(|dimension| dimension["pricePerUnit"][currency].as_str()?.parse().ok());
    let price = prices.find(|price| *price > Price::ZERO)?;
    Some((product["product"]["attributes"]["instanceType"].as_str()?.to_owned(), price))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_product_gives_its_hourly_price_unless_that_is_zero() {
        let product = |usd: &str| {
            let terms =
                json!({"OnDemand": {"a": {"priceDimensions": {"b": {"pricePerUnit": {"USD": usd}}}}}});
            json!({"product": {"attributes": {"instanceType": "m5.large"}}, "terms": terms}).to_string()
        };
        assert_eq!(
            on_demand_price(&product("0.0960000000"), "USD"),
            Some(("m5.large".into(), "0.096".parse().unwrap()))
        );
        assert_eq!(on_demand_price(&product("0.0000000000"), "USD"), None);
        assert_eq!(on_demand_price(&product("0.096"), "CNY"), None);
        assert_eq!(on_demand_price("[not json", "USD"), None);
    }

    #[test]
    fn prices_are_asked_of_the_nearest_region_that_has_them() {
        let asked = ["eu-west-1", "ap-northeast-1", "sa-east-1", "us-gov-west-1", "cn-north-1"];
        let asked = asked.map(|region| PriceList::of(region).unwrap().served_from);
        assert_eq!(asked, ["eu-central-1", "ap-south-1", "us-east-1", "us-east-1", "cn-northwest-1"]);
        for region in ["us-isob-east-1", "eu-isoe-west-1", "eusc-de-east-1"] {
            assert!(PriceList::of(region).unwrap_err().ends_with(region));
        }
    }
}
