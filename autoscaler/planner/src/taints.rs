//! Taints and tolerations.

use std::fmt;

use k8s_openapi::api::core::v1 as core;
use keelson_api::karpenter::names::taint;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: Effect,
}

/// `None` stands for any key, value or effect.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Toleration {
    pub key: Option<String>,
    pub value: Option<String>,
    pub effect: Option<Effect>,
}

impl Effect {
    /// The API server admits no other effect than the three.
    fn parse(effect: &str) -> Self {
        match effect {
            "PreferNoSchedule" => Self::PreferNoSchedule,
            "NoExecute" => Self::NoExecute,
            _ => Self::NoSchedule,
        }
    }
}

impl Taint {
    pub fn new(key: &str, value: &str, effect: &str) -> Self {
        Self { key: key.to_owned(), value: value.to_owned(), effect: Effect::parse(effect) }
    }

    pub fn from_k8s(taint: &core::Taint) -> Self {
        Self::new(&taint.key, taint.value.as_deref().unwrap_or_default(), &taint.effect)
    }

    pub fn is_tolerated_by(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|toleration| {
            toleration.key.as_ref().is_none_or(|key| *key == self.key)
                && toleration.value.as_ref().is_none_or(|value| *value == self.value)
                && toleration.effect.is_none_or(|effect| effect == self.effect)
        })
    }

    /// Whether kube-scheduler keeps a pod with these tolerations off a node with this taint.
    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        self.effect != Effect::PreferNoSchedule && !self.is_tolerated_by(tolerations)
    }

    /// Whether Kubernetes or keelson puts this taint on every new node, and takes it off in time.
    pub fn is_ephemeral(&self) -> bool {
        match self.key.as_str() {
            "node.kubernetes.io/not-ready" | taint::UNREGISTERED => true,
            "node.kubernetes.io/unreachable" | "node.cloudprovider.kubernetes.io/uninitialized" => {
                self.effect == Effect::NoSchedule
            }
            key => key.starts_with("readiness.k8s.io/"),
        }
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

impl Toleration {
    /// `None` for an operator other than `Equal` and `Exists`.
    pub fn from_k8s(toleration: &core::Toleration) -> Option<Self> {
        let value = match toleration.operator.as_deref().unwrap_or_default() {
            "" | "Equal" => Some(toleration.value.clone().unwrap_or_default()),
            "Exists" => None,
            _ => return None,
        };
        Some(Self {
            key: toleration.key.clone().filter(|key| !key.is_empty()),
            value,
            effect: toleration.effect.as_deref().filter(|effect| !effect.is_empty()).map(Effect::parse),
        })
    }
}
