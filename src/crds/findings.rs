//! How an installed CRD differs from this binary's, and what mends that.

use std::fmt;

use keelson_api::VERSION_ANNOTATION;
use keelson_api::schema::Outline;
use keelson_api::wording::name_some;
use kube::ResourceExt;
use semver::Version;
use serde_json::json;

use crate::cluster::Crd;
use crate::terminal::printable;

pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";
pub const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const NAMED_FIELDS: usize = 8;

pub struct Situation {
    pub own: Crd,
    pub installed: Option<Crd>,
}

#[derive(Debug, PartialEq)]
pub enum Finding {
    Missing,
    BeingDeleted,
    NamesRefused(String),
    /// It writes objects in a version that keelson does not have.
    StoresAnother(String),
    StaleVersions(Vec<String>),
    Webhook,
    /// `from` is the keelson that generated it, if one did.
    Outdated {
        from: Option<Version>,
        lacks: Vec<String>,
    },
    Newer {
        from: Option<Version>,
        adds: Vec<String>,
    },
}

impl Situation {
    pub fn findings(&self) -> Vec<Finding> {
        let Some(installed) = &self.installed else { return vec![Finding::Missing] };
        if installed.metadata.deletion_timestamp.is_some() {
            return vec![Finding::BeingDeleted];
        }
        if stored_as(installed) != self.version() {
            return vec![Finding::StoresAnother(stored_as(installed).to_owned())];
        }
        let status = installed.status.clone().unwrap_or_default();
        let refusal = status
            .conditions
            .into_iter()
            .flatten()
            .find(|it| it.type_ == "NamesAccepted" && it.status == "False");
        let stale: Vec<_> =
            status.stored_versions.into_iter().flatten().filter(|it| it != self.version()).collect();
        let has_webhook = installed.spec.conversion.as_ref().is_some_and(|it| it.webhook.is_some());
        let past = [
            refusal.map(|refusal| Finding::NamesRefused(refusal.message.unwrap_or_default())),
            (!stale.is_empty()).then_some(Finding::StaleVersions(stale)),
            has_webhook.then_some(Finding::Webhook),
        ];
        past.into_iter().flatten().chain(self.compare(installed)).collect()
    }

    fn compare(&self, installed: &Crd) -> Vec<Finding> {
        let outline = |crd| Outline::of_crd(&json!(crd), self.version()).unwrap_or_default();
        let (own, theirs) = (outline(&self.own), outline(installed));
        let (lacks, adds) = (theirs.lacks(&own), own.lacks(&theirs));
        let (from, own_version) = (generated_by(installed), generated_by(&self.own));
        let is_newer = from > own_version || !adds.is_empty();
        let differs = from < own_version || installed.spec.versions != self.own.spec.versions;
        let is_outdated = !lacks.is_empty() || (differs && !is_newer);
        let outdated = is_outdated.then(|| Finding::Outdated { from: from.clone(), lacks });
        outdated.into_iter().chain(is_newer.then_some(Finding::Newer { from, adds })).collect()
    }

    /// The API version that keelson reads and writes.
    pub fn version(&self) -> &str {
        stored_as(&self.own)
    }

    pub fn is_foreign(&self) -> bool {
        self.installed.as_ref().is_some_and(|crd| generated_by(crd).is_none())
    }

    /// The name and namespace of the Helm release that the installed CRD belongs to.
    pub fn release(&self) -> Option<(&String, &String)> {
        let annotations = self.installed.as_ref()?.annotations();
        annotations.get(HELM_RELEASE).zip(annotations.get(HELM_NAMESPACE))
    }
}

impl Finding {
    /// `flags` are those that chose the CRDs.
    pub fn repair(&self, situation: &Situation, flags: &str) -> String {
        let apply = format!("keelson crds apply{flags}");
        let release = situation.release().map(|(name, namespace)| (printable(name), printable(namespace)));
        match (self, release) {
            (Self::Missing, _) => format!("`{apply}`, or `helm upgrade` if a release holds the CRDs"),
            (Self::BeingDeleted, _) => {
                "wait until it is gone, and install it again. If no controller runs, `keelson finalizers release` \
                 lets its objects go"
                    .to_owned()
            }
            (Self::NamesRefused(_), _) => "rename or remove the other CRD that has that name".to_owned(),
            (Self::StoresAnother(_), _) => format!(
                "keelson cannot convert its objects. Upgrade the controller that installed it until it stores {}",
                situation.version()
            ),
            (Self::StaleVersions(_), _) => format!(
                "`{apply} --repair-only`, which writes each object again as {} and then corrects the list",
                situation.version()
            ),
            (Self::Webhook, _) => format!("`{apply} --repair-only`, which sets spec.conversion to None"),
            (Self::Outdated { from: Some(_), .. }, Some((name, namespace))) => {
                format!("`helm upgrade {name} <this version's chart> --namespace {namespace} --reset-then-reuse-values`")
            }
            (Self::Outdated { .. }, Some((name, namespace))) => format!(
                "take it from the Helm release {namespace}/{name}, with `{apply} --take-ownership` or by installing \
                 the chart with --take-ownership. Do not uninstall that release, which can delete the CRD"
            ),
            (Self::Outdated { from: None, .. }, None) => {
                format!("stop the controller that installed it, then `{apply} --take-ownership`")
            }
            (Self::Outdated { .. }, None) => format!("`{apply}`"),
            (Self::Newer { .. }, _) => format!(
                "upgrade keelson, or keep the CRD: this version runs with it. `{apply} --allow-downgrade` replaces \
                 it, and objects lose the fields that only it has"
            ),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = |from: &Option<Version>| {
            from.as_ref()
                .map_or("it has no keelson version".to_owned(), |from| format!("it is from keelson {from}"))
        };
        match self {
            Self::Missing => write!(formatter, "missing"),
            Self::BeingDeleted => write!(formatter, "being deleted"),
            Self::NamesRefused(why) => write!(formatter, "not served: {why}"),
            Self::StoresAnother(version) => write!(formatter, "stores its objects as {version}"),
            Self::StaleVersions(versions) => {
                write!(
                    formatter,
                    "stale stored versions: status.storedVersions lists {}",
                    versions.join(", ")
                )
            }
            Self::Webhook => write!(formatter, "has a conversion webhook, which keelson does not serve"),
            Self::Outdated { from, lacks } if lacks.is_empty() => {
                write!(formatter, "outdated: {}, and has the same fields but is not the same", origin(from))
            }
            Self::Outdated { from, lacks } => {
                write!(formatter, "outdated: {}, and lacks {}", origin(from), name_some(lacks, NAMED_FIELDS))
            }
            Self::Newer { from, adds } if adds.is_empty() => write!(formatter, "newer: {}", origin(from)),
            Self::Newer { from, adds } => {
                write!(formatter, "newer: {}, and adds {}", origin(from), name_some(adds, NAMED_FIELDS))
            }
        }
    }
}

fn stored_as(crd: &Crd) -> &str {
    crd.spec.versions.iter().find(|version| version.storage).map_or("", |version| &version.name)
}

fn generated_by(crd: &Crd) -> Option<Version> {
    crd.annotations().get(VERSION_ANNOTATION)?.parse().ok()
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::Value;

    use super::*;

    /// keelson 0.10.0's CRD has the fields `a` and `b`.
    pub fn situation(from: &str, fields: &[&str], edit: impl FnOnce(&mut Value)) -> Situation {
        let crd = |from: &str, fields: &[&str]| {
            let fields: Value = fields.iter().map(|name| (*name, json!({"type": "string"}))).collect();
            let schema = json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
            json!({
                "metadata": {"name": "pools.example.com", "annotations": {VERSION_ANNOTATION: from}},
                "spec": {
                    "group": "example.com", "scope": "Cluster", "names": {"kind": "Pool", "plural": "pools"},
                    "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
                },
            })
        };
        let mut installed = crd(from, fields);
        edit(&mut installed);
        let typed = |crd| serde_json::from_value::<Crd>(crd).unwrap();
        Situation { own: typed(crd("0.10.0", &["a", "b"])), installed: Some(typed(installed)) }
    }

    fn said(situation: &Situation) -> Vec<String> {
        situation.findings().iter().map(ToString::to_string).collect()
    }

    #[test]
    fn versions_compare_as_numbers_and_fields_outrank_them() {
        let plain = |from, fields| said(&situation(from, fields, |_| {}));
        assert_eq!(plain("0.10.0", &["a", "b"]), [""; 0]);
        assert_eq!(
            plain("", &["a", "apiVersion", "kind", "metadata"]),
            ["outdated: it has no keelson version, and lacks b"]
        );
        assert_eq!(plain("0.9.0", &["a"]), ["outdated: it is from keelson 0.9.0, and lacks b"]);
        assert_eq!(plain("0.11.0", &["a", "b"]), ["newer: it is from keelson 0.11.0"]);
        assert_eq!(plain("0.10.0", &["a", "b", "c"]), ["newer: it is from keelson 0.10.0, and adds c"]);
        assert_eq!(
            plain("", &["a", "c"]),
            [
                "outdated: it has no keelson version, and lacks b",
                "newer: it has no keelson version, and adds c"
            ]
        );
    }

    #[test]
    fn a_changed_rule_is_outdated_and_another_stored_version_hides_all_else() {
        let stricter = situation("0.10.0", &["a", "b"], |crd| {
            crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["required"] = json!(["a"]);
        });
        assert!(matches!(stricter.findings()[..], [Finding::Outdated { .. }]));
        let beta = situation("", &["a"], |crd| crd["spec"]["versions"][0]["name"] = json!("v1beta1"));
        assert_eq!(said(&beta), ["stores its objects as v1beta1"]);
    }
}
