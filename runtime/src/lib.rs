//! The reconciler that every generated kind shares. It knows Kubernetes, AWS configuration and a few of EC2's
//! habits, such as its rate limits. It must not know any kind, nor link the SDK of any service but STS.
//!
//! Generated code describes a kind as data ([`kind::Kind`]) and sends calls ([`aws::Service`]).
//! A [`manager::Manager`] joins the two, [`plan`] decides which calls close a difference,
//! [`reconcile`] runs that for Kubernetes objects, and the [`supervisor`] runs each reconciler while
//! its CRD is installed.

pub mod accounts;
pub mod admin;
pub mod aws;
pub mod breaker;
pub mod convert;
pub mod crds;
pub mod directory;
pub mod document;
pub mod events;
pub mod fence;
pub mod field_export;
pub mod fold;
pub mod kind;
pub mod kubernetes;
pub mod lease;
pub mod manager;
pub mod metrics;
pub mod naming;
pub mod normalize;
pub mod path;
pub mod plan;
pub mod problem;
pub mod reconcile;
pub mod rivals;
pub mod schemas;
pub mod secret;
pub mod supervisor;
pub mod tenancy;
pub mod util;
mod verdict;
pub mod watch;

mod context;
#[cfg(test)]
mod fixture;

pub use context::Context;
