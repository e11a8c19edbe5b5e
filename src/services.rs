//! The AWS services that this binary has.

use std::sync::Arc;

use keelson_runtime::accounts::Accounts;
use keelson_runtime::aws::{self, Aws};
use keelson_runtime::kind::Kind;
use keelson_runtime::reconcile::Settings;

pub struct Service {
    pub kinds: &'static [&'static Kind],
    pub connect: fn(Aws) -> Arc<dyn aws::Service>,
}

pub static SERVICES: &[Service] = &[
    Service { kinds: keelson_ec2::KINDS, connect: |aws| Arc::new(keelson_ec2::Ec2::new(aws)) },
    Service { kinds: keelson_ecr::KINDS, connect: |aws| Arc::new(keelson_ecr::Ecr::new(aws)) },
    Service { kinds: keelson_iam::KINDS, connect: |aws| Arc::new(keelson_iam::Iam::new(aws)) },
];

pub fn kinds() -> impl Iterator<Item = &'static Kind> {
    SERVICES.iter().flat_map(|service| service.kinds).copied()
}

/// Each kind with the accounts that those of its service share. A service with none of them gets no client.
pub fn with_accounts(
    aws: &Aws,
    mut chosen: Vec<(&'static Kind, Settings)>,
) -> Vec<(&'static Kind, Settings, Arc<Accounts>)> {
    let mut all = Vec::new();
    for service in SERVICES {
        let mut accounts = None;
        for (kind, settings) in
            chosen.extract_if(.., |(kind, _)| service.kinds.iter().any(|own| own.name == kind.name))
        {
            let connect = || Arc::new(Accounts::new((service.connect)(aws.clone()), service.connect));
            all.push((kind, settings, accounts.get_or_insert_with(connect).clone()));
        }
    }
    all
}
