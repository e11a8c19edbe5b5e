//! Pods and nodes with the bulk that they have in a real cluster.

use serde_json::{Map, Value, json};

use super::copies::{Template, vary};

const TIME: &str = "2026-01-01T00:00:00Z";
const UID: &str = "5f0c1d7e-8a34-4b6f-9c21-d07e3b5a9f48";
const REGISTRY: &str = "123456789012.dkr.ecr.us-east-1.amazonaws.com";
/// As many as a kubelet reports.
const IMAGES: usize = 50;
const GAP: &str = "GAP-";

/// A Deployment or a DaemonSet.
pub struct App {
    pub name: String,
    pub namespace: String,
    pub cpu_milli: usize,
    /// The UID of its DaemonSet.
    pub daemon_set: Option<String>,
    /// It prefers other nodes and zones than its own pods have.
    pub spreads: bool,
}

/// The pods of one app.
pub struct Pods {
    prefix: String,
    template: Template,
}

impl App {
    pub fn requests(&self) -> Value {
        json!({"cpu": format!("{}m", self.cpu_milli), "memory": format!("{}Mi", 3 * self.cpu_milli)})
    }

    pub fn pods(&self, number: usize) -> Pods {
        let (name, revision) = (&self.name, &vary(UID, number)[..8]);
        let (kind, owner, owner_uid) = match &self.daemon_set {
            Some(uid) => ("DaemonSet", name.clone(), uid.clone()),
            None => ("ReplicaSet", format!("{name}-{revision}"), vary(&UID.replace('a', "b"), number)),
        };
        let metadata = json!({
            "generateName": format!("{owner}-"),
            "labels": {
                "app": name, "app.kubernetes.io/name": name, "app.kubernetes.io/version": "1.42.7",
                "app.kubernetes.io/managed-by": "Helm", "team": self.namespace, "pod-template-hash": revision,
            },
            "annotations": {
                "checksum/config": revision.repeat(8), "kubectl.kubernetes.io/restartedAt": TIME,
                "prometheus.io/scrape": "true", "prometheus.io/port": "9090", "prometheus.io/path": "/metrics",
            },
            "ownerReferences": [{
                "apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner_uid,
                "controller": true, "blockOwnerDeletion": true,
            }],
        });
        let (spec, status) = (self.spec(revision), self.status(revision));
        let managed = [
            managed_by("kube-controller-manager", &json!({"metadata": metadata, "spec": spec})),
            managed_by("kubelet", &json!({"status": status})),
        ];
        let mut pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status});
        let own = json!({
            "name": format!("{owner}-GAP-NAME"), "namespace": self.namespace, "uid": "GAP-UID",
            "resourceVersion": "1000", "creationTimestamp": TIME, "managedFields": managed,
        });
        json_patch::merge(&mut pod, &json!({"metadata": own, "spec": {"nodeName": "GAP-NODE"}}));
        let template = Template::new(&pod.to_string(), |word| word.contains(GAP));
        Pods { prefix: format!("{}/{owner}-", self.namespace), template }
    }

    fn spec(&self, revision: &str) -> Value {
        let name = &self.name;
        let settings =
            ["DATABASE", "CACHE", "QUEUE", "SEARCH", "AUTH", "BILLING", "TRACES", "FLAGS"].map(|it| {
                let value =
                    format!("https://{}.{}.svc.cluster.local:8443/{name}", it.to_lowercase(), self.namespace);
                json!({"name": format!("{it}_URL"), "value": value})
            });
        let secret =
            json!({"name": "API_KEY", "valueFrom": {"secretKeyRef": {"name": name, "key": "api-key"}}});
        let field = |path| json!({"apiVersion": "v1", "fieldPath": path});
        let address = json!({"name": "POD_IP", "valueFrom": {"fieldRef": field("status.podIP")}});
        let probe = json!({
            "httpGet": {"path": "/healthz", "port": "http", "scheme": "HTTP"},
            "periodSeconds": 10, "timeoutSeconds": 1, "successThreshold": 1, "failureThreshold": 3,
        });
        let mut spec = json!({
            "containers": [{
                "name": "main", "image": format!("{REGISTRY}/{name}:{revision}"), "imagePullPolicy": "IfNotPresent",
                "args": ["serve", "--config=/etc/app/config.yaml"], "env": ([&settings[..], &[secret, address]].concat()),
                "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
                "resources": {"requests": self.requests(), "limits": {"memory": self.requests()["memory"]}},
                "livenessProbe": probe, "readinessProbe": probe, "volumeMounts": mounts(),
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
                "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
            }],
            "volumes": [
                {"name": "config", "configMap": {"name": name, "defaultMode": 420}},
                {"name": "tls", "secret": {"secretName": format!("{name}-tls"), "defaultMode": 420}},
                {"name": "kube-api-access", "projected": {"defaultMode": 420, "sources": [
                    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
                    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
                    {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": field("metadata.namespace")}]}},
                ]}},
            ],
            "tolerations": (["not-ready", "unreachable"].map(|state| json!({
                "key": format!("node.kubernetes.io/{state}"), "operator": "Exists", "effect": "NoExecute",
                "tolerationSeconds": 300,
            }))),
            "serviceAccountName": name, "securityContext": {"runAsNonRoot": true, "fsGroup": 1000},
            "restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "schedulerName": "default-scheduler",
            "terminationGracePeriodSeconds": 30, "enableServiceLinks": true, "priority": 0,
            "preemptionPolicy": "PreemptLowerPriority",
        });
        if self.spreads {
            let own = json!({"matchLabels": {"app": name}});
            let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": own});
            let apart = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]});
            spec["affinity"] = json!({"podAntiAffinity": apart});
            spec["topologySpreadConstraints"] = json!([{
                "topologyKey": "topology.kubernetes.io/zone", "labelSelector": own, "maxSkew": 1,
                "whenUnsatisfiable": "ScheduleAnyway",
            }]);
        }
        spec
    }

    fn status(&self, revision: &str) -> Value {
        let conditions =
            ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"].map(
                |it| json!({"type": it, "status": "True", "lastProbeTime": null, "lastTransitionTime": TIME}),
            );
        let image = format!("{REGISTRY}/{}", self.name);
        json!({
            "phase": "Running", "qosClass": "Burstable", "startTime": TIME, "conditions": conditions,
            "hostIP": "10.0.0.4", "podIP": "GAP-IP", "podIPs": [{"ip": "GAP-IP"}],
            "containerStatuses": [{
                "name": "main", "ready": true, "started": true, "restartCount": 0, "volumeMounts": mounts(),
                "state": {"running": {"startedAt": TIME}}, "lastState": {}, "containerID": "containerd://GAP-CONTAINER",
                "image": format!("{image}:{revision}"), "imageID": format!("{image}@sha256:{}", revision.repeat(8)),
            }],
        })
    }
}

impl Pods {
    /// `number` is the pod's among all of the cluster.
    pub fn key(&self, number: usize) -> String {
        format!("{}{number:05x}", self.prefix)
    }

    pub fn json(&self, number: usize, node: &str) -> String {
        self.template.fill(|word| match word.split_once(GAP).unwrap_or_default() {
            (prefix, "NAME") => format!("{prefix}{number:05x}"),
            (_, "UID") => vary(&UID.replace('a', "c"), number),
            (_, "IP") => format!("10.{}.{}.{}", 1 + (number >> 16), number >> 8 & 255, number & 255),
            (_, "CONTAINER") => format!("{number:064x}"),
            _ => node.to_owned(),
        })
    }
}

fn mounts() -> [Value; 3] {
    [
        ("config", "/etc/app"),
        ("tls", "/etc/tls"),
        ("kube-api-access", "/var/run/secrets/kubernetes.io/serviceaccount"),
    ]
    .map(|(name, path)| json!({"name": name, "mountPath": path, "readOnly": true}))
}

/// Adds what a real kubelet reports, and the simulated one does not.
pub fn fill_out_node(node: &mut Value) {
    let image = |number| {
        let (name, digits) = (format!("{REGISTRY}/service{number}"), &vary(UID, number)[..8]);
        let names = [format!("{name}@sha256:{}", digits.repeat(8)), format!("{name}:{digits}")];
        json!({"names": names, "sizeBytes": 40_000_000 + 1_000_003 * number})
    };
    let status = json!({
        "images": (0..IMAGES).map(image).collect::<Vec<_>>(),
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "nodeInfo": {
            "bootID": node["metadata"]["uid"], "systemUUID": node["metadata"]["uid"], "osImage": "Amazon Linux 2023",
            "containerRuntimeVersion": "containerd://2.1.4", "kernelVersion": "6.12.40-64.114.amzn2023.x86_64",
        },
    });
    json_patch::merge(&mut node["status"], &status);
    let managed = managed_by("kubelet", &json!({"status": node["status"]}));
    if let Some(entries) = node["metadata"]["managedFields"].as_array_mut() {
        entries.push(managed);
    }
}

/// An entry of `managedFields` for all that `object` has.
fn managed_by(manager: &str, object: &Value) -> Value {
    json!({
        "manager": manager, "operation": "Update", "apiVersion": "v1", "time": TIME,
        "fieldsType": "FieldsV1", "fieldsV1": fields(object),
    })
}

fn fields(value: &Value) -> Value {
    let keyed = |item: &Value| {
        let key = ["name", "type"].into_iter().find(|key| item[key].is_string())?;
        Some((format!("k:{}", json!({key: item[key]})), fields(item)))
    };
    Value::Object(match value {
        Value::Object(members) => {
            members.iter().map(|(name, value)| (format!("f:{name}"), fields(value))).collect()
        }
        Value::Array(items) => items.iter().filter_map(keyed).collect(),
        _ => Map::new(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pods_are_large_and_each_is_its_own() {
        for spreads in [false, true] {
            let app = App {
                name: "web".into(),
                namespace: "shop".into(),
                cpu_milli: 100,
                daemon_set: None,
                spreads,
            };
            let pods = app.pods(3);
            let [first, second] = [7, 70_000].map(|number| pods.json(number, "node-a"));
            assert!((6000..10_500).contains(&first.len()) && !first.contains(GAP), "{}", first.len());
            let [first, second] = [first, second].map(|it| serde_json::from_str::<Value>(&it).unwrap());
            assert_eq!(format!("shop/{}", first["metadata"]["name"].as_str().unwrap()), pods.key(7));
            assert_eq!(first["spec"]["nodeName"], "node-a");
            assert_ne!(first["metadata"]["uid"], second["metadata"]["uid"]);
        }
    }
}
