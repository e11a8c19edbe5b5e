//! Holds every test's controller to the policy that `keelson iam-policy` prints.

mod command;
mod enforcement;
mod stock;

use keelson_sandbox::{ACCOUNT_ID, INTERRUPTION_QUEUE, Sandbox};

use crate::harness::KEELSON;
use crate::identity::every_group;

/// The output and the notes of `keelson iam-policy`, or its error. The flags have no spaces in them.
pub fn try_print(flags: &str) -> Result<(String, String), String> {
    let mut command = std::process::Command::new(KEELSON);
    let output = command.env_clear().arg("iam-policy").args(flags.split_whitespace()).output().unwrap();
    let [out, notes] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok((out, notes)) } else { Err(notes) }
}

pub fn print(flags: &str) -> String {
    try_print(flags).unwrap().0
}

/// The policy for every kind, and for any role that a test may name.
pub fn enforce(sandbox: &Sandbox) {
    let (groups, cluster, roles) = (every_group().join(","), sandbox.cluster_name(), "arn:aws:iam::*:role/*");
    let flags = format!(
        "--groups={groups} --cluster-name={cluster} --node-role=* --uses={roles} --assume-role={roles} \
         --interruption-queue={INTERRUPTION_QUEUE}"
    );
    sandbox.gateway().enforce(&print(&flags)).unwrap();
}

/// The autoscaler's policy at its narrowest, and Karpenter's too: roles made for that must keep working.
pub fn enforce_autoscaler(sandbox: &Sandbox, flags: &str) {
    let (cluster, region) = (sandbox.cluster_name(), sandbox.region());
    let place = format!("--cluster-name={cluster} --region={region} --account={ACCOUNT_ID}");
    sandbox.gateway().enforce(&print(&format!("--groups=autoscaler --node-role=* {place} {flags}"))).unwrap();
    sandbox.gateway().enforce_also(&stock::karpenter(cluster, region)).unwrap();
}

/// For the end of a test. If that has failed already, a denial may be why.
pub fn assert_nothing_denied(sandbox: &Sandbox) {
    let denials = sandbox.gateway().denials();
    if std::thread::panicking() {
        denials.iter().for_each(|denial| eprintln!("The IAM policy did not allow {denial}"));
    } else {
        assert!(denials.is_empty(), "the IAM policy did not allow {denials:#?}");
    }
}
