//! Every call to AWS. Nothing here decides anything: it turns plain values into requests and replies
//! into plain values. Only actions in Karpenter's stock IAM policy are used, but for tags in place and
//! a preview's look at a role.

mod dry_run;
mod fleet;
mod instance_types;
mod lookups;
mod managed;
mod notices;
mod prices;
mod profiles;
mod tagging;

use std::sync::Arc;

use aws_sdk_ec2::types::Filter;
use keelson_runtime::aws::{Aws, AwsError, Failure, Operation, Service};
use keelson_runtime::manager::Manager;

pub use self::dry_run::Trial;
pub use self::fleet::{FleetError, FleetReply, FleetRequest, Override};
pub use self::instance_types::ListedType;
pub use self::lookups::{Image, PlacementGroup, Reservation, Subnet};
pub use self::managed::{Instance, Template};
pub use self::notices::{Message, Trouble, ZonalShift};
pub use self::prices::{PriceList, SpotPrices};
pub use self::profiles::Profile;
pub use self::tagging::Attachments;

/// A list that has not ended after this many pages is taken to be going round in circles.
const MOST_PAGES: usize = 1000;

#[derive(Clone)]
pub struct Cloud {
    aws: Aws,
    ec2: aws_sdk_ec2::Client,
    eks: aws_sdk_eks::Client,
    iam: aws_sdk_iam::Client,
    sqs: aws_sdk_sqs::Client,
    ssm: aws_sdk_ssm::Client,
    zonal_shift: aws_sdk_arczonalshift::Client,
    templates: Manager,
    instances: Manager,
}

impl Cloud {
    pub fn new(service: Arc<dyn Service>) -> Self {
        let aws = service.aws().clone();
        Self {
            ec2: aws_sdk_ec2::Client::new(aws.config()),
            eks: aws_sdk_eks::Client::new(aws.config()),
            iam: aws_sdk_iam::Client::new(aws.config()),
            sqs: aws_sdk_sqs::Client::new(aws.config()),
            ssm: aws_sdk_ssm::Client::new(aws.config()),
            zonal_shift: aws_sdk_arczonalshift::Client::new(aws.config()),
            templates: Manager::new(&keelson_ec2::launch_template::KIND, service.clone()),
            instances: Manager::new(&keelson_ec2::instance::KIND, service),
            aws,
        }
    }

    pub fn region(&self) -> &str {
        self.aws.region()
    }

    /// An SDK call's future takes tens of kilobytes. Joined and nested unboxed, they overflow a thread's stack.
    async fn call<T, E, F>(&self, operation: Operation, send: impl Fn() -> F) -> Result<T, AwsError>
    where
        F: Future<Output = Result<T, E>>,
        E: Into<Failure>,
    {
        self.aws.call(operation, || Box::pin(send())).await
    }

    /// A whole list. `send` takes a page's token; `read` returns a reply's items and the next token.
    async fn pages<Reply, Item, E, F>(
        &self,
        operation: Operation,
        send: impl Fn(Option<String>) -> F,
        read: impl Fn(Reply) -> (Vec<Item>, Option<String>),
    ) -> Result<Vec<Item>, AwsError>
    where
        F: Future<Output = Result<Reply, E>>,
        E: Into<Failure>,
    {
        let (mut items, mut token) = (Vec::new(), None);
        for _ in 0..MOST_PAGES {
            let (page, next) = read(self.call(operation, || send(token.clone())).await?);
            items.extend(page);
            token = next.filter(|next| !next.is_empty());
            if token.is_none() {
                return Ok(items);
            }
        }
        Err(AwsError::bad_reply(operation, &format!("the list did not end in {MOST_PAGES} pages")))
    }
}

fn sdk_filters(filters: &[(String, String)]) -> Option<Vec<Filter>> {
    let filter = |(name, value): &(String, String)| Filter::builder().name(name).values(value).build();
    (!filters.is_empty()).then(|| filters.iter().map(filter).collect())
}
