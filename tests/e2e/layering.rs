//! The directions in which the crates may depend on each other, as docs/architecture.md gives them.

use std::fs;

fn dependencies(folder: &str) -> Vec<String> {
    let manifest = fs::read_to_string(format!("{}/{folder}/Cargo.toml", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let (of_code, of_tests) = manifest.split_once("[dev-dependencies]").unwrap_or((&manifest, ""));
    // The root's tests are these, and may use any crate. All others may add the fuzzer, which depends on none.
    let of_tests = of_tests.lines().filter(|line| folder != "." && !line.starts_with("keelson-fuzz"));
    let lines = of_code.lines().skip_while(|line| *line != "[dependencies]").chain(of_tests);
    lines
        .filter(|line| line.contains('='))
        .map(|line| line.split(['.', ' ']).next().unwrap().to_owned())
        .collect()
}

#[test]
fn dependencies_point_one_way() {
    let no_io: &[&str] = &["tokio", "futures", "aws-"];
    for (folder, allowed, forbidden) in [
        ("api", &[][..], no_io),
        ("codegen", &["api"], &["aws-"]),
        ("runtime", &["api"], &[]),
        ("generated/ec2", &["runtime"], &["kube", "k8s-"]),
        ("generated/ecr", &["runtime"], &["kube", "k8s-", "aws-sdk-ec2"]),
        ("generated/iam", &["runtime"], &["kube", "k8s-", "aws-sdk-ec2"]),
        ("autoscaler/planner", &["api"], no_io),
        ("autoscaler/planner/trials", &["planner"], no_io),
        ("autoscaler/simulate", &["api", "planner"], no_io),
        ("autoscaler", &["api", "ec2", "planner", "runtime"], &[]),
        ("sandbox", &["api"], &["aws-"]),
        ("bench", &["sandbox"], &["aws-"]),
        ("campaign", &["sandbox"], &["aws-"]),
        ("fuzz", &[], no_io),
        (".", &["api", "autoscaler", "ec2", "ecr", "iam", "runtime", "sandbox", "simulate"], &[]),
    ] {
        let dependencies = dependencies(folder);
        let own: Vec<_> = dependencies.iter().filter_map(|name| name.strip_prefix("keelson-")).collect();
        assert_eq!(own, allowed, "{folder}");
        let bad = dependencies.iter().find(|name| forbidden.iter().any(|start| name.starts_with(start)));
        assert_eq!(bad, None, "{folder}");
    }
}

#[test]
fn the_runtime_knows_no_sdk_but_that_of_sts() {
    let mut sdks = dependencies("runtime");
    sdks.retain(|name| name.starts_with("aws-sdk-"));
    assert_eq!(sdks, ["aws-sdk-sts"]);
}
