//! Where a policy is to hold, and the ARNs that users give.

use std::str::FromStr;

use anyhow::{Result, ensure};
use keelson_runtime::aws::arn;

#[derive(Debug, PartialEq)]
pub struct Partition {
    pub name: &'static str,
    region_prefix: &'static str,
    dns_suffix: &'static str,
    /// Where IAM's one endpoint is.
    pub iam_region: &'static str,
}

/// The last has every region that the others do not.
static PARTITIONS: [Partition; 8] = [
    Partition {
        name: "aws-cn",
        region_prefix: "cn-",
        dns_suffix: "amazonaws.com.cn",
        iam_region: "cn-north-1",
    },
    Partition {
        name: "aws-us-gov",
        region_prefix: "us-gov-",
        dns_suffix: "amazonaws.com",
        iam_region: "us-gov-west-1",
    },
    Partition {
        name: "aws-eusc",
        region_prefix: "eusc-",
        dns_suffix: "amazonaws.eu",
        iam_region: "eusc-de-east-1",
    },
    Partition {
        name: "aws-iso",
        region_prefix: "us-iso-",
        dns_suffix: "c2s.ic.gov",
        iam_region: "us-iso-east-1",
    },
    Partition {
        name: "aws-iso-b",
        region_prefix: "us-isob-",
        dns_suffix: "sc2s.sgov.gov",
        iam_region: "us-isob-east-1",
    },
    Partition {
        name: "aws-iso-e",
        region_prefix: "eu-isoe-",
        dns_suffix: "cloud.adc-e.uk",
        iam_region: "eu-isoe-west-1",
    },
    Partition {
        name: "aws-iso-f",
        region_prefix: "us-isof-",
        dns_suffix: "csp.hci.ic.gov",
        iam_region: "us-isof-south-1",
    },
    Partition { name: "aws", region_prefix: "", dns_suffix: "amazonaws.com", iam_region: "us-east-1" },
];

impl Partition {
    pub fn named(name: &str) -> Result<&'static Self, String> {
        let known = || PARTITIONS.iter().map(|it| it.name).collect::<Vec<_>>().join(", ");
        PARTITIONS.iter().find(|it| it.name == name).ok_or_else(|| format!("the partitions are {}", known()))
    }

    pub fn of(region: &str) -> &'static Self {
        let [others @ .., rest] = &PARTITIONS;
        others.iter().find(|it| region.starts_with(it.region_prefix)).unwrap_or(rest)
    }
}

/// In a template, these are CloudFormation's variables.
#[derive(Debug)]
pub struct Place {
    pub partition: String,
    pub dns_suffix: String,
    /// `*` for any.
    pub account: String,
    /// With none, any.
    pub regions: Vec<String>,
    pub cluster: Option<String>,
}

impl Place {
    /// In the partition given, else that of the regions.
    pub fn new(partition: Option<&'static Partition>, regions: &[String]) -> Result<Self> {
        let partition =
            partition.unwrap_or_else(|| Partition::of(regions.first().map_or("", String::as_str)));
        for region in regions {
            let own = Partition::of(region);
            ensure!(
                own == partition,
                "the region {region} is in the partition {}, not {}",
                own.name,
                partition.name
            );
        }
        Ok(Self {
            partition: partition.name.to_owned(),
            dns_suffix: partition.dns_suffix.to_owned(),
            account: "*".to_owned(),
            regions: regions.to_vec(),
            cluster: None,
        })
    }

    pub fn fill(&self, text: &str) -> String {
        text.replace("{partition}", &self.partition)
            .replace("{dnsSuffix}", &self.dns_suffix)
            .replace("{account}", &self.account)
    }
}

/// An ARN that may have wildcards. It has no character that means anything to IAM or CloudFormation besides.
#[derive(Clone, Debug)]
pub struct Arn {
    pub text: String,
    pub partition: String,
    /// Its service and resource, as `iam:role/name`.
    pub what: String,
}

impl FromStr for Arn {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.len() > 2048
            || !text.chars().all(|it| it.is_ascii_alphanumeric() || "+=,.@_-/:*?".contains(it))
        {
            return Err("an ARN has at most 2048 letters, digits and +=,.@_-/:*?");
        }
        match arn::Arn::parse(text) {
            Some(arn::Arn { partition, service, resource, .. }) if !resource.is_empty() => Ok(Self {
                text: text.to_owned(),
                partition: partition.to_owned(),
                what: format!("{service}:{resource}"),
            }),
            _ => Err("it must be an ARN, such as arn:aws:iam::111122223333:role/name"),
        }
    }
}
