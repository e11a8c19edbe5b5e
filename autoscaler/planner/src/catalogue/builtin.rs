//! The instance types and on-demand prices of us-east-1 that are compiled in. `data/README.md` gives
//! their source.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use csv::{ReaderBuilder, StringRecord, Trim};

use super::{CapacityType, Gpu, InstanceFacts, InstanceType, NodeSettings, Offering};
use crate::price::Price;

pub const REGION: &str = "us-east-1";
pub const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];

const TABLE: &str = include_str!("../../data/instance-types.csv");
const BRANCH_INTERFACES: &str = include_str!("../../data/branch-interfaces.txt");
const HEADER: &str = "name,arch,vcpus,memory_mib,enis,ipv4_per_eni,gpu_maker,gpus,usd_per_hour";

/// The Linux on-demand list price.
pub fn price(instance_type: &str) -> Option<Price> {
    static PRICES: LazyLock<BTreeMap<String, Price>> =
        LazyLock::new(|| rows().map(|(facts, price)| (facts.name, price)).collect());
    PRICES.get(instance_type).copied()
}

/// 0 for a type without trunking, or one that is newer than the table.
pub fn branch_interfaces(instance_type: &str) -> u32 {
    static FAMILIES: LazyLock<BTreeMap<&str, &str>> =
        LazyLock::new(|| BRANCH_INTERFACES.lines().filter_map(|line| line.split_once(' ')).collect());
    let count = instance_type.split_once('.').and_then(|(family, size)| {
        let mut sizes = FAMILIES.get(family)?.split(' ');
        sizes.find_map(|entry| entry.strip_prefix(size)?.strip_prefix('=')?.parse().ok())
    });
    count.unwrap_or(0)
}

/// A table in the format of the built-in one.
pub fn write(rows: impl Iterator<Item = (InstanceFacts, Price)>) -> String {
    let line = |(facts, price): (InstanceFacts, Price)| {
        let InstanceFacts { name, vcpus, memory_mib, network_interfaces, ipv4_per_interface, .. } = &facts;
        let nvidia = facts.gpus.iter().find(|gpu| gpu.manufacturer.eq_ignore_ascii_case("nvidia"));
        let (arch, (maker, gpus)) = (facts.arch(), nvidia.map_or(("", 0), |gpu| ("nvidia", gpu.count)));
        format!(
            "{name},{arch},{vcpus},{memory_mib},{network_interfaces},{ipv4_per_interface},{maker},{gpus},{price}"
        )
    };
    std::iter::once(HEADER.to_owned()).chain(rows.map(line)).collect::<Vec<_>>().join("\n")
}

/// A table with only the columns that [`read_prices`] needs.
pub fn write_prices(prices: &BTreeMap<String, Price>) -> String {
    let lines = prices.iter().map(|(name, price)| format!("\n{name},{price}"));
    std::iter::once("name,usd_per_hour".to_owned()).chain(lines).collect()
}

/// The prices in a table that has the columns `name` and `usd_per_hour`, and any others.
pub fn read_prices(table: &str) -> Result<BTreeMap<String, Price>, String> {
    let mut reader = ReaderBuilder::new();
    let reader = reader.has_headers(false).flexible(true).trim(Trim::All).from_reader(table.as_bytes());
    let rows: Vec<_> = reader.into_records().collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    let mut rows = rows.iter().filter(|row| row.len() > 1 || !row.as_slice().is_empty());
    let header = Vec::from_iter(rows.next().into_iter().flatten());
    let column = |wanted: &str| {
        header
            .iter()
            .position(|name| *name == wanted)
            .ok_or(format!("its first line names no column {wanted}"))
    };
    let (name, price, mut prices) = (column("name")?, column("usd_per_hour")?, BTreeMap::new());
    for row in rows {
        let refuse = |why: String| format!("line {}{why}", line_of(table, row));
        // Such a cell would swallow the rows after it.
        if row.as_slice().contains('\n') {
            return Err(refuse(" has a quote that it does not close".to_owned()));
        }
        if row.len() != header.len() {
            return Err(refuse(format!(" has {} cells, and the first has {}", row.len(), header.len())));
        }
        let parsed = row[price].parse().map_err(|error| refuse(format!(": {error}")))?;
        if prices.insert(row[name].to_owned(), parsed).is_some() {
            return Err(refuse(format!(" lists {} again", &row[name])));
        }
    }
    if prices.is_empty() { Err("it lists no price".to_owned()) } else { Ok(prices) }
}

/// A row's position is before any empty lines that precede it.
fn line_of(table: &str, row: &StringRecord) -> usize {
    let start = row.position().map_or(0, |position| position.byte() as usize);
    let rest = table.get(start..).unwrap_or_default().trim_start_matches(['\r', '\n']);
    table[..table.len() - rest.len()].matches('\n').count() + 1
}

/// Every type, on demand in each of `zones`.
pub fn instance_types(settings: &NodeSettings, zones: &[&str]) -> Arc<[InstanceType]> {
    let zones: Vec<Arc<str>> = zones.iter().map(|zone| Arc::from(*zone)).collect();
    let build = |(facts, price)| {
        let offerings = zones.iter().map(|zone| Offering::new(zone.clone(), CapacityType::OnDemand, price));
        InstanceType::new(&facts, settings, offerings.collect())
    };
    rows().map(build).collect()
}

/// Each type's facts, as far as the table has them, and its price.
pub fn rows() -> impl Iterator<Item = (InstanceFacts, Price)> {
    TABLE.lines().skip(1).filter_map(row)
}

fn row(line: &str) -> Option<(InstanceFacts, Price)> {
    let cells: Vec<_> = line.split(',').collect();
    let [name, architecture, vcpus, memory_mib, interfaces, addresses, gpu_maker, gpus, price] = cells[..]
    else {
        return None;
    };
    let gpu = Gpu { manufacturer: gpu_maker.to_owned(), count: gpus.parse().ok()?, ..Gpu::default() };
    let facts = InstanceFacts {
        name: name.to_owned(),
        architecture: architecture.to_owned(),
        vcpus: vcpus.parse().ok()?,
        memory_mib: memory_mib.parse().ok()?,
        network_interfaces: interfaces.parse().ok()?,
        ipv4_per_interface: addresses.parse().ok()?,
        gpus: if gpu_maker.is_empty() { Vec::new() } else { vec![gpu] },
        ..InstanceFacts::default()
    };
    Some((facts, price.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_the_table_is_read() {
        assert_eq!(rows().count(), TABLE.lines().count() - 1);
        assert_eq!(price("m5.large"), "0.096".parse().ok());
        assert_eq!(price("m5.imaginary"), None);
    }

    #[test]
    fn a_written_table_gives_its_prices_back_and_a_broken_one_names_its_line() {
        let written = write(rows());
        assert_eq!(written.lines().take(4).collect::<Vec<_>>(), TABLE.lines().take(4).collect::<Vec<_>>());
        assert_eq!(read_prices(&written), read_prices(TABLE));
        assert_eq!(
            read_prices("\u{feff}usd_per_hour, name\r\n\r\n0.5,a\r\n").unwrap()["a"],
            "0.5".parse().unwrap()
        );
        assert_eq!(
            read_prices("\"name\",usd_per_hour,note\n\"a\",1,\"x, y\"").unwrap()["a"],
            "1".parse().unwrap()
        );
        for (table, why) in [
            ("name,usd_per_hour\r\n\r\n \r\n\r\nb", "line 5 has 1 cells"),
            ("name,usd_per_hour,note\na,1,\"x\nb,2,y", "line 2 has a quote"),
            ("", "its first line names no column name"),
            ("name,usd_per_hour", "it lists no price"),
            ("name,usd_per_hour\na,1\nb", "line 3 has 1 cells"),
            ("name,usd_per_hour\na,$1", "line 2: \"$1\" is not a price"),
            ("name,usd_per_hour\na,1\na,2", "line 3 lists a again"),
        ] {
            assert!(read_prices(table).unwrap_err().starts_with(why), "{why}");
        }
    }
}
