//! Choosing groups and kinds on the command line, as the chart's `groups` and `reconcile.resources` do.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use serde::Deserialize;

const AUTOSCALER: &str = "autoscaler";
/// The kinds of `services.k8s.aws`, which come with any service's and are no group to choose.
const SHARED: &str = "shared";
const DEFAULT_GROUPS: [&str; 2] = ["ec2", AUTOSCALER];

/// One kind that has a CRD.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// `ec2`, another service's name, `autoscaler` or `shared`.
    pub group: String,
    pub api_group: String,
    pub kind: String,
    pub plural: String,
    /// The CRDs of the kinds whose objects its references read.
    #[serde(default)]
    pub reads: Vec<String>,
}

#[derive(Deserialize)]
struct Catalogue {
    kinds: Vec<Entry>,
}

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("../charts/keelson/files/kinds.yaml"))
        .expect("the generator writes this file, and a test reads it")
});

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Selection {
    /// The groups: autoscaler, ec2 or another AWS service [default: ec2,autoscaler, or those of --kinds]
    #[arg(long, value_name = "GROUPS", value_delimiter = ',', value_parser = group)]
    groups: Vec<&'static str>,

    /// Only these kinds of the AWS services, as VPC,Subnet [default: all of the groups']
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = kind)]
    kinds: Vec<&'static str>,
}

/// The groups that the controller runs.
#[derive(clap::Args, Debug)]
pub struct Groups {
    /// Run only these groups: autoscaler, ec2 or another AWS service [default: all]
    #[arg(long, value_name = "GROUPS", value_delimiter = ',', value_parser = group)]
    groups: Vec<&'static str>,
}

/// What a [`Selection`] comes to. The shared kinds are not among them.
#[derive(Debug)]
pub struct Chosen(Vec<&'static Entry>);

impl Entry {
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.api_group)
    }

    /// Every kind that keelson has, chosen or not.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        CATALOGUE.kinds.iter()
    }

    pub fn is_of_a_service(&self) -> bool {
        !self.is_of_the_autoscaler() && self.group != SHARED
    }

    pub fn is_of_the_autoscaler(&self) -> bool {
        self.group == AUTOSCALER
    }
}

impl Selection {
    /// What a controller runs that has these groups, or else the default ones, and these kinds of any service.
    pub fn of(groups: BTreeSet<&'static str>, kinds: &[&'static str]) -> Self {
        let mut groups = if groups.is_empty() { DEFAULT_GROUPS.to_vec() } else { Vec::from_iter(groups) };
        let offered = Entry::all().filter(|it| it.is_of_a_service() && groups.contains(&it.group.as_str()));
        let (run, left_out): (Vec<_>, Vec<_>) = offered.partition(|it| kinds.contains(&it.kind.as_str()));
        groups.retain(|group| *group == AUTOSCALER || run.iter().any(|it| it.group == *group));
        let named = run.iter().filter(|_| !left_out.is_empty());
        Self { groups, kinds: named.map(|it| it.kind.as_str()).collect() }
    }

    /// The flags as they were given, each after a space, for a command that a message suggests.
    pub fn flags(&self) -> String {
        let given = [("groups", &self.groups), ("kinds", &self.kinds)].into_iter();
        let given = given.filter(|(_, names)| !names.is_empty());
        given.map(|(flag, names)| format!(" --{flag} {}", names.join(","))).collect()
    }

    pub fn is_default(&self) -> bool {
        self.groups.is_empty() && self.kinds.is_empty()
    }

    pub fn resolve(&self) -> Result<Chosen> {
        let is_named = |entry: &Entry| entry.is_of_a_service() && self.kinds.contains(&entry.kind.as_str());
        let is_chosen = |entry: &&Entry| match (self.groups.as_slice(), self.kinds.is_empty()) {
            ([], true) => DEFAULT_GROUPS.contains(&entry.group.as_str()),
            ([], false) => is_named(entry),
            (groups, all) => {
                groups.contains(&entry.group.as_str())
                    && (all || entry.group == AUTOSCALER || is_named(entry))
            }
        };
        let chosen = Chosen(CATALOGUE.kinds.iter().filter(is_chosen).collect());
        for kind in &self.kinds {
            ensure!(
                chosen.service_kinds().any(|entry| entry.kind == *kind),
                "--kinds names {kind}, which is in none of --groups {}",
                self.groups.join(",")
            );
        }
        Ok(chosen)
    }
}

impl Groups {
    pub fn given(&self) -> &[&'static str] {
        &self.groups
    }

    pub fn runs(&self, api_group: &str) -> bool {
        let mut entries = CATALOGUE.kinds.iter().filter(|entry| entry.api_group == api_group);
        self.groups.is_empty() || entries.any(|entry| self.groups.contains(&entry.group.as_str()))
    }

    pub fn runs_a_service(&self) -> bool {
        self.groups.is_empty() || self.groups.iter().any(|group| *group != AUTOSCALER)
    }

    pub fn runs_autoscaler(&self) -> bool {
        self.groups.is_empty() || self.groups.contains(&AUTOSCALER)
    }
}

impl Chosen {
    pub fn has_autoscaler(&self) -> bool {
        self.0.iter().any(|entry| entry.group == AUTOSCALER)
    }

    pub fn has(&self, api_group: &str, kind: &str) -> bool {
        self.0.iter().any(|entry| entry.api_group == api_group && entry.kind == kind)
    }

    /// The kinds that stand for AWS resources.
    pub fn service_kinds(&self) -> impl Iterator<Item = &'static Entry> {
        self.0.iter().copied().filter(|entry| entry.is_of_a_service())
    }

    /// Every kind that needs a CRD. The shared ones are of use only with a service's.
    pub fn own_crds(&self) -> impl Iterator<Item = &'static Entry> {
        self.0.iter().copied()
    }

    /// With those that all services share, if it has a kind of any.
    pub fn crds(&self) -> impl Iterator<Item = &'static Entry> {
        let has_service = self.service_kinds().next().is_some();
        self.own_crds()
            .chain(CATALOGUE.kinds.iter().filter(move |entry| has_service && entry.group == SHARED))
    }
}

fn group(name: &str) -> Result<&'static str, String> {
    let groups = CATALOGUE.kinds.iter().map(|entry| entry.group.as_str());
    one_of("group", name, groups.filter(|group| *group != SHARED).collect())
}

fn kind(name: &str) -> Result<&'static str, String> {
    let named = CATALOGUE.kinds.iter().find(|entry| entry.kind.eq_ignore_ascii_case(name.trim()));
    if named.is_some_and(|entry| entry.group == AUTOSCALER) {
        return Err("the autoscaler's kinds go together: use --groups autoscaler".to_owned());
    }
    let kinds = CATALOGUE.kinds.iter().filter(|entry| entry.is_of_a_service());
    one_of("kind", name, kinds.map(|entry| entry.kind.as_str()).collect())
}

fn one_of(what: &str, name: &str, known: BTreeSet<&'static str>) -> Result<&'static str, String> {
    let found = known.iter().copied().find(|known| known.eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| format!("the {what}s are {}", Vec::from_iter(known).join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(groups: &[&'static str], kinds: &[&'static str]) -> Result<Chosen> {
        Selection { groups: groups.into(), kinds: kinds.into() }.resolve()
    }

    fn kinds(chosen: &Chosen) -> Vec<&str> {
        chosen.crds().map(|entry| entry.kind.as_str()).collect()
    }

    #[test]
    fn the_default_is_ec2_and_the_autoscaler() {
        let chosen = choose(&[], &[]).unwrap();
        assert!(chosen.has_autoscaler() && chosen.has("ec2.services.k8s.aws", "VPC"));
        assert!(chosen.service_kinds().all(|entry| entry.group == "ec2"));
    }

    #[test]
    fn kinds_narrow_the_services_and_bring_the_shared_crds() {
        assert_eq!(kinds(&choose(&[], &["VPC"]).unwrap()), ["VPC", "FieldExport", "IAMRoleSelector"]);
        let autoscaler = choose(&[AUTOSCALER], &[]).unwrap();
        assert!(autoscaler.has_autoscaler() && autoscaler.crds().all(Entry::is_of_the_autoscaler));
        let both = choose(&["ec2", AUTOSCALER], &["VPC"]).unwrap();
        assert!(both.has_autoscaler() && both.service_kinds().count() == 1);
    }

    #[test]
    fn a_wrong_name_is_refused_with_the_right_ones() {
        assert_eq!((group("EC2"), kind(" vpc")), (Ok("ec2"), Ok("VPC")));
        assert!(group(SHARED).unwrap_err().starts_with("the groups are autoscaler, ec2"));
        assert!(kind("NodePool").unwrap_err().contains("--groups autoscaler"));
        let error = choose(&[AUTOSCALER], &["VPC"]).unwrap_err().to_string();
        assert_eq!(error, "--kinds names VPC, which is in none of --groups autoscaler");
    }
}
