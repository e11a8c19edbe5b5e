//! EC2's instance types, as moto describes them, with their zones and prices.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::upstream::Upstream;
use super::xml::Element;

const PRICES: &str = include_str!("../../../autoscaler/planner/data/instance-types.csv");

pub(crate) struct Catalogue {
    pub types: BTreeMap<String, InstanceType>,
    /// From each zone's name to its ID.
    pub zones: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct InstanceType {
    pub name: String,
    pub architectures: Vec<String>,
    pub virtualization_types: Vec<String>,
    pub vcpus: u64,
    pub memory_mib: u64,
    /// On the default network card.
    pub interfaces: u64,
    pub addresses_per_interface: u64,
    pub zones: Vec<String>,
    #[serde(skip)]
    pub on_demand_price: Option<f64>,
    /// Its item in a DescribeInstanceTypes reply.
    #[serde(skip)]
    pub xml: String,
}

impl Catalogue {
    /// Part of the tools' version: raise it when the file's layout changes.
    pub const FORMAT: u32 = 1;

    /// The file to cache: a line of zones, then a line for each type with its facts, a tab and its XML.
    pub async fn download(moto: &Upstream) -> Result<String> {
        let zones = moto.call("DescribeAvailabilityZones", []).await?;
        let zones = zones.all("availabilityZoneInfo/item");
        let zones: BTreeMap<_, _> =
            zones.iter().map(|zone| (zone.text("zoneName"), zone.text("zoneId"))).collect();
        let offerings =
            moto.call("DescribeInstanceTypeOfferings", [("LocationType", "availability-zone")]).await?;
        let mut offered = HashMap::<_, Vec<_>>::new();
        for offering in offerings.all("instanceTypeOfferingSet/item") {
            offered
                .entry(offering.text("instanceType"))
                .or_default()
                .push(offering.text("location").to_owned());
        }
        let mut file = serde_json::to_string(&zones)?;
        for item in moto.call("DescribeInstanceTypes", []).await?.all("instanceTypeSet/item") {
            // EC2 describes only the types that the region offers.
            if let Some(zones) = offered.remove(item.text("instanceType")) {
                file += &format!("\n{}\t{item}", serde_json::to_string(&InstanceType::new(item, zones))?);
            }
        }
        Ok(file)
    }

    /// Read once, for all the sandboxes of a process.
    pub fn load(path: &Path) -> Result<&'static Self> {
        static LOADED: OnceLock<Catalogue> = OnceLock::new();
        if let Some(catalogue) = LOADED.get() {
            return Ok(catalogue);
        }
        let damaged = || format!("cannot read {}; remove its directory to install again", path.display());
        let catalogue =
            Self::parse(&std::fs::read_to_string(path).with_context(damaged)?).with_context(damaged)?;
        Ok(LOADED.get_or_init(|| catalogue))
    }

    fn parse(file: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Price {
            name: String,
            usd_per_hour: Option<f64>,
        }

        let mut lines = file.lines();
        let zones = serde_json::from_str(lines.next().unwrap_or_default())?;
        let mut types = BTreeMap::new();
        for line in lines {
            let (facts, xml) = line.split_once('\t').context("a line has no tab")?;
            let instance_type = InstanceType { xml: xml.to_owned(), ..serde_json::from_str(facts)? };
            types.insert(instance_type.name.clone(), instance_type);
        }
        for row in csv::ReaderBuilder::new().comment(Some(b'#')).from_reader(PRICES.as_bytes()).deserialize()
        {
            let price: Price = row?;
            types.entry(price.name).and_modify(|entry| entry.on_demand_price = price.usd_per_hour);
        }
        Ok(Self { types, zones })
    }
}

impl InstanceType {
    fn new(item: &Element, zones: Vec<String>) -> Self {
        let number = |element: &Element, path| element.text(path).parse().unwrap_or_default();
        let strings = |path| item.texts(path).into_iter().map(str::to_owned).collect();
        let cards = item.all("networkInfo/networkCards/item");
        let default_card = number(item, "networkInfo/defaultNetworkCardIndex");
        let card = cards.iter().find(|card| number(card, "networkCardIndex") == default_card);
        Self {
            name: item.text("instanceType").to_owned(),
            architectures: strings("processorInfo/supportedArchitectures/item"),
            virtualization_types: strings("supportedVirtualizationTypes/item"),
            vcpus: number(item, "vCpuInfo/defaultVCpus"),
            memory_mib: number(item, "memoryInfo/sizeInMiB"),
            interfaces: card.map_or(1, |card| number(card, "maximumNetworkInterfaces")),
            addresses_per_interface: number(item, "networkInfo/ipv4AddressesPerInterface"),
            zones,
            ..Self::default()
        }
    }

    pub fn nvidia_gpus(&self) -> u64 {
        let item = Element::parse(&self.xml).unwrap_or_default();
        let gpus =
            item.all("gpuInfo/gpus/item").into_iter().filter(|gpu| gpu.text("manufacturer") == "NVIDIA");
        gpus.filter_map(|gpu| gpu.text("count").parse::<u64>().ok()).sum()
    }

    pub fn instance_store_bytes(&self) -> Option<u64> {
        let gigabytes: u64 =
            Element::parse(&self.xml).ok()?.text("instanceStorageInfo/totalSizeInGB").parse().ok()?;
        Some(gigabytes * 1_000_000_000)
    }

    /// Synthetic: between 30% and 60% of the on-demand price, fixed for each type and zone.
    pub fn spot_price(&self, zone: &str) -> Option<f64> {
        let [noise, ..]: [u8; 32] = Sha256::digest(format!("{}/{zone}", self.name)).into();
        Some(self.on_demand_price? * (0.3 + 0.3 * f64::from(noise) / 255.0))
    }
}
