//! The resolved model. Paths here use JSON names, and most types mirror one in `keelson_runtime::kind`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

pub use crate::overrides::{Access, Compare, Export, Fold, InArn};

#[derive(Debug)]
pub struct Service {
    pub name: String,
    pub group: String,
    pub version: String,
    pub sdk: String,
    pub reference: String,
    pub kinds: Vec<Kind>,
    pub operations: Vec<Operation>,
    /// By shape name.
    pub structs: BTreeMap<String, Struct>,
    pub missing_in_sdk: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    String,
    Enum(Vec<String>),
    Boolean,
    Integer,
    Long,
    Float,
    Double,
    Timestamp,
    Blob,
    Document,
    List(Box<Type>),
    /// From strings.
    Map(Box<Type>),
    /// Also a union.
    Struct(String),
    /// A key of a Secret in a spec, the value in a call, and nothing in a reply.
    Secret(Box<Type>),
    /// An error only if something uses it.
    Unsupported(String),
}

impl Type {
    pub fn list(item: Self) -> Self {
        Self::List(Box::new(item))
    }

    pub fn item(&self) -> Option<&Self> {
        if let Self::List(item) = self { Some(item) } else { None }
    }

    /// What is inside its lists and maps.
    pub fn innermost(&self) -> &Self {
        match self {
            Self::List(inner) | Self::Map(inner) => inner.innermost(),
            other => other,
        }
    }

    pub fn is_secret(&self) -> bool {
        matches!(self.innermost(), Self::Secret(_))
    }

    /// Each item of a list, and each value of a map, is a secret of its own.
    pub fn into_secret(self) -> Self {
        match self {
            Self::List(item) => Self::list(item.into_secret()),
            Self::Map(value) => Self::Map(Box::new(value.into_secret())),
            other => Self::Secret(Box::new(other)),
        }
    }

    /// Its type in a JSON schema.
    pub fn json(&self) -> &'static str {
        match self {
            Self::String | Self::Enum(_) | Self::Timestamp | Self::Blob => "string",
            Self::Boolean => "boolean",
            Self::Integer | Self::Long => "integer",
            Self::Float | Self::Double => "number",
            Self::List(_) => "array",
            Self::Document | Self::Map(_) | Self::Struct(_) | Self::Secret(_) | Self::Unsupported(_) => {
                "object"
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Member {
    /// In the model.
    pub name: String,
    pub json: String,
    /// In the SDK.
    pub rust: String,
    pub r#type: Type,
    pub required: bool,
    pub deprecated: bool,
    /// It stays in the CRD, but neither AWS nor the SDK has it any more.
    pub removed: bool,
    pub layout: Layout,
}

/// How Rust holds a member.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    /// It can hold the structure that it is a member of.
    pub recurs: bool,
    /// In the SDK it is no `Option`; is in a `Box`; is percent-encoded when received.
    pub plain: bool,
    pub boxed: bool,
    pub encoded: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Struct {
    /// In the SDK.
    pub name: String,
    pub members: Vec<Member>,
    /// The reference fields that it gains, and whether each is a list.
    pub references: BTreeMap<String, bool>,
    /// Exactly one member is set.
    pub is_union: bool,
    /// The SDK's builder fails without its required members.
    pub fallible: bool,
    pub sent: bool,
    pub received: bool,
    pub stored: bool,
}

/// With only the members that some kind uses.
#[derive(Debug)]
pub struct Operation {
    pub name: String,
    pub method: String,
    pub input: Vec<Member>,
    pub output: Vec<Member>,
    /// The paths in its input of members that AWS has removed.
    pub removed: Vec<String>,
}

#[derive(Debug)]
pub struct Kind {
    pub name: String,
    pub plural: String,
    pub description: String,
    pub id_field: String,
    pub arn: Option<String>,
    pub naming: Option<Naming>,
    pub global: bool,
    pub create: Request,
    pub created_id: String,
    pub read: List,
    pub filters_by_tag: bool,
    pub lookups: Vec<Lookup>,
    pub used_by: Vec<(String, String)>,
    pub failures: Option<String>,
    pub one_change_at_a_time: bool,
    pub before_delete: Vec<Request>,
    pub delete: Request,
    pub not_found: Vec<String>,
    pub natural_key: Vec<(String, String)>,
    pub states: Option<States>,
    pub fields: Vec<Field>,
    pub references: Vec<Reference>,
    pub status: BTreeMap<String, StatusField>,
    pub columns: Vec<Column>,
    pub permissions: Vec<crate::permissions::Permission>,
}

#[derive(Debug)]
pub struct Naming {
    pub id: Vec<Part>,
    pub incarnation: String,
    pub in_arn: InArn,
    pub account: Option<String>,
}

#[derive(Debug)]
pub enum Part {
    Text(String),
    Partition,
    Region,
    Account,
    Spec(String, Option<String>),
}

#[derive(Debug)]
pub struct Request {
    pub operation: String,
    pub input: Vec<(String, Source)>,
}

#[derive(Debug, PartialEq)]
pub enum Source {
    Id,
    Token,
    Text(String),
    Flag(bool),
    Spec(String),
    SpecAsText(String),
    Annotation(String),
    Observed(String),
    Item(String),
    Items,
    Removed,
    Found(String),
}

#[derive(Debug)]
pub struct List {
    pub operation: String,
    pub items: String,
    pub key: String,
    pub select: Select,
    pub filters: String,
    pub fixed: Vec<(String, String)>,
    pub paging: Option<Paging>,
}

#[derive(Debug)]
pub struct Paging {
    pub token: String,
    pub next: String,
    pub size: Option<(String, u32)>,
}

#[derive(Debug)]
pub enum Select {
    Filter(String),
    Member(String),
    Single(String),
}

#[derive(Debug)]
pub struct Lookup {
    pub name: String,
    pub of: Option<String>,
    pub fetch: Fetch,
    pub each: Option<Request>,
    pub absent: Vec<String>,
    /// A hook.
    pub refine: Option<String>,
}

#[derive(Debug)]
pub enum Fetch {
    One(Request),
    List(List),
}

#[derive(Debug)]
pub struct Values {
    pub at: String,
    pub any_of: Vec<String>,
}

#[derive(Debug)]
pub struct States {
    pub at: String,
    pub ready: Vec<String>,
    pub awaiting: Vec<String>,
    pub leaving: Vec<String>,
    pub gone: Vec<String>,
    pub failed: Vec<String>,
    pub why: Option<String>,
    pub busy: Vec<Values>,
    pub retry: Vec<Values>,
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub r#type: Type,
    /// The member of the create call that it fills.
    pub member: Option<Member>,
    pub description: Option<String>,
    pub read: Option<String>,
    pub needs: BTreeSet<String>,
    pub after: Option<String>,
    /// Paths into the observation of a new resource, each with its JSON.
    pub initially: Vec<(String, String)>,
    pub normalize: Option<Normalize>,
    pub compare: Option<Compare>,
    pub fold: Option<Fold>,
    pub access: Option<Access>,
    pub history: Option<History>,
    pub secrets: Vec<(String, Form)>,
    pub unset: Unset,
    pub change: Change,
}

#[derive(Debug)]
pub struct History {
    pub at: String,
    pub number: String,
    pub current: String,
    pub limit: usize,
    pub remove: Request,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Text,
    Bytes,
    Json,
}

#[derive(Debug)]
pub enum Normalize {
    Runtime(String),
    Hook(String),
}

#[derive(Debug, PartialEq)]
pub enum Unset {
    Unmanaged,
    Required,
    Empty,
    Default { value: Value, unless: Option<String> },
}

#[derive(Debug)]
pub enum Change {
    Immutable,
    Modify(Request),
    Replace(Request),
    Set(Box<Set>),
    Switch(Switch),
    Fixed(Value),
    Unsupported,
}

#[derive(Debug)]
pub struct Set {
    pub value: String,
    pub key: Vec<String>,
    pub changeable: Vec<String>,
    pub ignore: Vec<Values>,
    pub permanent: Option<String>,
    pub filled_in: bool,
    pub candidates: Option<String>,
    pub blocking: Vec<Values>,
    pub keep_all_if: Option<String>,
    pub empty_before_delete: bool,
    pub probe: Option<Request>,
    pub exclusive: bool,
    pub edits: Edits,
}

#[derive(Debug)]
pub enum Edits {
    Apart { add: Request, change: Option<Request>, remove: Request, remove_first: bool },
    Together(Request),
}

#[derive(Debug)]
pub struct Switch {
    pub at: String,
    pub on_when: Vec<String>,
    pub on: Vec<Request>,
    pub off: Vec<Request>,
}

impl Change {
    pub fn probe(&self) -> Option<&Request> {
        if let Self::Set(set) = self { set.probe.as_ref() } else { None }
    }

    pub fn requests(&self) -> Vec<&Request> {
        match self {
            Self::Immutable | Self::Fixed(_) | Self::Unsupported => Vec::new(),
            Self::Modify(request) | Self::Replace(request) => vec![request],
            Self::Switch(switch) => switch.on.iter().chain(&switch.off).collect(),
            Self::Set(set) => match &set.edits {
                Edits::Apart { add, change, remove, .. } => {
                    [add].into_iter().chain(change).chain([remove]).collect()
                }
                Edits::Together(request) => vec![request],
            },
        }
    }
}

#[derive(Debug)]
pub struct Reference {
    /// The path of the object that holds it: empty for the spec itself, and else ending in a dot.
    pub parent: String,
    /// That object's shape.
    pub holder: Option<String>,
    pub name: String,
    pub is_list: bool,
    pub fills: String,
    pub target: String,
    pub export: Option<Export>,
}

#[derive(Debug)]
pub struct StatusField {
    pub r#type: Type,
    /// Where an observation has it, by JSON names and by the model's. Without them it is never set.
    pub source: Option<(String, String)>,
    pub removed: bool,
}

#[derive(Debug)]
pub struct Column {
    pub name: String,
    pub field: String,
    pub r#type: Type,
}
