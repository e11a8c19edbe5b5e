//! A short fault campaign. docs/reliability.md has the long one.

use keelson_campaign::{Protection, Settings, run};

use crate::harness::KEELSON;

fn short(without: Option<Protection>) -> Settings {
    Settings {
        controller: KEELSON.into(),
        seed: 1,
        faults: 100,
        minutes: 1,
        kill_percent: 5,
        soak: false,
        without,
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_hundred_faults_lose_nothing() {
    let report = run(short(None)).await.unwrap_or_else(|error| panic!("{error:#}"));
    println!("{report}");
    assert!(report.faults() >= 100);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn without_the_lease_the_campaign_fails_and_names_its_seed() {
    let error = format!("{:#}", run(short(Some(Protection::Lease))).await.err().unwrap());
    assert!(error.starts_with("seed 1 failed") && error.ends_with("held the lease"), "{error}");
    let logs = error.split_once("logs in ").unwrap().1.split_once("/logs:").unwrap().0;
    let left = Vec::from_iter(std::fs::read_dir(logs).unwrap().map(|entry| entry.unwrap().file_name()));
    assert_eq!(left, ["logs"], "the sandbox must have ended");
    std::fs::remove_dir_all(logs).unwrap();
}
