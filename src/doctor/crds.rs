//! Whether the CRDs are this binary's.

use std::collections::BTreeMap;

use anyhow::Result;
use keelson_runtime::util::name_some;
use kube::ResourceExt;

use super::check::{Area, Check};
use super::setup::Setup;
use crate::crds::{self, Finding};

/// The controller runs without these.
const OPTIONAL: [&str; 4] = ["CapacityBuffer", "FieldExport", "IAMRoleSelector", "NodeOverlay"];
const NAMED: usize = 4;
const FOREIGN: &str = "installed by another controller, so without the fields that only keelson has";
const TAKE_OVER: &str = "take them over as in docs/migrating.md. `keelson crds check` lists the fields";

pub async fn check(setup: &Setup) -> Result<Vec<Check>> {
    let situations = crds::survey(setup.client()?, &setup.selection).await?;
    let is_asked_for =
        !setup.options().groups.given().is_empty() || situations.iter().all(|it| it.installed.is_none());
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for situation in &situations {
        for finding in situation.findings() {
            let is_serious = match &finding {
                Finding::Missing => {
                    is_asked_for && !OPTIONAL.contains(&situation.own.spec.names.kind.as_str())
                }
                // Another controller's CRDs are as they should be until keelson takes over.
                Finding::Outdated { .. } if situation.is_foreign() => {
                    let key = (true, FOREIGN.to_owned(), TAKE_OVER.to_owned());
                    alike.entry(key).or_default().push(situation.own.name_any());
                    continue;
                }
                Finding::Outdated { lacks, .. } => !lacks.is_empty(),
                Finding::Newer { .. } | Finding::StaleVersions(_) => false,
                _ => true,
            };
            let repair = finding.repair(situation, &setup.selection.flags());
            alike
                .entry((!is_serious, finding.to_string(), repair))
                .or_default()
                .push(situation.own.name_any());
        }
    }
    if alike.is_empty() {
        let message = format!("all {} are those of keelson {}", situations.len(), env!("CARGO_PKG_VERSION"));
        return Ok(vec![Check::passed(Area::Crds, message)]);
    }
    let checks = alike.into_iter().map(|((is_mild, finding, repair), names)| {
        Check::failed(Area::Crds, format!("{}: {finding}", name_some(&names, NAMED)), repair)
            .only_if(!is_mild)
    });
    Ok(checks.collect())
}
