//! The Kubernetes types that no AWS model gives: Karpenter's kinds, FieldExport and IAMRoleSelector, with
//! conditions, references, quantities and the names that several crates share. Everything else depends on this crate,
//! so it must do no I/O and know no AWS SDK.

pub mod condition;
pub mod field_export;
pub mod karpenter;
pub mod quantity;
pub mod rbac;
pub mod reference;
pub mod role_selector;
pub mod schema;
pub mod wording;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// The Lease whose holder acts.
pub const LEASE: &str = "keelson-leader-election";
/// On each CRD: the keelson that generated it.
pub const VERSION_ANNOTATION: &str = "keelson.dev/version";

/// The CRDs of every kind here.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut crds = karpenter::crds();
    let shared = [field_export::FieldExport::crd(), role_selector::IAMRoleSelector::crd()];
    crds.extend(shared.map(karpenter::without_nulls));
    crds
}
