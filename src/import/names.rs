//! Object names that are readable, valid and unique in their kind, whatever the order of the resources.
//!
//! Those of a VPC's own resources start with the VPC's, so that they seldom meet those of another VPC's objects.

use std::collections::BTreeMap;

use keelson_runtime::manager::Resource;

/// With a dash and the longest ID, a name still fits a label's value.
const LONGEST_BEFORE_ID: usize = 34;
const LONGEST: usize = 63;

pub struct Wish<'a> {
    pub kind: &'a str,
    pub id: &'a str,
    pub name: String,
    /// An object has this name already.
    pub is_settled: bool,
}

/// What every name starts with. `others` are the names of the region's other VPCs.
pub fn stem(vpc: &Resource, others: &[String]) -> String {
    let of = |name: &str| {
        let slug = slug(name);
        let words: Vec<_> = slug.split('-').filter(|word| *word != "vpc").collect();
        cut(&words.join("-"), LONGEST_BEFORE_ID).to_owned()
    };
    match vpc.tag("Name").map(of).filter(|stem| !stem.is_empty()) {
        Some(stem) if others.iter().all(|other| of(other) != stem) => stem,
        Some(stem) => format!("{stem}-{}", &vpc.id[vpc.id.len().saturating_sub(6)..]),
        None => vpc.id.clone(),
    }
}

/// The name that a resource gets unless another wants it too.
pub fn wished(resource: &Resource, stem: &str) -> String {
    // As in com.amazonaws.us-east-1.ecr.api.
    let service = resource.text("serviceName").and_then(|name| name.splitn(4, '.').last());
    let own = [resource.tag("Name"), resource.text("groupName"), resource.text("prefixListName"), service];
    match own.into_iter().flatten().map(slug).find(|slug| !slug.is_empty()) {
        Some(slug) if format!("{slug}-").starts_with(&format!("{stem}-")) => cut(&slug, LONGEST).to_owned(),
        Some(slug) => cut(&format!("{stem}-{slug}"), LONGEST).to_owned(),
        // Only the stem of a VPC with no name starts thus.
        None if stem.starts_with("vpc-") => resource.id.clone(),
        None => format!("{stem}-{}", id_prefix(&resource.id)),
    }
}

/// The name of a prefix list, which is the same for every VPC that uses it.
pub fn shared(list: &Resource) -> String {
    let own = [list.tag("Name"), list.text("prefixListName")];
    let slug = own.into_iter().flatten().map(slug).find(|slug| !slug.is_empty());
    slug.map_or_else(|| list.id.clone(), |slug| cut(&slug, LONGEST).to_owned())
}

/// In the order of the wishes. All that want one name get their IDs after it.
pub fn grant(wishes: &[Wish<'_>]) -> Vec<String> {
    let mut names: Vec<_> = wishes.iter().map(|wish| wish.name.clone()).collect();
    // Copied tags can give two resources one owner, and a Name tag can spell what another is renamed to.
    for round in 0..=wishes.len() {
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        for (index, wish) in wishes.iter().enumerate() {
            wanted.entry((wish.kind, names[index].clone())).or_default().push(index);
        }
        wanted.retain(|_, rivals| rivals.len() > 1);
        if wanted.is_empty() {
            break;
        }
        for mut rivals in wanted.into_values() {
            if round == 0 && rivals.iter().filter(|index| wishes[**index].is_settled).count() == 1 {
                rivals.retain(|index| !wishes[*index].is_settled);
            }
            for index in rivals {
                let Wish { name, id, .. } = &wishes[index];
                if name == id {
                    continue;
                }
                let name = name.strip_suffix(&format!("-{}", id_prefix(id))).unwrap_or(name);
                names[index] = format!("{}-{id}", cut(name, LONGEST_BEFORE_ID));
            }
        }
    }
    names
}

/// Whether Kubernetes takes it for an object's name.
pub fn is_name(text: &str) -> bool {
    let is_label = |label: &str| {
        label.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-')
            && !label.is_empty()
            && label.trim_matches('-') == label
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

/// As `igw` or `tgw-attach`.
fn id_prefix(id: &str) -> &str {
    id.rsplit_once('-').map_or(id, |(prefix, _)| prefix)
}

fn slug(text: &str) -> String {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

fn cut(name: &str, limit: usize) -> &str {
    name[..name.floor_char_boundary(limit)].trim_end_matches(['-', '.'])
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use keelson_runtime::manager::Phase;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn named(id: &str, name: &str) -> Resource {
        let data = json!({"tags": [{"key": "Name", "value": name}]});
        Resource { id: id.to_owned(), phase: Phase::Ready, data }
    }

    #[test]
    fn two_vpcs_of_one_name_give_their_objects_different_names() {
        let vpc = named("vpc-0123456789", "Prod VPC");
        assert_eq!(stem(&vpc, &["staging".into()]), "prod");
        assert_eq!(stem(&vpc, &["vpc-prod".into()]), "prod-456789");
        assert_eq!(wished(&named("rtb-1", "Private"), "prod"), "prod-private");
        assert_eq!(wished(&named("rtb-1", "prod/private"), "prod"), "prod-private");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn names_are_valid_unique_and_independent_of_order(
            tags in prop::collection::vec("a|A|a-sg-[0-3]|p-a-sg-[0-3]-sg-[0-3]|.{0,4}|[a-]{70}", 0..8),
        ) {
            let resources: Vec<_> = tags.iter().enumerate().map(|(index, tag)| named(&format!("sg-{index}"), tag)).collect();
            let mut wishes: Vec<_> = resources
                .iter()
                .map(|it| Wish { kind: "SecurityGroup", id: &it.id, name: wished(it, "p"), is_settled: false })
                .collect();
            let mut names = grant(&wishes);
            prop_assert!(names.iter().all(|name| is_name(name) && name.len() <= LONGEST), "{names:?}");
            prop_assert_eq!(BTreeSet::from_iter(&names).len(), names.len());
            wishes.reverse();
            names.reverse();
            prop_assert_eq!(grant(&wishes), names);
        }
    }
}
