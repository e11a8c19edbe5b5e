//! Leader election on a Lease, so that only one replica acts.
//!
//! Every write carries the version that was read, so two candidates cannot both win. Clocks are
//! never compared across machines: a rival's lease has run out when it has not changed for its
//! duration by our clock, and our own ends, by our clock, well before a rival may think so.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::{Api, PostParams};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use tracing::{error, info, warn};

use crate::admin::Readiness;
use crate::fence::Fence;
use crate::kubernetes::KubernetesError;
use crate::kubernetes::call_within;

/// How long rivals wait after the last change that they saw.
const LEASE_SECONDS: i32 = 15;
/// How long a leader works after the start of its last renewal. The rest of the lease is the time
/// that calls already sent have to land.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// Short enough that a second renewal fits before the deadline.
const CALL_DEADLINE: Duration = Duration::from_secs(4);

/// One process's candidacy.
#[derive(Clone)]
pub struct Election {
    leases: Api<Lease>,
    namespace: String,
    name: String,
    identity: String,
}

/// The right to act. It is renewed in the background until it is lost, released or dropped.
pub struct Leadership {
    election: Election,
    /// The sender goes when the lease does.
    valid_until: watch::Receiver<Instant>,
    renewal: AbortOnDropHandle<()>,
}

impl Election {
    /// `identity` gets a random suffix: a restarted container has its pod's name, and must not take its
    /// predecessor's lease for its own.
    pub fn new(
        mut config: kube::Config,
        namespace: &str,
        name: &str,
        identity: &str,
    ) -> Result<Self, KubernetesError> {
        // The client's own retries can outlast a lease.
        config.default_retry = false;
        let client = kube::Client::try_from(config)
            .map_err(|error| KubernetesError::new("set up a client for leader election", &error))?;
        Ok(Self {
            leases: Api::namespaced(client, namespace),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            identity: format!("{identity}_{}", uuid::Uuid::new_v4()),
        })
    }

    /// Waits until this process leads. If the wait is dropped just as it wins, the lease runs out unused.
    /// It is ready only while it can read the Lease, so a rollout does not replace a leader with it.
    pub async fn acquire(&self, readiness: &Readiness) -> Leadership {
        let mut candidate = Candidate { election: self.clone(), sighting: None, last_said: None };
        loop {
            let valid_until = Instant::now() + RENEW_DEADLINE;
            let step = candidate.try_to_hold().await;
            match (&step, &candidate.last_said) {
                (Some(_), _) => readiness.ready("standing by until it holds the lease"),
                (None, said) => readiness.not_ready(said.as_deref().unwrap_or("reading the lease")),
            }
            match step {
                Some(Step::Hold) if Instant::now() < valid_until => {
                    info!(lease = %self.path(), identity = %self.identity, "became the leader");
                    let (sender, receiver) = watch::channel(valid_until);
                    let renewal = AbortOnDropHandle::new(tokio::spawn(candidate.keep_renewing(sender)));
                    return Leadership { election: self.clone(), valid_until: receiver, renewal };
                }
                Some(Step::WaitFor(leader)) if candidate.is_news(&leader) => {
                    info!(lease = %self.path(), %leader, "standing by while another process leads");
                }
                _ => {}
            }
            sleep(RETRY_PERIOD).await;
        }
    }

    async fn read(&self) -> Result<Option<Lease>, KubernetesError> {
        self.call("read", self.leases.get_opt(&self.name)).await
    }

    /// Fails with a conflict unless the Lease is still as it was read.
    async fn write(&self, read: Option<Lease>, spec: LeaseSpec) -> Result<Lease, KubernetesError> {
        let (params, spec) = (PostParams::default(), Some(spec));
        match read {
            Some(lease) => {
                self.call("update", self.leases.replace(&self.name, &params, &Lease { spec, ..lease })).await
            }
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                self.call("create", self.leases.create(&params, &Lease { metadata, spec })).await
            }
        }
    }

    async fn call<T>(
        &self,
        verb: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, KubernetesError> {
        call_within(CALL_DEADLINE, &format!("{verb} Lease {}", self.path()), request).await
    }

    fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

impl Leadership {
    pub fn guard(&self, fence: &Fence) {
        fence.tie_to(self.valid_until.clone());
    }

    /// Resolves when work must stop at once. It needs no answer from the API server to do so.
    pub async fn lost(&self) {
        let mut valid_until = self.valid_until.clone();
        loop {
            let deadline = *valid_until.borrow_and_update();
            tokio::select! {
                biased;
                renewed = valid_until.changed() => if renewed.is_err() { return },
                () = sleep_until(deadline) => return,
            }
        }
    }

    /// Lets the next leader start without waiting. Call it only once all work has stopped.
    pub async fn release(self) {
        let Self { election, renewal, .. } = self;
        drop(renewal);
        let vacate = || async {
            let Some(lease) =
                election.read().await?.filter(|lease| holder(lease) == Some(&election.identity))
            else {
                return Ok(());
            };
            let spec = LeaseSpec { holder_identity: None, ..lease.spec.clone().unwrap_or_default() };
            election.write(Some(lease), spec).await?;
            info!(lease = %election.path(), "released the lease");
            Ok::<_, KubernetesError>(())
        };
        // One renewal may have been on its way, and land between the read and the write.
        let outcome = match vacate().await {
            Err(error) if error.is_conflict() => vacate().await,
            outcome => outcome,
        };
        if let Err(error) = outcome {
            warn!("the next leader must wait for the lease to run out: {error}");
        }
    }
}

struct Candidate {
    election: Election,
    sighting: Option<Sighting>,
    last_said: Option<String>,
}

impl Candidate {
    /// `None` when nothing is known: a call failed, or a rival wrote first.
    async fn try_to_hold(&mut self) -> Option<Step> {
        let error = match self.read_and_write().await {
            Ok(step) => return Some(step),
            Err(error) => error,
        };
        if !error.is_conflict() && self.is_news(&error.to_string()) {
            let advice = match error.status {
                Some(403) => "; grant get, create and update on leases in that namespace",
                Some(404) => "; create that namespace, or set ACK_SYSTEM_NAMESPACE to one that exists",
                _ => "",
            };
            error!("leader election is held up: {error}{advice}");
        }
        None
    }

    async fn read_and_write(&mut self) -> Result<Step, KubernetesError> {
        let election = &self.election;
        let lease = election.read().await?;
        let now = Instant::now();
        let sighting = self.sighting.insert(observe(self.sighting.as_ref(), lease.as_ref(), now));
        let step = decide(sighting, &election.identity, now);
        if step == Step::Hold {
            let spec = held_by(&election.identity, lease.as_ref(), Timestamp::now());
            let written = election.write(lease, spec).await?;
            self.sighting = Some(observe(None, Some(&written), now));
            self.last_said = None;
        }
        Ok(step)
    }

    async fn keep_renewing(mut self, valid_until: watch::Sender<Instant>) {
        let lease = self.election.path();
        loop {
            let deadline = *valid_until.borrow();
            let renewal = async {
                sleep(RETRY_PERIOD).await;
                (Instant::now(), self.try_to_hold().await)
            };
            // After a pause, an answer and the deadline can be due together. The deadline wins.
            match timeout_at(deadline, renewal).await.ok().filter(|_| Instant::now() < deadline) {
                Some((started, Some(Step::Hold))) => {
                    valid_until.send_modify(|until| *until = started + RENEW_DEADLINE)
                }
                Some((_, None)) => {}
                Some((_, Some(Step::WaitFor(leader)))) => {
                    return error!(%lease, %leader, "another process has taken the lease");
                }
                None => return error!(%lease, "the lease was not renewed for {} s", RENEW_DEADLINE.as_secs()),
            }
        }
    }

    /// So that a lasting state is logged once.
    fn is_news(&mut self, state: &str) -> bool {
        self.last_said.replace(state.to_owned()).as_deref() != Some(state)
    }
}

/// What was last seen of the Lease.
#[derive(Clone, Debug)]
struct Sighting {
    /// `None` while there is no Lease.
    version: Option<String>,
    holder: Option<String>,
    duration: Duration,
    unchanged_since: Instant,
}

#[derive(Debug, PartialEq, Eq)]
enum Step {
    /// Take the lease, or renew it.
    Hold,
    WaitFor(String),
}

fn observe(last: Option<&Sighting>, lease: Option<&Lease>, now: Instant) -> Sighting {
    let version = lease.and_then(|lease| lease.metadata.resource_version.clone());
    match (last, lease) {
        (Some(last), _) if last.version == version => last.clone(),
        // The holder of a deleted Lease does not know yet, and is still at work.
        (Some(last), None) => Sighting { version, unchanged_since: now, ..last.clone() },
        _ => {
            let seconds = lease.and_then(|lease| lease.spec.as_ref()?.lease_duration_seconds);
            Sighting {
                version,
                holder: lease.and_then(holder).map(str::to_owned),
                duration: Duration::from_secs(seconds.unwrap_or(LEASE_SECONDS).unsigned_abs().into()),
                unchanged_since: now,
            }
        }
    }
}

fn decide(sighting: &Sighting, identity: &str, now: Instant) -> Step {
    match &sighting.holder {
        Some(holder) if holder != identity && now < sighting.unchanged_since + sighting.duration => {
            Step::WaitFor(holder.clone())
        }
        _ => Step::Hold,
    }
}

/// The times in it are for people: no candidate reads them.
fn held_by(identity: &str, lease: Option<&Lease>, now: Timestamp) -> LeaseSpec {
    let mut spec = lease.and_then(|lease| lease.spec.clone()).unwrap_or_default();
    if lease.and_then(holder) != Some(identity) {
        spec.holder_identity = Some(identity.to_owned());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
    }
    spec.renew_time = Some(MicroTime(now));
    spec.lease_duration_seconds = Some(LEASE_SECONDS);
    spec
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its times are decades old, which must not matter.
    fn lease(holder: &str, version: u32) -> Option<Lease> {
        let metadata = ObjectMeta { resource_version: Some(version.to_string()), ..ObjectMeta::default() };
        Some(Lease { metadata, spec: Some(held_by(holder, None, Timestamp::UNIX_EPOCH)) })
    }

    /// What "us" decides after reading each Lease at its second.
    fn decision_after(reads: &[(u64, Option<Lease>)]) -> Step {
        let start = Instant::now();
        let (mut sighting, mut now) = (None, start);
        for (second, lease) in reads {
            now = start + Duration::from_secs(*second);
            sighting = Some(observe(sighting.as_ref(), lease.as_ref(), now));
        }
        decide(&sighting.unwrap(), "us", now)
    }

    fn wait() -> Step {
        Step::WaitFor("them".to_owned())
    }

    #[test]
    fn a_missing_released_or_own_lease_is_held_at_once() {
        assert_eq!(decision_after(&[(0, None)]), Step::Hold);
        assert_eq!(decision_after(&[(0, lease("them", 1)), (1, lease("", 2))]), Step::Hold);
        assert_eq!(decision_after(&[(0, lease("us", 1))]), Step::Hold);
    }

    #[test]
    fn a_rivals_lease_runs_from_the_last_change_that_we_saw() {
        assert_eq!(decision_after(&[(0, lease("them", 1)), (14, lease("them", 1))]), wait());
        assert_eq!(decision_after(&[(0, lease("them", 1)), (15, lease("them", 1))]), Step::Hold);
        assert_eq!(
            decision_after(&[(0, lease("them", 1)), (14, lease("them", 2)), (28, lease("them", 2))]),
            wait()
        );
    }

    #[test]
    fn deleting_the_lease_does_not_make_two_leaders() {
        assert_eq!(decision_after(&[(0, lease("them", 1)), (2, None), (16, None)]), wait());
        assert_eq!(decision_after(&[(0, lease("them", 1)), (2, None), (17, None)]), Step::Hold);
        assert_eq!(decision_after(&[(0, lease("us", 1)), (2, None)]), Step::Hold);
    }

    #[test]
    fn only_a_change_of_holder_counts_as_a_transition() {
        let now = Timestamp::from_second(60).unwrap();
        let renewed = held_by("them", lease("them", 1).as_ref(), now);
        assert_eq!(renewed.lease_transitions, Some(0));
        assert_eq!(renewed.acquire_time, Some(MicroTime(Timestamp::UNIX_EPOCH)));
        let taken = held_by("us", lease("them", 1).as_ref(), now);
        assert_eq!((taken.lease_transitions, taken.acquire_time), (Some(1), Some(MicroTime(now))));
    }

    #[tokio::test(start_paused = true)]
    async fn a_leader_that_gets_no_answer_stops_before_its_lease_runs_out() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let config = kube::Config::new(format!("http://{}", silent.local_addr().unwrap()).parse().unwrap());
        let election = Election::new(config, "default", "test", "us").unwrap();
        let start = Instant::now();
        let (sender, valid_until) = watch::channel(start + RENEW_DEADLINE);
        let candidate = Candidate { election: election.clone(), sighting: None, last_said: None };
        let renewal = AbortOnDropHandle::new(tokio::spawn(candidate.keep_renewing(sender)));

        Leadership { election, valid_until, renewal }.lost().await;
        assert_eq!(start.elapsed(), RENEW_DEADLINE);
    }
}
