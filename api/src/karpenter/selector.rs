//! How an `EC2NodeClass` picks AWS resources, and what it found. A resource is picked when it
//! matches every field of any one term.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::NodeSelectorRequirement;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::admission::{rules, tag_selector};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("has(self.id) || has(self.tags)", "a term needs an id or tags"),
])))]
pub struct SubnetSelectorTerm {
    /// Tags that the subnet must have. The value * matches any value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "tag_selector")]
    pub tags: BTreeMap<String, String>,
    /// The subnet's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("subnet-[0-9a-z]+"))]
    pub id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("has(self.id) || has(self.name) || has(self.tags)", "a term needs an id, a name or tags"),
])))]
pub struct SecurityGroupSelectorTerm {
    /// Tags that the group must have. The value * matches any value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "tag_selector")]
    pub tags: BTreeMap<String, String>,
    /// The group's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("sg-[0-9a-z]+"))]
    pub id: Option<String>,
    /// The group's name, which is not its Name tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    (
        "has(self.alias) || has(self.id) || has(self.name) || has(self.tags) || has(self.ssmParameter)",
        "a term needs an alias, an id, a name, tags or an ssmParameter",
    ),
    (
        "!has(self.alias) && !has(self.id) || has(self.alias) != has(self.id) \
         && !has(self.name) && !has(self.tags) && !has(self.owner)",
        "an alias or an id must be the only field of its term",
    ),
])))]
pub struct AmiSelectorTerm {
    /// An EKS-optimized image as FAMILY@VERSION, such as al2023@latest or al2023@v20240807.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 30), extend("x-kubernetes-validations" = rules(&[(
        "self.matches('^((al2|al2023|bottlerocket)@.+|windows(2019|2022|2025)@latest)$')",
        "an alias is al2, al2023 or bottlerocket followed by @ and a version, or windows2019, windows2022 or \
         windows2025 followed by @latest",
    )])))]
    pub alias: Option<String>,
    /// The image's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("ami-[0-9a-z]+"))]
    pub id: Option<String>,
    /// The image's name, which may hold the wildcards * and ?.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The account that owns the image, self, amazon or aws-marketplace. With a name, unset means self and amazon.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The SSM parameter that holds the image's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssm_parameter: Option<String>,
    /// Tags that the image must have. The value * matches any value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "tag_selector")]
    pub tags: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    (
        "has(self.id) || has(self.tags) || has(self.instanceMatchCriteria)",
        "a term needs an id, tags or instanceMatchCriteria",
    ),
])))]
pub struct CapacityReservationSelectorTerm {
    /// The reservation's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^cr-[0-9a-z]+$"))]
    pub id: Option<String>,
    /// Tags that the reservation must have. The value * matches any value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "tag_selector")]
    pub tags: BTreeMap<String, String>,
    /// The account that owns the reservation.
    #[serde(rename = "ownerID", skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^[0-9]{12}$"))]
    pub owner_id: Option<String>,
    /// Which instances the reservation takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["open", "targeted"]))]
    pub instance_match_criteria: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("has(self.id) != has(self.name)", "exactly one of id and name is needed"),
])))]
pub struct PlacementGroupSelector {
    /// The placement group's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The placement group's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SelectedSubnet {
    pub id: String,
    pub zone: String,
    /// The zone's ID, which is the same in every account.
    #[serde(rename = "zoneID", skip_serializing_if = "Option::is_none")]
    pub zone_id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SelectedSecurityGroup {
    pub id: String,
    /// Its name in EC2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SelectedAmi {
    pub id: String,
    /// Its name in EC2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Whether its owner has deprecated it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deprecated: bool,
    /// The instance types that the image suits.
    #[schemars(with = "Vec<AmiRequirement>")]
    pub requirements: Vec<NodeSelectorRequirement>,
}

/// A constraint on one label of an instance type.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only gives its schema to NodeSelectorRequirement")]
struct AmiRequirement {
    key: String,
    operator: String,
    /// The values to compare with.
    values: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SelectedCapacityReservation {
    pub id: String,
    pub availability_zone: String,
    pub instance_type: String,
    #[schemars(extend("enum" = ["open", "targeted"]))]
    pub instance_match_criteria: String,
    #[serde(rename = "ownerID")]
    pub owner_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["default", "capacity-block"], "default" = "default"))]
    pub reservation_type: Option<String>,
    /// Whether EC2 may take the capacity back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interruptible: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["active", "expiring"], "default" = "active"))]
    pub state: Option<String>,
}
