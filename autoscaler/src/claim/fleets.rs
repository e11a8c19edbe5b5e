//! CreateFleet calls, which claims that ask for the same share, and who gets which of their instances.
//!
//! A call's id goes on each of its claims before it is sent as client token and tag. A claim gives that id
//! up only once the call is known to have no instance left for it. So after a crash or a lost reply, the
//! instances are found by their tag, or the same token is sent again and launches no more.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::annotation;
use keelson_runtime::aws::AwsError;
use keelson_runtime::util::lock;
use kube::ResourceExt;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use crate::aws::FleetRequest;
use crate::cluster::{ClaimExt, Cluster};
use crate::drift::Stamp;
use crate::fault::{CONFLICT, Fault};
use crate::launch::{self, Addresses, Launch, Outcome};
use crate::node_class::ResolvedClass;
use crate::ownership::Owner;
use crate::shared::Shared;

/// A call is sent once no claim has joined it for this long.
const GATHERING_IDLE: Duration = Duration::from_millis(100);
const GATHERING_MOST: Duration = Duration::from_secs(1);
/// Longer than any consistency window. By then, tags and claims say all that is remembered here.
const MEMORY: Duration = Duration::from_secs(3600);
const REPEAT_PAUSE: Duration = Duration::from_secs(5);
const WRITES_AT_ONCE: usize = 16;

type Member = (Arc<NodeClaim>, oneshot::Sender<Result<(), Fault>>);

#[derive(Default)]
pub struct Fleets {
    ledger: Mutex<Ledger>,
    /// Each request that is gathering claims, without its token and count.
    gathering: Mutex<Vec<(FleetRequest, Vec<Member>)>>,
    addresses: Mutex<Addresses>,
}

#[derive(Default)]
pub struct Ledger {
    /// By launch id.
    calls: HashMap<String, (Call, Instant)>,
    /// The UID of each instance's claim. It is here before the claim says so, or two could take one.
    takers: HashMap<String, (String, Instant)>,
}

#[derive(Clone)]
pub enum Call {
    InFlight,
    /// EC2 has it, but will not repeat its reply, since the request would now be another.
    Arrived,
    /// A repeat failed. Until then its other claims take that for their own.
    Failed(Fault, Instant),
    Answered(Arc<Outcome>),
}

impl Ledger {
    pub fn call(&self, launch_id: &str) -> Option<Call> {
        self.calls.get(launch_id).map(|(call, _)| call.clone())
    }

    /// Gives the claim the instance that it took before, or else the first that no claim has.
    pub fn take(&mut self, cluster: &Cluster, claim: &NodeClaim, instances: &[&str]) -> Option<usize> {
        let uid = claim.uid().unwrap_or_default();
        let own =
            instances.iter().position(|id| self.takers.get(*id).is_some_and(|(taker, _)| *taker == uid));
        let is_free = |id: &&str| !self.takers.contains_key(*id) && cluster.claims.group(id).next().is_none();
        let index = own.or_else(|| instances.iter().position(is_free))?;
        self.takers.insert(instances[index].to_owned(), (uid, Instant::now()));
        Some(index)
    }

    fn note(&mut self, launch_id: &str, call: Option<Call>) {
        self.calls.retain(|id, (_, at)| id != launch_id && at.elapsed() < MEMORY);
        self.takers.retain(|_, (_, at)| at.elapsed() < MEMORY);
        self.calls.extend(call.map(|call| (launch_id.to_owned(), (call, Instant::now()))));
    }
}

impl Fleets {
    /// Lock this after the cluster, if both are needed.
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    /// Lock this after the market.
    pub fn addresses(&self) -> MutexGuard<'_, Addresses> {
        lock(&self.addresses)
    }

    /// Puts a claim with no launch id into a call. Afterwards the ledger says what came of that.
    pub async fn send(&self, shared: &Shared, claim: &Arc<NodeClaim>, launch: &Launch) -> Result<(), Fault> {
        let (request, (sender, receiver)) = (launch.request("", 0), oneshot::channel());
        if self.join(&request, (claim.clone(), sender)) {
            let members = self.gather(&request).await;
            self.send_first(shared, launch, members).await;
        }
        receiver.await.unwrap_or_else(|_| Err(Fault::passing("LaunchFailed", "its launch was abandoned")))
    }

    /// Sends a call whose outcome is unknown again, for all the claims that still count on it.
    pub async fn repeat(&self, shared: &Shared, launch_id: &str, launch: &Launch) -> Result<(), Fault> {
        let holders: Vec<_> = {
            let (cluster, mut ledger) = (shared.cluster(), self.ledger());
            match ledger.call(launch_id) {
                Some(Call::Failed(fault, until)) if Instant::now() < until => return Err(fault),
                Some(Call::Failed(..)) | None => {}
                Some(_) => return Ok(()),
            }
            ledger.note(launch_id, Some(Call::InFlight));
            let holders =
                cluster.own_claims().filter(|it| it.annotation(annotation::LAUNCH_ID) == Some(launch_id));
            holders.filter(|claim| !claim.is_deleting()).cloned().collect()
        };
        let sent = async {
            announce(shared, &holders, launch_id, None).await.into_iter().collect::<Result<(), _>>()?;
            if holders.is_empty() {
                return Ok(None);
            }
            match create_fleet(shared, launch, launch_id, holders.len()).await {
                // The reply may be the first call's, and then says nothing about the offerings of this one.
                Ok(outcome) => Ok(Some(Call::Answered(Arc::new(outcome.undescribed())))),
                Err(error) if error.code == "IdempotentParameterMismatch" => Ok(Some(Call::Arrived)),
                Err(error) => Err(Fault::from(error)),
            }
        };
        let sent = sent.await;
        if let Ok(Some(call)) = &sent {
            restamp(shared, &holders, &stamp_after_repeat(call, &launch.class)).await;
        }
        let failed = |fault: Fault| {
            (fault.reason != CONFLICT).then(|| Call::Failed(fault, Instant::now() + REPEAT_PAUSE))
        };
        self.ledger().note(launch_id, sent.clone().unwrap_or_else(failed));
        holders.iter().for_each(|claim| shared.wake.claims.wake(&claim.name_any()));
        sent.map(drop)
    }

    /// Returns whether the member is the first, and so has to send the call.
    fn join(&self, request: &FleetRequest, member: Member) -> bool {
        let mut gathering = lock(&self.gathering);
        match gathering.iter_mut().find(|(known, _)| known == request) {
            Some((_, members)) => {
                members.push(member);
                false
            }
            None => {
                gathering.push((request.clone(), vec![member]));
                true
            }
        }
    }

    async fn gather(&self, request: &FleetRequest) -> Vec<Member> {
        let (started, mut counted) = (Instant::now(), 1);
        loop {
            sleep(GATHERING_IDLE).await;
            let mut gathering = lock(&self.gathering);
            let Some(index) = gathering.iter().position(|(known, _)| known == request) else {
                return Vec::new();
            };
            let count = gathering[index].1.len();
            if count == counted || started.elapsed() >= GATHERING_MOST {
                return gathering.swap_remove(index).1;
            }
            counted = count;
        }
    }

    async fn send_first(&self, shared: &Shared, launch: &Launch, members: Vec<Member>) {
        let (launch_id, (claims, senders)): (_, (Vec<_>, Vec<_>)) =
            (Owner::of(shared).new_launch_id(), members.into_iter().unzip());
        self.ledger().note(&launch_id, Some(Call::InFlight));
        let announced = announce(shared, &claims, &launch_id, Some(&launch.class)).await;
        let outcome = match announced.iter().filter(|outcome| outcome.is_ok()).count() {
            0 => Ok(Outcome::default()),
            count => match create_fleet(shared, launch, &launch_id, count).await {
                Err(error) if !error.in_doubt => Ok(Outcome::failed(error.into())),
                outcome => outcome.map_err(Fault::from),
            },
        };
        if let Ok(outcome) = &outcome {
            shared.catalogue.market().note_shortages(outcome.shortages.iter().cloned(), Instant::now());
        }
        let in_doubt = outcome.as_ref().err().cloned();
        self.ledger().note(&launch_id, outcome.ok().map(|outcome| Call::Answered(Arc::new(outcome))));
        for (sender, announced) in senders.into_iter().zip(announced) {
            // Nothing listens once the unit is stopping.
            let _ = sender.send(announced.and(in_doubt.clone().map_or(Ok(()), Err)));
        }
    }
}

/// The class is recorded now, because it may have been edited by the time a lost instance is found.
async fn announce(
    shared: &Shared,
    claims: &[Arc<NodeClaim>],
    launch_id: &str,
    class: Option<&ResolvedClass>,
) -> Vec<Result<(), Fault>> {
    let launch = [
        (annotation::LAUNCH_ID, launch_id.to_owned()),
        (annotation::LAUNCH_TIME, Timestamp::now().to_string()),
    ];
    let mut annotations = Vec::from(launch.map(|(key, value)| (key.to_owned(), value)));
    annotations.extend(class.into_iter().flat_map(stamp_of));
    let write = async |claim: &Arc<NodeClaim>| {
        shared.edit(claim, |claim| claim.annotations_mut().extend(annotations.clone())).await?;
        Ok(())
    };
    let writes: Vec<_> = claims.iter().map(write).collect();
    futures::stream::iter(writes).buffered(WRITES_AT_ONCE).collect().await
}

fn stamp_of(class: &ResolvedClass) -> Vec<(String, String)> {
    let mut annotations = Vec::from(Stamp::of_class(&class.spec).annotations());
    annotations.push((annotation::SECURITY_GROUP_IDS.to_owned(), class.security_group_ids.join(",")));
    annotations.push((annotation::INSTANCE_PROFILE.to_owned(), class.instance_profile.clone()));
    annotations
}

/// EC2 answers a repeat only if the first call never arrived or was the same, so its instances are of this
/// version of the class. Otherwise they are of the version that was announced.
fn stamp_after_repeat(call: &Call, class: &ResolvedClass) -> Vec<(String, String)> {
    if matches!(call, Call::Answered(_)) { stamp_of(class) } else { Vec::new() }
}

/// A failure must not lose the call's reply. At worst the node drifts.
async fn restamp(shared: &Shared, claims: &[Arc<NodeClaim>], stamp: &[(String, String)]) {
    let write = async |old: &Arc<NodeClaim>| {
        let (name, uid) = (old.name_any(), old.uid());
        let change = |claim: &mut NodeClaim| {
            if claim.uid() == uid {
                claim.annotations_mut().extend(stamp.iter().cloned());
            }
        };
        if let Err(error) = shared.edit_latest(&name, change).await {
            tracing::warn!(claim = name, "cannot record the class that it was launched from: {error}");
        }
    };
    let writes: Vec<_> = claims.iter().map(write).collect();
    futures::stream::iter(writes).buffered(WRITES_AT_ONCE).collect::<()>().await;
}

async fn create_fleet(
    shared: &Shared,
    launch: &Launch,
    launch_id: &str,
    count: usize,
) -> Result<Outcome, AwsError> {
    let reply = shared.cloud.create_fleet(&launch.request(launch_id, count)).await;
    let outcome = reply.map(|reply| launch::interpret(launch, reply));
    let may_lack_a_template = match &outcome {
        Ok(outcome) => outcome.instances.is_empty() && outcome.shortages.is_empty(),
        Err(error) => error.code.starts_with("InvalidLaunchTemplate"),
    };
    if may_lack_a_template {
        shared.templates.doubt(launch);
    }
    outcome
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{self, put};

    #[test]
    fn only_a_repeat_that_is_answered_takes_the_stamp_of_the_edited_class() {
        let old = fixture::resolved_class();
        let spec = fixture::class_with(json!({"userData": "new"})).spec;
        let new = ResolvedClass { spec, security_group_ids: vec!["sg-2".into()], ..(*old).clone() };
        for (call, class, groups) in
            [(Call::Answered(Arc::default()), &new, "sg-2"), (Call::Arrived, &*old, "sg-1")]
        {
            let mut claim = fixture::claim("a", &[], json!({}));
            claim.annotations_mut().extend([stamp_of(&old), stamp_after_repeat(&call, &new)].concat());
            assert!(Stamp::of_class(&class.spec).is_on(&claim));
            assert_eq!(claim.annotation(annotation::SECURITY_GROUP_IDS), Some(groups));
        }
    }

    #[test]
    fn no_instance_goes_to_two_claims_and_no_claim_takes_a_second() {
        let (mut cluster, mut ledger) = (fixture::cluster(), Ledger::default());
        put(&mut cluster, fixture::claim("a", &fixture::RUNNING, json!({})));
        let mut take = |name, instances: &[&str]| {
            ledger.take(&cluster, &fixture::claim(name, &[], json!({})), instances)
        };
        assert_eq!(take("b", &["i-a", "i-1", "i-2"]), Some(1));
        assert_eq!(take("b", &["i-2", "i-a", "i-1"]), Some(2));
        assert_eq!(take("c", &["i-1", "i-2"]), Some(1));
        assert_eq!(take("d", &["i-a", "i-1", "i-2"]), None);
    }
}
