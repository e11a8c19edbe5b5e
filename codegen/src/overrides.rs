//! The overrides files: what an API model cannot say. docs/overrides.md describes the format.
//!
//! Paths into AWS shapes use the model's member names, and paths into a spec use the CRD's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::model::pinned::Pin;
use crate::yaml;

/// A service's folder: `service.yaml`, and a file for each kind in `kinds/`.
#[derive(Clone, Debug)]
pub struct Overrides {
    pub service: Service,
    pub kinds: Vec<(PathBuf, Kind)>,
}

/// A call's input: members by path, and values that are literal or start with `$`.
pub type Template = BTreeMap<String, Value>;
/// The values that matter at each path.
pub type ValuesAt = BTreeMap<String, Vec<String>>;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Service {
    pub name: String,
    pub group: String,
    pub version: String,
    pub sdk: String,
    /// The address of an operation's or a shape's page, with `{}` for its name.
    pub reference: String,
    #[serde(default)]
    pub permissions: Vec<crate::permissions::Permission>,
    pub model: Pin,
    #[serde(default)]
    pub global: bool,
    pub token: Option<String>,
    pub failures: Option<String>,
    #[serde(default)]
    pub omit: Vec<String>,
    #[serde(default)]
    pub renames: BTreeMap<String, String>,
    /// The shapes whose text is percent-encoded in replies.
    #[serde(default)]
    pub percent_encoded: Vec<String>,
    /// Members that are plain values although the model calls them sensitive, as `Member` or `Shape.Member`.
    #[serde(default)]
    pub not_secret: Vec<String>,
    pub tags: Tags,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tags {
    pub create: Template,
    pub field: Field,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Kind {
    pub kind: String,
    pub plural: String,
    pub description: String,
    pub id: String,
    pub arn: Option<String>,
    pub naming: Option<Naming>,
    #[serde(default)]
    pub tag_type: String,
    pub tags: Option<TagCalls>,
    pub create: Create,
    pub read: List,
    #[serde(default)]
    pub before_delete: Vec<Request>,
    pub delete: Request,
    pub not_found: Vec<String>,
    /// The spec fields that AWS keeps unique together, each with the filter of `read` that selects by it.
    #[serde(default)]
    pub natural_key: BTreeMap<String, String>,
    pub states: Option<States>,
    #[serde(default)]
    pub lookups: BTreeMap<String, Lookup>,
    /// For each noun, where a lookup has the names of those that block a deletion.
    #[serde(default)]
    pub used_by: BTreeMap<String, String>,
    #[serde(default)]
    pub references: BTreeMap<String, Target>,
    #[serde(default)]
    pub one_change_at_a_time: bool,
    #[serde(default)]
    pub fields: Vec<Field>,
    #[serde(default)]
    pub status: Status,
    #[serde(default)]
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Naming {
    pub id: String,
    pub incarnation: String,
    pub in_arn: InArn,
    pub account: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum InArn {
    Whole,
    AfterType,
    AfterPath,
}

/// In place of the service's.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TagCalls {
    pub add: Request,
    pub remove: Request,
    pub fold: Option<Fold>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Create {
    pub call: String,
    pub id: String,
    #[serde(default)]
    pub with: Template,
    #[serde(default)]
    pub omit: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub call: String,
    pub with: Template,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct List {
    pub call: String,
    pub items: String,
    #[serde(default)]
    pub key: String,
    pub filter: Option<String>,
    pub member: Option<String>,
    #[serde(default)]
    pub r#where: BTreeMap<String, String>,
    pub filters_by_tag: Option<bool>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    pub one: Option<Request>,
    pub list: Option<List>,
    pub each: Option<Request>,
    #[serde(default)]
    pub absent: Vec<String>,
    pub of: Option<String>,
    pub refine: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a kind, or {kind, group, version, plural, at}")]
pub enum Target {
    Kind(String),
    Export(Export),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Export {
    pub kind: String,
    pub group: String,
    pub version: String,
    pub plural: String,
    pub at: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct States {
    pub at: String,
    pub ready: Vec<String>,
    #[serde(default)]
    pub awaiting: Vec<String>,
    #[serde(default)]
    pub leaving: Vec<String>,
    #[serde(default)]
    pub gone: Vec<String>,
    #[serde(default)]
    pub failed: Vec<String>,
    pub why: Option<String>,
    #[serde(default)]
    pub busy: ValuesAt,
    #[serde(default)]
    pub retry: ValuesAt,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Field {
    pub name: String,
    pub member: Option<String>,
    pub r#type: Option<Scalar>,
    pub items: Option<String>,
    pub description: Option<String>,
    pub read: Option<String>,
    pub reads_back: Option<bool>,
    pub normalize: Option<String>,
    pub compare: Option<Compare>,
    pub fold: Option<Fold>,
    pub access: Option<Access>,
    pub history: Option<History>,
    pub after: Option<String>,
    #[serde(default)]
    pub initially: BTreeMap<String, Value>,

    #[serde(default)]
    pub required: bool,
    pub unset: Option<Unset>,
    pub default: Option<Value>,
    pub unless: Option<String>,

    pub modify: Option<Request>,
    pub replace: Option<Request>,
    pub set: Option<Set>,
    pub switch: Option<Switch>,
    pub fixed: Option<Value>,
    #[serde(default)]
    pub unsupported: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Scalar {
    Boolean,
    Integer,
    String,
    /// Of strings.
    Map,
}

/// The functions in `keelson_runtime::document`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Compare {
    Json,
    Policy,
}

/// The functions in `keelson_runtime::fold`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fold {
    Case,
    Arn,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Access {
    Grants,
    Limits,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    pub at: String,
    pub number: String,
    pub current: String,
    pub limit: usize,
    pub remove: Request,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Unset {
    Empty,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Set {
    #[serde(default)]
    pub value: String,
    pub key: Option<Vec<String>>,
    #[serde(default)]
    pub changeable: Vec<String>,
    #[serde(default)]
    pub ignore: ValuesAt,
    pub permanent: Option<String>,
    pub candidates: Option<String>,
    #[serde(default)]
    pub blocking: ValuesAt,
    pub keep_all_if: Option<String>,
    #[serde(default)]
    pub filled_in: bool,
    #[serde(default)]
    pub empty_before_delete: bool,
    #[serde(default)]
    pub exclusive: bool,
    #[serde(default)]
    pub remove_first: bool,
    pub probe: Option<Request>,
    pub add: Option<Request>,
    pub change: Option<Request>,
    pub remove: Option<Request>,
    pub update: Option<Request>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Switch {
    pub at: Option<String>,
    pub on_when: Vec<String>,
    pub turn_on: Vec<Request>,
    #[serde(default)]
    pub turn_off: Vec<Request>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "camelCase")]
pub struct Status {
    pub omit: Vec<String>,
    pub add: BTreeMap<String, String>,
    /// For ACK's schema only: members of the create call's reply.
    pub never_set: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    pub name: String,
    pub field: String,
}

pub fn read(folder: &Path) -> Result<Overrides> {
    let kind = |file: PathBuf| yaml::read(&file).map(|kind| (file, kind));
    let files = sorted_entries(&folder.join("kinds"))?.into_iter();
    Ok(Overrides {
        service: yaml::read(&folder.join("service.yaml"))?,
        kinds: files.map(kind).collect::<Result<_>>()?,
    })
}

/// Without hidden files, which editors and file managers leave behind.
pub fn sorted_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.file_name().is_some_and(|name| !name.to_string_lossy().starts_with('.')));
    paths.sort();
    Ok(paths)
}
