//! The EC2 objects that users ask for, and random changes of them. It decides, and sends nothing.

use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use keelson_sandbox::IMAGE_ID;
use serde_json::{Value, json};

use super::kinds::{KINDS, Kind, VPC};

/// Of each kind.
const MOST_OBJECTS: usize = 3;
const MOST_ITEMS: usize = 5;
/// Every rule, route and entry has a block of its own that starts so.
pub const BLOCKS: &str = "172.";

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: &'static Kind,
    pub name: String,
    number: usize,
    /// By kind, all that it builds on, directly or not.
    needs: BTreeMap<&'static str, String>,
    pub is_retained: bool,
    pub revision: usize,
    /// Each block, and the revision that last changed its item.
    pub items: Vec<(String, usize)>,
}

#[derive(Default)]
pub struct Network {
    pub objects: Vec<Object>,
    /// Not to be changed just now.
    pub frozen: Option<&'static Kind>,
    made: usize,
    blocks: usize,
}

impl Network {
    pub fn wanted_blocks(&self) -> HashSet<String> {
        self.objects.iter().flat_map(|object| &object.items).map(|(block, _)| block.clone()).collect()
    }

    /// Nothing if the kind that was drawn is full, or has nothing to build on.
    pub fn create(&mut self, dice: &mut Rng) -> Option<Object> {
        let kind = if self.made == 0 { VPC } else { dice.choice(KINDS)? };
        let same: Vec<_> = self.objects.iter().filter(|it| it.kind == kind).collect();
        if same.len() >= MOST_OBJECTS || self.frozen == Some(kind) {
            return None;
        }
        let mut needs = BTreeMap::new();
        if let Some((last, _)) = kind.needs.last() {
            let base = dice.choice(Vec::from_iter(self.objects.iter().filter(|it| it.kind.name == *last)))?;
            needs.clone_from(&base.needs);
            needs.insert(base.kind.name, base.name.clone());
        }
        if kind.name == "InternetGateway" && same.iter().any(|it| it.needs == needs) {
            return None;
        }
        self.made += 1;
        let is_retained = kind.needs.is_empty() && kind != VPC && dice.u8(..4) == 0;
        let (number, name) = (self.made, format!("{}-{}", kind.plural, self.made));
        let items = (0..2).filter(|_| kind.list.is_some()).map(|_| (self.new_block(), 0)).collect();
        self.objects.push(Object { kind, name, number, needs, is_retained, revision: 0, items });
        self.objects.last().cloned()
    }

    /// One edit may add an item, drop one and change one.
    pub fn edit(&mut self, dice: &mut Rng) -> Option<Object> {
        let (index, block) = (self.pick(dice)?, self.new_block());
        let object = &mut self.objects[index];
        object.revision += 1;
        if object.kind.list.is_some() {
            if object.items.len() > 1 && (dice.bool() || object.items.len() == MOST_ITEMS) {
                object.items.remove(dice.usize(..object.items.len()));
            }
            let changed = dice.usize(..object.items.len());
            object.items[changed].1 = object.revision;
            object.items.extend(dice.bool().then_some((block, object.revision)));
        }
        Some(object.clone())
    }

    pub fn pick(&self, dice: &mut Rng) -> Option<usize> {
        dice.choice(0..self.objects.len()).filter(|index| self.frozen != Some(self.objects[*index].kind))
    }

    /// With all that builds on it, in any order.
    pub fn remove(&mut self, name: &str, dice: &mut Rng) -> Vec<Object> {
        let goes = |it: &mut Object| it.name == name || it.needs.values().any(|needed| needed == name);
        let mut removed: Vec<_> = self.objects.extract_if(.., goes).collect();
        dice.shuffle(&mut removed);
        removed
    }

    /// Brings a name back, for a new object with nothing of the old one.
    pub fn revive(&mut self, mut object: Object) -> Option<Object> {
        let is_there = |name: &String| self.objects.iter().any(|it| it.name == *name);
        let is_full = self.objects.iter().filter(|it| it.kind == object.kind).count() >= MOST_OBJECTS;
        if !object.needs.values().all(is_there) || is_full || object.kind.name == "InternetGateway" {
            return None;
        }
        object.items.iter_mut().for_each(|item| item.0 = self.new_block());
        self.objects.push(object.clone());
        Some(object)
    }

    fn new_block(&mut self) -> String {
        self.blocks += 1;
        let [.., high, middle, low] = self.blocks.to_be_bytes();
        format!("{BLOCKS}{}.{middle}.{low}/32", 16 + high)
    }
}

impl Object {
    pub fn path(&self) -> String {
        format!("{}/{}", self.kind.path(), self.name)
    }

    pub fn manifest(&self) -> Value {
        let policy = if self.is_retained { "retain" } else { "delete" };
        let metadata =
            json!({"name": self.name, "annotations": {"services.k8s.aws/deletion-policy": policy}});
        json!({"apiVersion": "ec2.services.k8s.aws/v1alpha1", "kind": self.kind.name, "metadata": metadata, "spec": self.spec()})
    }

    pub fn spec(&self) -> Value {
        let (name, is_odd) = (&self.name, self.revision % 2 == 1);
        let to = |kind: &str| json!({"from": {"name": self.needs.get(kind)}});
        let items = |item: &dyn Fn(&str, String) -> Value| {
            Vec::from_iter(self.items.iter().map(|(block, revision)| item(block, format!("r{revision}"))))
        };
        let mut spec = match self.kind.name {
            "VPC" => json!({"cidrBlocks": ["10.64.0.0/16"], "enableDNSHostnames": is_odd}),
            "Subnet" => {
                let [.., high, low] = (self.number * 16).to_be_bytes();
                json!({"cidrBlock": format!("10.64.{high}.{low}/28"), "mapPublicIPOnLaunch": is_odd})
            }
            "SecurityGroup" => {
                json!({"name": name, "description": name, "ingressRules": items(&|block, note| {
                    json!({"ipProtocol": "tcp", "fromPort": 443, "toPort": 443, "ipRanges": [{"cidrIP": block, "description": note}]})
                })})
            }
            "RouteTable" => {
                json!({"routes": items(&|block, _| json!({"destinationCIDRBlock": block, "gatewayRef": to("InternetGateway")}))})
            }
            "ManagedPrefixList" => json!({
                "name": name, "addressFamily": "IPv4", "maxEntries": 4 * MOST_ITEMS,
                "entries": items(&|block, note| json!({"cidr": block, "description": note})),
            }),
            "NetworkACL" => {
                let action = if is_odd { "deny" } else { "allow" };
                let number = 100 + self.revision / 2;
                json!({"entries": [{"ruleNumber": number, "ruleAction": action, "protocol": "-1", "cidrBlock": "10.0.0.0/8"}]})
            }
            "LaunchTemplate" => json!({"name": name, "data": {"imageID": IMAGE_ID, "ebsOptimized": is_odd}}),
            "Instance" => {
                json!({"imageID": IMAGE_ID, "instanceType": "m5.large", "sourceDestCheckEnabled": is_odd})
            }
            "NATGateway" => json!({"connectivityType": "private"}),
            "VPCEndpoint" => json!({"serviceName": "com.amazonaws.us-east-1.s3"}),
            _ => json!({}),
        };
        for (kind, field) in self.kind.needs.iter().filter(|(_, field)| !field.is_empty()) {
            spec[field] = to(kind);
        }
        spec["tags"] = json!([{"key": self.tag(), "value": "x"}]);
        spec
    }

    /// Its only tag, whose key changes with every edit.
    pub fn tag(&self) -> String {
        format!("revision-{}", self.revision)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_outlasts_what_it_builds_on_and_no_block_is_wanted_again() {
        let (mut network, mut dice) = (Network::default(), Rng::with_seed(1));
        let (mut kinds, mut dropped) = (HashSet::new(), HashSet::new());
        for step in 0..3000 {
            let before = network.wanted_blocks();
            kinds.extend(network.create(&mut dice).map(|it| it.kind.name));
            network.edit(&mut dice);
            if let Some(index) = network.pick(&mut dice).filter(|_| step % 3 == 0) {
                let removed = network.remove(&network.objects[index].name.clone(), &mut dice);
                removed.into_iter().take(step % 2).for_each(|it| drop(network.revive(it)));
            }
            let (names, wanted): (HashSet<_>, _) =
                (network.objects.iter().map(|it| &it.name).collect(), network.wanted_blocks());
            assert!(network.objects.iter().flat_map(|it| it.needs.values()).all(|it| names.contains(it)));
            assert!(wanted.is_disjoint(&dropped));
            dropped.extend(&before - &wanted);
        }
        assert_eq!(kinds.len(), KINDS.len());
    }
}
