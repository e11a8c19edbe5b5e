//! Reads manifests as people save them, for any command that takes `-f`.
//!
//! [`read_sources`] turns paths into text, [`read_documents`] turns text into objects of any kind, and
//! [`Document::typed`] gives an object its type. Their errors are one printable line.
//!
//! ```
//! use k8s_openapi::api::core::v1::Namespace;
//! use keelson_simulate::input::{Source, read_documents};
//!
//! let text = "apiVersion: v1\r\nkind: Namespace\r\nmetadata: {name: team, lables: {a: b}}\r\n";
//! let documents = read_documents(&Source { name: "team.yaml".into(), text: text.into() })?;
//! assert_eq!(documents[0].place, "team.yaml: document 1, Namespace team");
//! assert_eq!(documents[0].typed::<Namespace>()?.unknown_fields, ["metadata.lables"]);
//! # anyhow::Ok(())
//! ```

mod documents;
mod fields;
mod sources;
mod syntax;

pub use self::documents::{Document, read_documents};
pub use self::fields::Typed;
pub use self::sources::{Source, read_sources};

pub const LARGEST_FILE_MIB: usize = 64;
/// For all the files together.
pub const LARGEST_INPUT_MIB: usize = 256;
/// Maps and lists within each other.
pub const DEEPEST_NESTING: usize = 64;
/// Keys, scalars, maps and lists in one YAML file.
pub const MOST_YAML_VALUES: usize = 10_000_000;
/// What the aliases of one YAML file may repeat.
pub const MOST_ALIASED_VALUES: usize = 1_000_000;
