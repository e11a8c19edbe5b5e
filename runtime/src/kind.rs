//! A kind, described as data. The generator writes one [`Kind`] for each overrides file, after
//! checking every operation and path in it against the API model.
//!
//! Paths are those of [`crate::path`]. An *observation* is the resource as its read call lists it,
//! with the result of each lookup added as a member.

use serde_json::Value;

use crate::directory::KindName;
use crate::naming::Naming;
use crate::secret::Form;

/// The spec field, and the member of an observation, that holds tags.
pub const TAGS: &str = "tags";

#[derive(Debug)]
pub struct Kind {
    /// The prefix of its IAM actions.
    pub service: &'static str,
    pub name: KindName,
    pub version: &'static str,
    pub plural: &'static str,
    /// Checks a spec against its Rust type, and keeps the members that the type has.
    pub check_spec: fn(Value) -> Result<Value, String>,
    /// The status field that holds the ID.
    pub id_field: &'static str,
    /// Where an observation has the ARN.
    pub arn: Option<&'static str>,
    /// For a kind whose ID follows from its spec.
    pub naming: Option<Naming>,
    /// Its resources belong to an account, and to no region.
    pub global: bool,
    pub create: Request,
    /// Where the reply to `create` has the ID.
    pub created_id: &'static str,
    /// Lists resources by their IDs.
    pub read: List,
    /// Whether `read` filters by tag. If not, a search by tag lists everything.
    pub filters_by_tag: bool,
    pub lookups: &'static [Lookup],
    /// What keeps AWS from deleting the resource: a noun, and where a lookup has the names.
    pub used_by: &'static [(&'static str, &'static str)],
    /// What must end first. A call is skipped if the observation has nothing for it to act on.
    pub before_delete: &'static [Request],
    pub delete: Request,
    /// The error codes that say that this resource does not exist.
    pub not_found: &'static [&'static str],
    /// The spec fields that AWS keeps unique together, each with the filter of `read` that selects by it.
    pub natural_key: &'static [(&'static str, &'static str)],
    /// Where a reply that reports success has the `code` and `message` of an item that failed.
    pub failures: Option<&'static str>,
    pub states: Option<States>,
    /// AWS takes no further change while it applies one, so the resource is read again after each.
    pub one_change_at_a_time: bool,
    /// In the order in which they are updated.
    pub fields: &'static [Field],
    pub references: &'static [Reference],
    /// Each status field, and where an observation has it.
    pub status: &'static [(&'static str, &'static str)],
    pub permissions: &'static [Permission],
}

impl Kind {
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.name.group)
    }

    pub fn api_resource(&self) -> kube::api::ApiResource {
        let gvk = kube::api::GroupVersionKind::gvk(self.name.group, self.version, self.name.kind);
        kube::api::ApiResource::from_gvk_with_plural(&gvk, self.plural)
    }

    pub fn finalizer(&self) -> String {
        format!("finalizers.{}/{}", self.name.group, self.name.kind)
    }

    /// The fields that are [`Set::exclusive`], each with the path to the ID in an item.
    pub fn exclusive_sets(&self) -> impl Iterator<Item = (&'static Field, &'static str)> + use<> {
        self.fields.iter().filter_map(|field| match &field.change {
            Change::Set(Set { exclusive: true, key: [key], .. }) => Some((field, *key)),
            _ => None,
        })
    }

    /// The field that a member of the spec belongs to: itself, or the one that it is a reference for.
    pub fn field_of<'a>(&self, member: &'a str) -> &'a str {
        let reference = self.references.iter().find(|it| it.at.trim_end_matches("[]") == member);
        reference.map_or(member, |reference| crate::path::head(reference.fills))
    }

    /// The lookup of its tags, if `read` does not list them.
    pub fn tags_lookup(&self) -> Option<&'static Lookup> {
        self.lookups.iter().find(|lookup| lookup.name == TAGS)
    }

    /// Whether every resource costs a call of its own, however many are read together.
    pub fn is_read_singly(&self) -> bool {
        matches!(self.read.select, Select::Single(_)) || self.tags_lookup().is_some()
    }

    /// Whether no part of an observation takes a call of its own.
    pub(crate) fn is_read_in_batches(&self) -> bool {
        let is_batched = |lookup: &Lookup| {
            lookup.each.is_none()
                && matches!(&lookup.fetch, Fetch::List(list) if !matches!(list.select, Select::Single(_)))
        };
        !self.is_read_singly() && self.lookups.iter().all(is_batched)
    }

    /// A tag's key, in a form that is equal for all that AWS takes for the same key.
    pub fn tag_key(&self, key: &str) -> String {
        let fold = self.fields.iter().find(|field| field.name == TAGS).and_then(|field| field.fold);
        fold.map_or_else(|| key.to_owned(), |fold| fold(key))
    }

    /// AWS may answer for a name with the resource that has it in another letter case.
    pub fn is_same_id(&self, asked: &str, listed: &str) -> bool {
        asked == listed || (self.naming.is_some() && asked.eq_ignore_ascii_case(listed))
    }
}

/// A call, and where each part of its input comes from. Parts with no value are left out.
#[derive(Debug)]
pub struct Request {
    pub operation: &'static str,
    pub input: &'static [(&'static str, Source)],
}

impl Request {
    pub fn takes(&self, wanted: &Source) -> bool {
        self.input.iter().any(|(_, source)| source == wanted)
    }

    /// Whether an observation has every part of it that the call takes.
    pub fn has_subject(&self, observation: &Value) -> bool {
        let lacks = |source: &Source| matches!(source, Source::Observed(at) if crate::path::all(observation, at).is_empty());
        !self.input.iter().any(|(_, source)| lacks(source))
    }

    /// The top-level spec fields that it sends.
    pub fn spec_fields(&self) -> impl Iterator<Item = &'static str> {
        self.input.iter().filter_map(|(_, source)| match source {
            Source::Spec(path) | Source::SpecAsText(path) => Some(crate::path::head(path)),
            _ => None,
        })
    }
}

#[derive(Debug, PartialEq)]
pub enum Source {
    Id,
    Token,
    Text(&'static str),
    Flag(bool),
    Spec(&'static str),
    /// A number in the spec that the call takes as a string.
    SpecAsText(&'static str),
    /// True, if the object's annotation of this name is.
    Annotation(&'static str),
    /// A part of the observation.
    Observed(&'static str),
    /// A part of the item of a set that is being added, changed or removed.
    Item(&'static str),
    /// All such items, in one call.
    Items,
    /// The items that go, in a call that adds and removes together.
    Removed,
    /// A part of that item as AWS lists it, such as its association ID.
    Found(&'static str),
}

/// A paged read that can answer for many resources at once.
#[derive(Debug)]
pub struct List {
    pub operation: &'static str,
    /// Where the reply has the items.
    pub items: &'static str,
    /// Where an item has the ID that it was selected by.
    pub key: &'static str,
    pub select: Select,
    /// The input member for filters.
    pub filters: &'static str,
    /// Filters that are always sent, each with one value.
    pub fixed: &'static [(&'static str, &'static str)],
    /// Nothing if the call is not paged.
    pub paging: Option<Paging>,
}

#[derive(Debug)]
pub struct Paging {
    /// The input member that takes the token, and where a reply has the next.
    pub token: &'static str,
    pub next: &'static str,
    /// The input member for the size of a page, and its largest value.
    pub size: Option<(&'static str, u32)>,
}

#[derive(Debug)]
pub enum Select {
    /// By a filter of this name. IDs that do not exist are simply not listed.
    Filter(&'static str),
    /// By an input member. One ID that does not exist fails the whole call.
    Member(&'static str),
    /// By an input member that takes one ID, so the call cannot be batched.
    Single(&'static str),
}

/// A further read, made only if status or a managed field needs it.
#[derive(Debug)]
pub struct Lookup {
    pub name: &'static str,
    /// Where the listed resource has the ID to look up, if that is not its own.
    pub of: Option<&'static str>,
    pub fetch: Fetch,
    /// A further call for each listed item, whose reply takes the item's place.
    pub each: Option<Request>,
    /// The error codes by which AWS says that there is nothing.
    pub absent: &'static [&'static str],
    /// Keeps the part of the result that matters.
    pub refine: Option<fn(Value) -> Value>,
}

#[derive(Debug)]
pub enum Fetch {
    One(Request),
    List(List),
}

/// The values at a path that have some meaning.
#[derive(Debug)]
pub struct Values {
    pub at: &'static str,
    pub any_of: &'static [&'static str],
}

impl Values {
    pub fn found_in<'a>(&self, root: &'a Value) -> Option<&'a str> {
        let found = crate::path::all(root, self.at);
        found.into_iter().filter_map(Value::as_str).find(|value| is_among(value, self.any_of))
    }
}

/// Letter case does not count: the model has `Available` for an endpoint whose replies say `available`.
pub fn is_among(value: &str, values: &[&str]) -> bool {
    values.iter().any(|other| other.eq_ignore_ascii_case(value))
}

/// A state that is not listed counts as pending.
#[derive(Debug)]
pub struct States {
    pub at: &'static str,
    pub ready: &'static [&'static str],
    /// Ready states in which it waits for someone else, and carries no traffic.
    pub awaiting: &'static [&'static str],
    pub leaving: &'static [&'static str],
    pub gone: &'static [&'static str],
    /// It will never work, but is still there.
    pub failed: &'static [&'static str],
    /// Where AWS says why.
    pub why: Option<&'static str>,
    /// Parts that are still changing although the whole is ready.
    pub busy: &'static [Values],
    /// Failures whose cause may pass, so that the resource is deleted and created again.
    pub retry: &'static [Values],
}

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    /// Where an observation has it. Without this, edits are found by comparing with what was sent.
    pub read: Option<&'static str>,
    /// The lookups that its calls need, besides the one that it is read from.
    pub needs: &'static [&'static str],
    /// An earlier field that must match AWS before this one is touched.
    pub after: Option<&'static str>,
    /// What AWS gives a new resource: paths into its observation, each with its JSON.
    pub initially: &'static [(&'static str, &'static str)],
    pub unset: Unset,
    pub normalize: Option<Normalize>,
    /// For documents, which are compared by this and sent as they are written.
    pub meaning: Option<Meaning>,
    /// For a set of names, which are compared by this and sent as they are written.
    pub fold: Option<Fold>,
    pub access: Option<Access>,
    /// The spec has this set as a map, from each item's key to its changeable part.
    pub is_map: bool,
    pub history: Option<&'static History>,
    /// A read of a new item that must succeed before the old one is removed to make room for it.
    pub probe: Option<&'static Request>,
    /// The paths of its parts that name a key of a Secret. `{}` is every value of a map.
    pub secrets: &'static [(&'static str, Form)],
    pub change: Change,
}

impl Field {
    pub const fn new(name: &'static str, change: Change) -> Self {
        Self {
            name,
            read: None,
            needs: &[],
            after: None,
            initially: &[],
            unset: Unset::Unmanaged,
            normalize: None,
            meaning: None,
            fold: None,
            access: None,
            is_map: false,
            history: None,
            probe: None,
            secrets: &[],
            change,
        }
    }

    pub const fn read(self, path: &'static str) -> Self {
        Self { read: Some(path), ..self }
    }

    pub const fn needs(self, needs: &'static [&'static str]) -> Self {
        Self { needs, ..self }
    }

    pub const fn after(self, field: &'static str) -> Self {
        Self { after: Some(field), ..self }
    }

    pub const fn initially(self, initially: &'static [(&'static str, &'static str)]) -> Self {
        Self { initially, ..self }
    }

    pub const fn unset(self, unset: Unset) -> Self {
        Self { unset, ..self }
    }

    pub const fn normalize(self, normalize: Normalize) -> Self {
        Self { normalize: Some(normalize), ..self }
    }

    pub const fn meaning(self, meaning: Meaning) -> Self {
        Self { meaning: Some(meaning), ..self }
    }

    pub const fn fold(self, fold: Fold) -> Self {
        Self { fold: Some(fold), ..self }
    }

    pub const fn access(self, access: Access) -> Self {
        Self { access: Some(access), ..self }
    }

    pub const fn map(self) -> Self {
        Self { is_map: true, ..self }
    }

    pub const fn history(self, history: &'static History) -> Self {
        Self { history: Some(history), ..self }
    }

    pub const fn probe(self, probe: &'static Request) -> Self {
        Self { probe: Some(probe), ..self }
    }

    pub const fn secrets(self, secrets: &'static [(&'static str, Form)]) -> Self {
        Self { secrets, ..self }
    }
}

/// What a document says, in a form that is equal for all its spellings; or why it cannot be read.
pub type Meaning = fn(&str) -> Result<Value, String>;

/// A name, in a form that is equal for all the spellings that AWS takes for it.
pub type Fold = fn(&str) -> String;

/// A field's part in what a resource allows. It decides the order of the edits of such fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Each item of the set allows something, and may take the place of an item of another such set.
    Grants,
    /// It confines what the grants allow, or to whom.
    Limits,
}

/// The versions that a field's edits leave behind, where AWS keeps only a few.
#[derive(Debug)]
pub struct History {
    /// Where an observation lists them.
    pub at: &'static str,
    /// Where a version has its number, and whether it is the one in force.
    pub number: &'static str,
    pub current: &'static str,
    pub limit: usize,
    pub remove: Request,
}

/// Brings a field's value to the one form in which spec and AWS are compared, or says what is wrong
/// with it. For a set it takes and returns a list.
pub type Normalize = fn(Value, &Scope<'_>) -> Result<Value, String>;

/// What a [`Normalize`] function may know besides the value.
pub struct Scope<'a> {
    pub id: &'a str,
    pub region: &'a str,
    pub spec: &'a Value,
}

/// What leaving a field out means.
#[derive(Debug, PartialEq)]
pub enum Unset {
    Unmanaged,
    /// The field, or a reference in its place, must be given.
    Required,
    Empty,
    /// This JSON value, unless the named field is true.
    Default {
        json: &'static str,
        unless: Option<&'static str>,
    },
}

/// What an edit of a field does.
#[derive(Debug)]
pub enum Change {
    /// It is refused.
    Immutable,
    /// One call. Members that the spec leaves out are not compared.
    Modify(Request),
    /// One call that sends the whole value, so leaving a member out is an edit too.
    Replace(Request),
    Set(Set),
    Switch(Switch),
    /// The field can only have this JSON value.
    Fixed(&'static str),
    /// The field is refused unless it is empty or false.
    Unsupported,
}

/// A list whose items are added, changed and removed one by one.
#[derive(Debug)]
pub struct Set {
    /// Where an observed item has the form that the spec uses.
    pub value: &'static str,
    /// The parts that identify an item. With none, the set holds at most one.
    pub key: &'static [&'static str],
    /// The parts that `change` alters in place.
    pub changeable: &'static [&'static str],
    /// Observed items that do not count.
    pub ignore: &'static [Values],
    /// Where an observation has the item that can never be removed.
    pub permanent: Option<&'static str>,
    /// AWS fills in changeable parts by itself, so only those that the spec sets are compared.
    pub filled_in: bool,
    /// Where an observation lists what could be added. `Found` then works for additions too.
    pub candidates: Option<&'static str>,
    /// Observed items that block traffic. Removing one is no way to be safe, unlike removing a grant.
    pub blocking: &'static [Values],
    /// Where an observation says that items have nowhere else to go, so that none is removed.
    pub keep_all_if: Option<&'static str>,
    /// AWS deletes the resource only once the set is empty.
    pub empty_before_delete: bool,
    /// An item is in one resource's set at a time, and adding it takes it from the other. Its key is an ID.
    pub exclusive: bool,
    pub edits: Edits,
}

#[derive(Debug)]
pub enum Edits {
    /// Without `change`, `add` changes an item too. `remove_first` is for a set with room for only one.
    Apart { add: Request, change: Option<Request>, remove: Request, remove_first: bool },
    /// One call, so that an item can take another's place.
    Together(Request),
}

/// A boolean that is turned on and off by different calls.
#[derive(Debug)]
pub struct Switch {
    /// The spec's path to the boolean. Any other members of its field are immutable.
    pub at: &'static str,
    /// What the field reads back as while it is on.
    pub on_when: &'static [&'static str],
    /// A call is skipped if the observation has nothing for it to act on.
    pub on: &'static [Request],
    /// With none, false only means "do not turn it on".
    pub off: &'static [Request],
}

/// A spec member that names an object, in place of a sibling member that takes its ID.
#[derive(Debug)]
pub struct Reference {
    /// Ends in `[]` for a list of references.
    pub at: &'static str,
    pub fills: &'static str,
    pub target: KindName,
    /// For a value that is not the target's ID, or a kind that another controller runs.
    pub export: Option<Export>,
}

/// A value that is read from the target object itself.
#[derive(Debug)]
pub struct Export {
    pub version: &'static str,
    pub plural: &'static str,
    pub at: &'static str,
}

/// Actions that IAM must allow for a kind. In ARNs and in the values of conditions, `{partition}`,
/// `{dnsSuffix}` and `{account}` stand for those of the place where it runs.
#[derive(Debug)]
pub struct Permission {
    pub why: &'static str,
    pub actions: &'static [&'static str],
    pub resources: &'static [&'static str],
    /// It also holds for the resources that the user names, if their service and resource start thus: `iam:role/`.
    pub named: Option<&'static str>,
    /// Each key must have one of the values.
    pub conditions: &'static [(&'static str, &'static [&'static str])],
}
