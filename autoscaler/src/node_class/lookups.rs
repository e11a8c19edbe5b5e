//! All of a class's lookups, and what their answers come to.

use jiff::Timestamp;
use keelson_api::condition::{Condition, Status};
use keelson_api::karpenter::names::condition as types;
use keelson_api::karpenter::{
    AmiFamily, AmiSelectorTerm, EC2NodeClass, EC2NodeClassStatus, PlacementGroupSelector,
    SelectedSecurityGroup, SelectedSubnet,
};
use keelson_planner::NodeSettings;
use keelson_runtime::directory::{Needs, ObjectKey};
use kube::ResourceExt;
use tokio::time::Instant;

use super::lookup::Lookup;
use super::profile_check::{self, ProfileCheck};
use super::references::{Reads, References};
use super::{
    ClusterAccess, Placement, ResolvedClass, Term, access, family, images, network, placement, profile,
    profile_object, reservations,
};
use crate::aws::{PlacementGroup, Subnet};
use crate::cluster::Cluster;
use crate::fault::Fault;
use crate::shared::Shared;

/// The role, the profile or the object that a class names.
type ProfileQuestion = (Option<String>, Option<String>, Option<ObjectKey>);

#[derive(Default)]
pub struct Lookups {
    subnets: Lookup<Vec<Term>, Vec<Subnet>>,
    security_groups: Lookup<Vec<Term>, Vec<SelectedSecurityGroup>>,
    images: Lookup<Vec<AmiSelectorTerm>, images::Selection>,
    profile: Lookup<ProfileQuestion, String>,
    /// With the question that it is about.
    profile_check: Option<(ProfileQuestion, ProfileCheck)>,
    profile_object: Option<Result<String, String>>,
    reservations: Lookup<reservations::Question, reservations::Found>,
    placement_group: Lookup<Option<PlacementGroupSelector>, Option<PlacementGroup>>,
    access: Lookup<Option<AmiFamily>, ClusterAccess>,
    instance_types: Lookup<(), ()>,
    last_reads: Reads,
}

impl Lookups {
    /// Returns when the next is due.
    pub async fn refresh(&mut self, shared: &Shared, class: &EC2NodeClass) -> Instant {
        let (cloud, directory, options, spec) =
            (&shared.cloud, &shared.context.directory, &shared.options, &class.spec);
        let targets = References::of(shared, class).await.bridged_by(&mut self.last_reads);
        let (subnets, groups) =
            (network::subnet_terms(class, &targets), network::security_group_terms(class, &targets));
        let identity = (spec.role.clone(), spec.instance_profile.clone(), profile_object::key(class));
        // An object that this process runs wakes the class, which then need not wait for its next try.
        let known =
            identity.2.as_ref().map(|key| directory.resolve(key, Needs::Ready).map_err(|it| it.message));
        if std::mem::replace(&mut self.profile_object, known.clone()) != known {
            self.profile.expire();
        }
        self.recall(class, &identity);
        if shared.catalogue.market().has_types() {
            self.instance_types.recall((), ());
        }
        let reserved = reservations::Question {
            terms: spec.capacity_reservation_selector_terms.clone(),
            is_windows: family(spec).is_some_and(AmiFamily::is_windows),
        };
        let (terms, group) = (spec.ami_selector_terms.clone(), spec.placement_group_selector.clone());
        let attempt = shared.context.aws.deadline();
        self.subnets.every(options.subnet_refresh_interval);
        self.images.every(options.ami_refresh_interval);
        self.profile_check.take_if(|(question, _)| *question != identity);
        let (_, check) = self.profile_check.get_or_insert_with(|| (identity.clone(), recalled_check(class)));
        tokio::join!(
            self.subnets
                .outlasting(attempt)
                .refresh("listing subnets", subnets, |terms| network::subnets(cloud, terms)),
            self.security_groups
                .outlasting(attempt)
                .refresh("listing security groups", groups, |terms| network::security_groups(cloud, terms)),
            self.images
                .outlasting(attempt)
                .refresh("listing images", Ok(terms), |terms| images::find(shared, terms)),
            self.profile.outlasting(attempt).refresh("finding the instance profile", Ok(identity), |_| {
                profile::ensure(shared, class, check)
            }),
            self.access
                .outlasting(attempt)
                .refresh("reading the cluster", Ok(family(spec)), |family| access::find(shared, family)),
            self.reservations
                .outlasting(attempt)
                .refresh("listing reservations", Ok(reserved), |it| reservations::find(shared, it)),
            self.placement_group
                .outlasting(attempt)
                .refresh("listing placement groups", Ok(group), |it| placement::find(cloud, it)),
            self.instance_types
                .outlasting(attempt)
                .refresh("listing instance types", Ok(()), |()| shared.catalogue.refresh_types(cloud)),
        );
        if check.is_awaited() {
            self.profile.expire_within(profile_check::PATIENCE);
        }
        let others = [
            self.security_groups.due(),
            self.images.due(),
            self.profile.due(),
            self.access.due(),
            self.reservations.due(),
            self.placement_group.due(),
            self.instance_types.due(),
        ];
        others.into_iter().fold(self.subnets.due(), Instant::min)
    }

    /// After a restart, status bridges an outage of SSM or IAM. Without EC2 nothing can launch anyway.
    fn recall(&mut self, class: &EC2NodeClass, identity: &ProfileQuestion) {
        let Some(status) = &class.status else { return };
        let held = |type_: &str| {
            status.conditions.iter().any(|it| {
                it.type_ == type_
                    && it.status == Status::True
                    && it.observed_generation == class.metadata.generation
            })
        };
        if held(types::AMIS_READY) && !status.amis.is_empty() {
            // Status does not say what each term found.
            let selection = images::Selection { images: status.amis.clone(), has_empty_term: true };
            self.images.recall(class.spec.ami_selector_terms.clone(), selection);
        }
        if let Some(name) = status.instance_profile.clone().filter(|_| held(types::INSTANCE_PROFILE_READY)) {
            self.profile.recall(identity.clone(), name);
        }
    }

    pub fn outage(&self) -> Option<&Fault> {
        let faults = [
            self.subnets.fault(),
            self.security_groups.fault(),
            self.images.fault(),
            self.profile.fault(),
            self.reservations.fault(),
            self.placement_group.fault(),
            self.access.fault(),
            self.instance_types.fault(),
        ];
        faults.into_iter().flatten().find(|fault| fault.passing)
    }

    pub fn access(&self) -> Option<&ClusterAccess> {
        self.access.answer()
    }

    pub fn conditions(&self) -> Vec<Condition> {
        let mut reservations = self.reservations.condition(types::CAPACITY_RESERVATIONS_READY);
        self.reserved().inspect(|found| found.remark_on(&mut reservations));
        vec![
            self.subnets.condition(types::SUBNETS_READY),
            self.security_groups.condition(types::SECURITY_GROUPS_READY),
            self.images.condition(types::AMIS_READY),
            self.profile_condition(),
            reservations,
            self.placement_group.condition(types::PLACEMENT_GROUP_READY),
            self.access.condition(types::CLUSTER_READY),
            self.instance_types.condition(types::INSTANCE_TYPES_READY),
        ]
    }

    fn profile_condition(&self) -> Condition {
        let doubt = self.profile_check.as_ref().and_then(|(_, check)| check.doubt());
        match doubt.filter(|_| self.profile.fault().is_none()) {
            Some(why) => {
                let message = format!("the profile is used unchecked: {why}");
                Condition::new(types::INSTANCE_PROFILE_READY, Status::True, "Unverified", message)
            }
            None => self.profile.condition(types::INSTANCE_PROFILE_READY),
        }
    }

    /// `None` while an answer is missing.
    pub fn resolved(
        &self,
        class: &EC2NodeClass,
        settings: NodeSettings,
        cluster: &Cluster,
    ) -> Option<ResolvedClass> {
        self.instance_types.answer()?;
        let (access, group) = (self.access.answer()?.clone(), self.placement_group.answer()?.clone());
        let subnets = self.subnets.answer()?.iter().filter(|subnet| subnet.has_ipv6 || !access.is_ipv6());
        Some(ResolvedClass {
            name: class.name_any(),
            spec: class.spec.clone(),
            settings: NodeSettings { placement_group_id: group.as_ref().map(|it| it.id.clone()), ..settings },
            subnets: subnets.cloned().collect(),
            security_group_ids: self.security_groups.answer()?.iter().map(|group| group.id.clone()).collect(),
            images: self.images.answer()?.images.clone(),
            has_empty_image_term: self.images.answer()?.has_empty_term,
            reservations: self.reserved()?.usable,
            placement: group.map(|group| Placement::new(group, cluster)),
            instance_profile: self.profile.answer()?.clone(),
            access,
        })
    }

    pub fn record(&self, status: &mut EC2NodeClassStatus) {
        let selected = |s: &Subnet| SelectedSubnet {
            id: s.id.clone(),
            zone: s.zone.clone(),
            zone_id: s.zone_id.clone(),
        };
        status.subnets = self.subnets.answer().into_iter().flatten().map(selected).collect();
        status.security_groups = self.security_groups.answer().cloned().unwrap_or_default();
        status.amis = self.images.answer().map(|it| it.images.clone()).unwrap_or_default();
        status.capacity_reservations = self.reserved().map(|found| found.to_status()).unwrap_or_default();
        // The last profile stays on record, so that it is reused, and deleted with the class.
        status.instance_profile = self.profile.answer().cloned().or(status.instance_profile.take());
    }

    fn reserved(&self) -> Option<reservations::Found> {
        let group = self.placement_group.answer().and_then(|group| Some(&*group.as_ref()?.name));
        Some(self.reservations.answer()?.at(Timestamp::now(), group))
    }
}

/// A profile that was missing before a restart stays so until IAM says otherwise.
fn recalled_check(class: &EC2NodeClass) -> ProfileCheck {
    let missing = class.status.iter().flat_map(|status| &status.conditions).find(|it| {
        it.type_ == types::INSTANCE_PROFILE_READY
            && it.reason == profile::NOT_FOUND
            && it.observed_generation == class.metadata.generation
    });
    missing.map(|it| ProfileCheck::missing(it.message.clone())).unwrap_or_default()
}
