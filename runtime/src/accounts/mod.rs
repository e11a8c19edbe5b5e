//! Where a resource lives, and the way there: `choose` decides an object's account, region and endpoint
//! from the `surroundings`, and [`Accounts`] keeps one client for each.

mod choose;
mod surroundings;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

pub(crate) use self::choose::{Choice, Question};
pub use self::choose::{check_endpoint, is_aws_region, is_region};
pub use self::surroundings::Surroundings;
pub(crate) use self::surroundings::{Namespace, Unknown};
use crate::aws::{Aws, RoleArn, Service};
use crate::util::lock;

/// Which ways to other accounts and endpoints are open.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    /// `owner-account-id` on a namespace picks a role from the account map.
    pub role_maps: bool,
    /// `team-id` picks one from the team map.
    pub teams: bool,
    /// In both maps, `<service>.<id>` is tried before `<id>`.
    pub per_service: bool,
    pub selectors: bool,
    /// A namespace may name an endpoint without TLS.
    pub unsafe_endpoints: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub region: String,
    /// In place of the controller's.
    pub endpoint: Option<String>,
    /// In place of the controller's own credentials.
    pub role: Option<RoleArn>,
}

impl Place {
    pub fn home(aws: &Aws) -> Self {
        Self { region: aws.region().to_owned(), endpoint: None, role: None }
    }
}

/// The clients of one AWS service. Each lasts while an object uses it, since users can name any number.
pub struct Accounts {
    home: Arc<dyn Service>,
    connect: fn(Aws) -> Arc<dyn Service>,
    open: Mutex<HashMap<Place, Weak<dyn Service>>>,
}

impl Accounts {
    pub fn new(home: Arc<dyn Service>, connect: fn(Aws) -> Arc<dyn Service>) -> Self {
        let open = HashMap::from([(Place::home(home.aws()), Arc::downgrade(&home))]);
        Self { home, connect, open: Mutex::new(open) }
    }

    pub fn service(&self, place: &Place) -> Arc<dyn Service> {
        let mut open = lock(&self.open);
        if let Some(service) = open.get(place).and_then(Weak::upgrade) {
            return service;
        }
        open.retain(|_, service| service.strong_count() > 0);
        // AWS limits an account in a region, whichever role calls.
        let home = self.home.aws();
        let account =
            |place: &Place| place.role.as_ref().map(|role| &role.account).or(home.known_account()).cloned();
        let mut neighbours =
            open.iter().filter(|(other, _)| other.region == place.region && account(other) == account(place));
        let neighbour = neighbours.find_map(|(_, service)| service.upgrade());
        let service = (self.connect)(home.elsewhere(place, neighbour.as_deref().map(Service::aws)));
        open.insert(place.clone(), Arc::downgrade(&service));
        service
    }
}
