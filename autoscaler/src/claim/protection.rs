//! Tells each pod on the autoscaler's nodes what its `do-not-disrupt` comes to, once for each state.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use keelson_api::karpenter::names::annotation::DO_NOT_DISRUPT;

use crate::cluster::{Cluster, Pod};
use crate::shared::Shared;
use crate::time::after;

const POLL: Duration = Duration::from_secs(5);
/// So that a restart does not tell every old pod again.
const NEWS_FOR: Duration = Duration::from_secs(3600);
/// Events beyond their writer's backlog are dropped. The rest waits for the next round.
const MOST_A_ROUND: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Notice {
    Invalid(Box<str>),
    Until(Timestamp),
    Elapsed(Timestamp),
}

/// The last notice of each pod, by its UID.
type Told = HashMap<Box<str>, Notice>;

pub async fn run(shared: &Shared) {
    let mut told = Told::new();
    loop {
        for (pod, notice) in news(&shared.cluster(), &mut told, Timestamp::now()) {
            let pod = pod.reference();
            match notice {
                Notice::Invalid(value) => {
                    let message = format!(
                        "{DO_NOT_DISRUPT} is {value:?}, which is neither \"true\" nor a positive duration such as \
                         30m, so it does not protect the pod"
                    );
                    shared.warn(&pod, "InvalidDoNotDisruptAnnotation", &message);
                }
                Notice::Until(end) => {
                    shared.note(
                        &pod,
                        "DoNotDisruptUntil",
                        &format!("{DO_NOT_DISRUPT} protects the pod until {end}"),
                    );
                }
                Notice::Elapsed(end) => {
                    let message = format!("{DO_NOT_DISRUPT} stopped protecting the pod at {end}");
                    shared.note(&pod, "DoNotDisruptGracePeriodElapsed", &message);
                }
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

fn news<'a>(cluster: &'a Cluster, told: &mut Told, now: Timestamp) -> Vec<(&'a Pod, Notice)> {
    let (mut before, mut news) = (std::mem::take(told), Vec::new());
    for (pod, notice) in cluster.pods.iter().filter_map(|pod| Some((pod, notice(pod, now)?))) {
        if pod.node.as_deref().and_then(|node| cluster.claim_of(cluster.nodes.get(node)?)).is_none() {
            continue;
        }
        if before.remove(&pod.uid).as_ref() != Some(&notice) {
            if news.len() == MOST_A_ROUND {
                continue;
            }
            news.push((&**pod, notice.clone()));
        }
        told.insert(pod.uid.clone(), notice);
    }
    news
}

fn notice(pod: &Pod, now: Timestamp) -> Option<Notice> {
    if let Some(value) = &pod.invalid_protection {
        return Some(Notice::Invalid(value.clone()));
    }
    match pod.protected_until.filter(|end| *end != Timestamp::MAX && pod.deleted_by.is_none())? {
        end if now < end => Some(Notice::Until(end)),
        end => (now < after(end, NEWS_FOR)).then_some(Notice::Elapsed(end)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{self, at, put};

    #[test]
    fn a_pod_on_a_claims_node_hears_of_each_state_once() {
        let mut cluster = fixture::cluster();
        put(&mut cluster, fixture::claim("own", &fixture::RUNNING, json!({})));
        ["own", "other"].into_iter().for_each(|name| put(&mut cluster, fixture::node(name, json!({}))));
        for (value, node) in
            [("0s", "own"), ("1m", "own"), ("2m", "other"), ("false", "own"), ("true", "own")]
        {
            let metadata = json!({"annotations": {DO_NOT_DISRUPT: value}});
            let fields =
                json!({"metadata": metadata, "spec": {"nodeName": node}, "status": {"startTime": at(0)}});
            put(&mut cluster, fixture::k8s_pod(value, fields));
        }
        let heard = |told: &mut Told, second| {
            Vec::from_iter(news(&cluster, told, at(second)).into_iter().map(|it| it.1))
        };
        let (told, invalid) = (&mut Told::new(), Notice::Invalid("0s".into()));
        assert_eq!(heard(told, 0), [invalid.clone(), Notice::Until(at(60))]);
        assert_eq!(heard(told, 59), []);
        assert_eq!(heard(told, 60), [Notice::Elapsed(at(60))]);
        assert_eq!([heard(told, 61), heard(told, 9999)], [[], []]);
        assert_eq!(heard(&mut Told::new(), 9999), [invalid]);
    }
}
