//! Amounts of named resources, in kube-scheduler's units: millicores of CPU, and whole units (bytes,
//! devices, pods) of everything else.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use keelson_api::quantity::{Quantity, QuantityError, QuantityText};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
pub const PODS: &str = "pods";
/// Counts nodes in a pool's limits.
pub const NODES: &str = "nodes";
pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
pub const AMD_GPU: &str = "amd.com/gpu";
pub const HABANA_GAUDI: &str = "habana.ai/gaudi";
pub const NEURON: &str = "aws.amazon.com/neuron";
pub const NEURON_CORE: &str = "aws.amazon.com/neuroncore";
pub const EFA: &str = "vpc.amazonaws.com/efa";
/// Branch interfaces, for pods with security groups of their own.
pub const POD_ENI: &str = "vpc.amazonaws.com/pod-eni";
/// Each pod on Windows takes one.
pub const PRIVATE_IPV4: &str = "vpc.amazonaws.com/PrivateIPv4Address";

pub const MIB: i64 = 1 << 20;
pub const GIB: i64 = 1 << 30;

/// A resource that is not listed counts as zero, except in limits, where it has none. Sums saturate.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources(Vec<(Cow<'static, str>, i64)>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResourceError {
    #[error("{name}: {cause}")]
    Unreadable { name: String, cause: QuantityError },
    #[error("{name}: {amount} is negative")]
    Negative { name: String, amount: Quantity },
}

impl Resources {
    /// Reads pairs such as `("memory", "1Gi")`.
    pub fn parse<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, ResourceError> {
        pairs.into_iter().map(|(name, text)| Ok((name, amount_of(name, read(name, text)?)))).collect()
    }

    pub fn from_k8s(list: &BTreeMap<String, QuantityText>) -> Result<Self, ResourceError> {
        Self::parse(list.iter().map(|(name, text)| (name.as_str(), text.0.as_str())))
    }

    pub fn to_k8s(&self) -> BTreeMap<String, QuantityText> {
        self.iter().map(|(name, amount)| (name.to_owned(), quantity_of(name, amount).into())).collect()
    }

    pub fn get(&self, name: &str) -> i64 {
        self.position(name).map_or(0, |index| self.0[index].1)
    }

    pub fn set(&mut self, name: &str, amount: i64) {
        *self.amount_mut(name) = amount;
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.iter().map(|(name, amount)| (name.as_ref(), *amount))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }

    /// The result may be negative.
    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }

    /// Keeps the larger amount of each resource.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    /// Keeps the smaller amount of each resource that is listed here.
    pub fn lower_to(&mut self, other: &Self) {
        self.0.iter_mut().for_each(|(name, amount)| *amount = (*amount).min(other.get(name)));
    }

    /// Whether `room` has enough of all that is asked for. As in kube-scheduler, a shortage of
    /// something that is not asked for does not matter.
    pub fn fits_in(&self, room: &Self) -> bool {
        self.iter().all(|(name, amount)| amount <= 0 || amount <= room.get(name))
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        for (name, amount) in other.iter() {
            let own = self.amount_mut(name);
            *own = operation(*own, amount);
        }
    }

    /// Lists the resource, if it is not listed yet.
    fn amount_mut(&mut self, name: &str) -> &mut i64 {
        let index = self.position(name).unwrap_or_else(|| {
            let common =
                [CPU, MEMORY, EPHEMERAL_STORAGE, PODS, POD_ENI].into_iter().find(|common| *common == name);
            let index = self.0.partition_point(|(known, _)| known.as_ref() < name);
            self.0.insert(index, (common.map_or_else(|| name.to_owned().into(), Cow::Borrowed), 0));
            index
        });
        &mut self.0[index].1
    }

    fn position(&self, name: &str) -> Option<usize> {
        // Names mostly differ in length, so a scan of a few is quicker than a binary search.
        if self.0.len() <= 16 {
            self.0.iter().position(|(known, _)| known == name)
        } else {
            self.0.binary_search_by(|(known, _)| known.as_ref().cmp(name)).ok()
        }
    }
}

impl<'a> FromIterator<(&'a str, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (&'a str, i64)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        for (name, amount) in amounts {
            resources.set(name, amount);
        }
        resources.0.shrink_to_fit();
        resources
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> =
            self.iter().map(|(name, amount)| format!("{name}={}", quantity_of(name, amount))).collect();
        f.write_str(&parts.join(", "))
    }
}

/// An amount of the named resource, as Kubernetes writes it.
pub fn quantity_of(name: &str, amount: i64) -> Quantity {
    match name {
        CPU => Quantity::from_millis(amount),
        MEMORY | EPHEMERAL_STORAGE => Quantity::from_bytes(amount),
        _ if name.starts_with("hugepages-") => Quantity::from_bytes(amount),
        _ => Quantity::from_units(amount),
    }
}

pub(crate) fn amount_of(name: &str, quantity: Quantity) -> i64 {
    if name == CPU { quantity.millis() } else { quantity.units() }
}

pub(crate) fn read(name: &str, text: &str) -> Result<Quantity, ResourceError> {
    match text.parse::<Quantity>() {
        Ok(amount) if amount.is_negative() => Err(ResourceError::Negative { name: name.to_owned(), amount }),
        Ok(amount) => Ok(amount),
        Err(cause) => Err(ResourceError::Unreadable { name: name.to_owned(), cause }),
    }
}
