//! End-to-end tests, on the sandbox.

#![allow(clippy::unwrap_used)]

mod admission;
mod autoscaler;
mod campaign;
mod chart;
mod conformance;
mod contract;
mod demo;
mod eks;
mod field_export;
mod harness;
mod iam;
mod identity;
mod lagging;
mod layering;
mod lease;
mod manual;
mod migration;
mod network;
mod packaging;
mod preview;
mod sandbox;
mod services;
mod simulate;
mod supervisor;
