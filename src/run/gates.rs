//! `--feature-gates`: one list for ACK's names and Karpenter's.

use std::collections::BTreeMap;

pub const ADOPTION: &str = "ResourceAdoption";
pub const READ_ONLY: &str = "ReadOnlyResources";
pub const TEAMS: &str = "TeamLevelCARM";
pub const PER_SERVICE: &str = "ServiceLevelCARM";
pub const SELECTORS: &str = "IAMRoleSelector";

const NODE_OVERLAY: &str = "NodeOverlay";
const CAPACITY_BUFFER: &str = "CapacityBuffer";
const STATIC_CAPACITY: &str = "StaticCapacity";
const RESERVED_CAPACITY: &str = "ReservedCapacity";
const NODE_REPAIR: &str = "NodeRepair";
const SPOT_TO_SPOT: &str = "SpotToSpotConsolidation";

const DEFAULTS: [(&str, bool); 11] = [
    (ADOPTION, true),
    (READ_ONLY, true),
    (TEAMS, false),
    (PER_SERVICE, false),
    (SELECTORS, false),
    (NODE_OVERLAY, true),
    (CAPACITY_BUFFER, true),
    (STATIC_CAPACITY, true),
    (RESERVED_CAPACITY, true),
    (NODE_REPAIR, false),
    (SPOT_TO_SPOT, false),
];

pub struct Gates(BTreeMap<String, bool>);

impl Gates {
    pub fn new(given: impl IntoIterator<Item = (String, bool)>) -> Self {
        Self(DEFAULTS.map(|(name, on)| (name.to_owned(), on)).into_iter().chain(given).collect())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.0.get(name) == Some(&true)
    }

    pub fn autoscaler(&self) -> keelson_autoscaler::Features {
        keelson_autoscaler::Features {
            node_overlay: self.is_on(NODE_OVERLAY),
            capacity_buffer: self.is_on(CAPACITY_BUFFER),
            static_capacity: self.is_on(STATIC_CAPACITY),
            reserved_capacity: self.is_on(RESERVED_CAPACITY),
            node_repair: self.is_on(NODE_REPAIR),
            spot_to_spot: self.is_on(SPOT_TO_SPOT),
        }
    }

    /// One for each gate that has no effect. Both charts pass every gate they know, so none stops the start.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let others = self.0.iter().filter(|(name, _)| DEFAULTS.iter().all(|(known, _)| known != name));
        others.map(|(name, _)| format!("the feature gate {name} is unknown"))
    }
}

pub fn parse(text: &str) -> Result<Vec<(String, bool)>, &'static str> {
    let gate = |gate: &str| {
        let (name, on) = gate.split_once('=')?;
        Some((name.trim().to_owned(), on.trim().to_ascii_lowercase().parse().ok()?))
    };
    super::options::items(text)
        .map(|item| gate(item).ok_or("each gate must be Name=true or Name=false"))
        .collect()
}
