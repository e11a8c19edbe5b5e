//! A local cluster and emulated AWS, for the demo, the tests and the benchmarks.
//!
//! A [`Sandbox`] is a real Kubernetes control plane, moto behind a [`Gateway`] that mends, records and
//! faults AWS calls, and simulated kubelets for the instances launched there. To be an independent judge, it
//! must know neither the controller's code nor the AWS SDK.
//!
//! ```no_run
//! use keelson_sandbox::{Fault, Options, Sandbox, wait_for};
//!
//! # async fn example() -> anyhow::Result<()> {
//! let sandbox = Sandbox::start(Options::api_only()).await?;
//! sandbox.kubectl(["apply", "-f", "crds"]).run().await?;
//! sandbox.gateway().inject_times("CreateVpc", Fault::LostReply, 1);
//! let controller = sandbox.command("target/debug/keelson").args(["run", "--cluster-name=sandbox"]).spawn()?;
//! wait_for("a create", async || sandbox.gateway().count("CreateVpc"), |count| *count > 0).await?;
//! # Ok(())
//! # }
//! ```

mod audit;
mod command;
mod control_plane;
pub mod demo;
mod environment;
pub mod fixtures;
mod gateway;
mod kubelet;
mod moto;
mod port;
mod process;
mod sandbox;
mod session;
mod tools;
mod wait;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use audit::ApiCall;
pub use command::{Command, Output};
pub use gateway::{Call, Element, Fault, Gateway, Hold, InstanceTrouble, Shortage, dropped_connection};
pub use port::Port;
pub use process::{Process, Signal};
pub use sandbox::{Options, Sandbox};
pub use session::Session;
pub use wait::{wait_for, wait_for_within};

/// The one region that is emulated.
pub const REGION: &str = "us-east-1";
/// The emulated account.
pub const ACCOUNT_ID: &str = "123456789012";
/// An IAM role that exists from the start, for nodes.
pub const NODE_ROLE: &str = "KeelsonNodeRole";
/// The SQS queue that the account starts with.
pub const INTERRUPTION_QUEUE: &str = "keelson-interruptions";
/// The x86_64 AL2023 image. As in EC2, an image must exist to be launched.
pub const IMAGE_ID: &str = "ami-0123456789abcdef0";
/// The arm64 AL2023 image.
pub const ARM64_IMAGE_ID: &str = "ami-0123456789abcdef1";
/// The static node that hosts the chart's pod.
pub const SYSTEM_NODE: &str = "system";

/// Receives a line for each step of starting up.
pub type Progress = Arc<dyn Fn(&str) + Send + Sync>;

/// Ignores poisoning: a test that panicked must not take the clean-up down with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
