//! Which namespaces are trusted with the controller's own rights.

use std::collections::BTreeSet;

/// By default all are, as in ACK.
#[derive(Clone, Debug, Default)]
pub struct Tenancy {
    trusted: Option<BTreeSet<String>>,
}

impl Tenancy {
    pub fn strict(trusted: impl IntoIterator<Item = String>) -> Self {
        Self { trusted: Some(trusted.into_iter().collect()) }
    }

    pub fn trust(&mut self, namespace: &str) {
        self.trusted.iter_mut().for_each(|trusted| trusted.extend([namespace.to_owned()]));
    }

    /// A tenant reaches only its own namespace, role and resources.
    pub fn is_tenant(&self, namespace: &str) -> bool {
        self.trusted.as_ref().is_some_and(|trusted| !trusted.contains(namespace))
    }

    /// What keeps a namespace's objects from naming other namespaces, if anything does.
    pub(crate) fn border(&self, namespace: &str, cross_namespace: bool) -> Option<&'static str> {
        match (self.is_tenant(namespace), cross_namespace) {
            (true, _) => Some("--strict-tenancy is on"),
            (false, false) => Some("--enable-cross-namespace is off"),
            (false, true) => None,
        }
    }
}
