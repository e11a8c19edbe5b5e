//! Watches Deployments and the rivals' Leases. ACK takes no lease by default, and a Deployment shows before its pods start.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::stream::{BoxStream, SelectAll};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::api::ApiResource;
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, timeout_at};

use super::rival::{Share, Workload};
use super::sightings::{Right, Sightings, Source};
use super::{Rivalry, Running};
use crate::Context;
use crate::admin::Readiness;
use crate::kubernetes::{self, KubernetesError};
use crate::tenancy::Tenancy;
use crate::watch::{self, Config, Event, Text};

/// How often leases run out and rights are asked about.
const TICK: Duration = Duration::from_secs(2);
const PAGE: u32 = 100;
const REVIEWS_AT_ONCE: usize = 8;

type Events = SelectAll<BoxStream<'static, (Source, Result<Event<Text>, KubernetesError>)>>;

pub struct Lookout {
    sightings: Sightings,
    running: Sender<Running>,
}

impl Lookout {
    /// Nothing in the `ignored` namespaces counts as a rival.
    pub fn new(context: &Context, shares: Vec<Share>, ignored: BTreeSet<String>) -> Self {
        Self { sightings: Sightings::new(shares, &context.namespace, ignored), running: Sender::new(None) }
    }

    /// A tenant's Deployment then counts only with rights beyond its own namespace.
    pub fn under(mut self, tenancy: Tenancy) -> Self {
        self.sightings.tenancy = tenancy;
        self
    }

    /// For a unit that writes objects of this API group. It waits until [`Self::run`] has looked.
    pub fn rivalry(&self, api_group: &str) -> Rivalry {
        let share = self.sightings.shares().iter().find(|share| share.rival.api_group == api_group);
        Rivalry(share.map(|share| (self.running.subscribe(), share.rival.group.clone())))
    }

    /// Never returns.
    pub async fn run(mut self, context: &Context, readiness: &Readiness) {
        let mut events = self.events(&context.kube);
        let mut unlisted: BTreeSet<_> = (0..self.sightings.shares().len()).map(Source::Lease).collect();
        unlisted.insert(Source::Deployment);
        let (mut tick, mut reviewed) = (None, BTreeSet::new());
        loop {
            let next = match tick {
                Some(tick) => timeout_at(tick, events.next()).await.ok().flatten(),
                None => events.next().await,
            };
            if let Some((source, event)) = next {
                // Hand-written RBAC may lack this right.
                let is_forbidden = event.as_ref().is_err_and(KubernetesError::is_forbidden);
                if is_forbidden || matches!(event, Ok(Event::InitDone)) {
                    unlisted.remove(&source);
                }
                tell_of_trouble(readiness, source, &event);
                event.into_iter().for_each(|event| self.see(source, event));
            }
            if tick.take_if(|tick| *tick <= Instant::now()).is_some() {
                reviewed.clear();
            }
            if unlisted.is_empty() {
                self.review(&context.kube, &mut reviewed).await;
                let now = Instant::now();
                self.publish(context, now);
                tick = tick.or_else(|| self.sightings.is_in_flux(now).then(|| now + TICK));
            }
        }
    }

    fn events(&self, client: &Client) -> Events {
        let follow = |source, what: &str, resource: ApiResource, config| {
            let events = watch::events(what, Api::<Text>::all_with(client.clone(), &resource), config);
            events.map(move |event| (source, event)).boxed()
        };
        let leases = self.sightings.shares().iter().enumerate().map(|(index, share)| {
            let config = Config::default().fields(&format!("metadata.name={}", share.rival.lease));
            follow(Source::Lease(index), "Leases", ApiResource::erase::<Lease>(&()), config)
        });
        let (resource, config) = (ApiResource::erase::<Deployment>(&()), Config::default().page_size(PAGE));
        stream::select_all(leases.chain([follow(Source::Deployment, "Deployments", resource, config)]))
    }

    fn see(&mut self, source: Source, event: Event<Text>) {
        #[derive(Default, Deserialize)]
        struct Held {
            spec: LeaseSpec,
        }

        let now = Instant::now();
        let (object, exists) = match event {
            Event::Init => return self.sightings.begin_list(source),
            Event::InitDone => return self.sightings.end_list(source, now),
            Event::InitApply(object) | Event::Apply(object) => (object, true),
            Event::Delete(object) => (object, false),
        };
        let (namespace, content) = (object.namespace().unwrap_or_default(), Some(&object).filter(|_| exists));
        match source {
            Source::Deployment => {
                let workload: Workload = content.and_then(|it| it.parse().ok()).unwrap_or_default();
                self.sightings.see_deployment(&namespace, &object.name_any(), &workload, now);
            }
            Source::Lease(share) => {
                let lease: Held = content.and_then(|it| it.parse().ok()).unwrap_or_default();
                self.sightings.see_lease(share, &namespace, &lease.spec, now, Timestamp::now());
            }
        }
    }

    /// A Deployment may come before its roles, so a refusal stands only until the next tick.
    async fn review(&mut self, client: &Client, reviewed: &mut BTreeSet<Right>) {
        let due = self.sightings.unproven().into_iter().filter(|right| reviewed.insert(right.clone()));
        let answers = stream::iter(Vec::from_iter(due))
            .map(|right| async { (is_granted(client, &right).await, right) });
        for (is_granted, right) in answers.buffer_unordered(REVIEWS_AT_ONCE).collect::<Vec<_>>().await {
            match is_granted {
                Some(true) => self.sightings.prove(&right),
                Some(false) => self.sightings.refuse(right),
                None => {}
            }
        }
    }

    fn publish(&mut self, context: &Context, now: Instant) {
        let running: BTreeMap<_, _> = self.sightings.running(now);
        if self.running.borrow().as_ref() != Some(&running) {
            for group in self.sightings.shares().iter().map(|share| &share.rival.group) {
                context.metrics.set_rival(group, running.contains_key(group));
            }
            self.running.send_replace(Some(running));
        }
    }
}

fn tell_of_trouble(readiness: &Readiness, source: Source, event: &Result<Event<Text>, KubernetesError>) {
    let warning = match event {
        Err(error) if error.is_forbidden() => {
            Some(format!("a running ACK or Karpenter may go unnoticed: {error}"))
        }
        Err(error) if !error.is_expired() => Some(format!("cannot look for ACK and Karpenter: {error}")),
        Err(_) | Ok(Event::Init) => return,
        Ok(_) => None,
    };
    if readiness.set_warning(&format!("{source:?}"), warning.clone())
        && let Some(warning) = warning
    {
        tracing::warn!("{warning}");
    }
}

/// If keelson may not ask, the right is assumed. `None` if the question failed.
async fn is_granted(client: &Client, right: &Right) -> Option<bool> {
    let (namespace, account) = &right.account;
    let attributes = ResourceAttributes {
        namespace: Some(right.namespace.clone()),
        group: Some(right.api_group.clone()),
        resource: Some(right.plural.clone()),
        subresource: Some("status".to_owned()),
        verb: Some("patch".to_owned()),
        ..ResourceAttributes::default()
    };
    let (api, review) = (Api::all(client.clone()), kubernetes::access_review(namespace, account, attributes));
    match kubernetes::call("review a rival's rights", api.create(&Default::default(), &review)).await {
        Ok(reply) => Some(reply.status.is_some_and(|status| status.allowed)),
        Err(error) => error.is_forbidden().then_some(true),
    }
}
