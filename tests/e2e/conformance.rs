//! `keelson conformance`, against the emulated account.

use keelson_sandbox::{Fault, wait_for};

use crate::harness::{Cluster, KEELSON};

#[tokio::test]
async fn it_creates_nothing_unasked_and_leaves_nothing_however_it_ends() {
    let cluster = Cluster::bare().await;
    let conformance = |flags: &[&str]| cluster.command(KEELSON).arg("conformance").args(flags);
    let said = conformance(&[]).run().await.unwrap();
    assert!(
        said.contains("In the account 123456789012 and us-east-1") && said.contains("Add --yes"),
        "{said}"
    );
    assert_eq!(cluster.writes(), [""; 0]);

    cluster.gateway().inject_times("DescribeSecurityGroups", Fault::ShortPage { items: 0 }, 2);
    let output = conformance(&["--yes"]).output().await.unwrap();
    assert!(output.status.success() && output.stdout.matches("holds  ").count() == 7, "{output:?}");
    assert_eq!(cluster.resources().await, [""; 0]);

    cluster.gateway().inject_times("DeleteVpc", Fault::error("SomethingNew"), 1);
    let output = conformance(&["--yes"]).output().await.unwrap();
    assert!(!output.status.success() && output.stdout.contains("FAILS  a VPC with groups"), "{output:?}");
    assert_eq!(cluster.resources().await, [""; 0]);

    cluster.gateway().inject_times("CreateRouteTable", Fault::HeldReply, 1);
    let process = conformance(&["--yes"]).spawn().unwrap();
    wait_for("the table", async || cluster.resources().await, |ids| ids.len() == 2).await.unwrap();
    assert_eq!(process.terminate().await.unwrap().code(), Some(1));
    assert_eq!(cluster.resources().await, [""; 0]);
}

#[test]
fn a_profile_of_identity_center_is_read_and_its_missing_login_is_named() {
    let home = tempfile::tempdir().unwrap();
    let profile = "[default]\nregion = us-east-1\nsso_start_url = http://127.0.0.1:9\nsso_region = us-east-1\n\
                   sso_account_id = 123456789012\nsso_role_name = admin\n";
    std::fs::write(home.path().join("config"), profile).unwrap();
    let mut command = std::process::Command::new(KEELSON);
    command
        .arg("conformance")
        .env_clear()
        .env("HOME", home.path())
        .env("AWS_CONFIG_FILE", home.path().join("config"));
    let output = command
        .envs([("AWS_ENDPOINT_URL", "http://127.0.0.1:9"), ("AWS_EC2_METADATA_DISABLED", "true")])
        .output()
        .unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && error.contains("sso/cache") && error.contains("aws sso login"),
        "{error}"
    );
}
