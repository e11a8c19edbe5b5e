//! What the end-to-end tests share: a sandbox with the CRDs, controllers as real processes, and ways
//! to look at objects as a user would.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::Path;
use std::time::Duration;

use aws_sdk_ec2::config::{BehaviorVersion, Credentials, Region};
use keelson_runtime::kind::Kind;
pub use keelson_sandbox::fixtures::as_restored;
use keelson_sandbox::fixtures::http_get;
use keelson_sandbox::{Options, Process, Sandbox, wait_for};
use kube::Api;
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use serde_json::{Value, json};

pub const KEELSON: &str = env!("CARGO_BIN_EXE_keelson");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const CRDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/crds");
/// Where a controller listens, on ports that it picks.
pub const ANY_PORTS: [&str; 2] = ["--healthz-addr=127.0.0.1:0", "--metrics-addr=127.0.0.1:0"];

/// An object: its kind, and its name in the default namespace or `namespace/name`.
pub type Name<'a> = (&'static Kind, &'a str);

pub struct Cluster {
    sandbox: Sandbox,
    /// For the test's own calls, which are neither counted nor faulted.
    pub ec2: aws_sdk_ec2::Client,
}

impl Deref for Cluster {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        crate::iam::assert_nothing_denied(self);
        crate::identity::assert_nothing_denied(self);
    }
}

impl Cluster {
    /// The API server and AWS, with no CRD.
    pub async fn bare() -> Self {
        Self::start(Options::api_only()).await
    }

    pub async fn start(options: Options) -> Self {
        let sandbox = Sandbox::start(options).await.unwrap();
        crate::iam::enforce(&sandbox);
        let config = aws_sdk_ec2::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(sandbox.region()))
            .credentials_provider(Credentials::new("testing", "testing", None, None, "tests"))
            .endpoint_url(sandbox.direct_aws_endpoint())
            .build();
        Self { sandbox, ec2: aws_sdk_ec2::Client::from_conf(config) }
    }

    pub async fn with_ec2_crds() -> Self {
        let cluster = Self::bare().await;
        cluster.install(keelson_ec2::KINDS).await;
        cluster
    }

    pub async fn install(&self, kinds: &[&Kind]) {
        self.install_crds(kinds.iter().map(|kind| format!("{CRDS}/{}.yaml", kind.crd_name()))).await.unwrap();
        // This renews kubectl's cache of kinds, without which it does not know their category.
        let listed = async || self.kubectl(["api-resources", "--output=name"]).output().await.unwrap().stdout;
        wait_for("discovery", listed, |names| kinds.iter().all(|kind| names.contains(&kind.crd_name())))
            .await
            .unwrap();
    }

    /// It runs under the chart's RBAC.
    pub async fn controller(&self, flags: &[&str]) -> Controller {
        self.controller_of("sandbox", flags).await
    }

    pub async fn controller_of(&self, cluster_name: &str, flags: &[&str]) -> Controller {
        let common = ["run", "--cluster-name", cluster_name, "--disable-leader-election"];
        let command = self.command(KEELSON).env("KUBECONFIG", crate::identity::kubeconfig(self, flags).await);
        Controller::of(command.args(common).args(ANY_PORTS).args(flags).spawn().unwrap()).await
    }

    fn api<'a>(&self, (kind, name): Name<'a>) -> (Api<DynamicObject>, &'a str) {
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        (Api::namespaced_with(self.client(), namespace, &kind.api_resource()), name)
    }

    /// Null if it does not exist.
    pub async fn get(&self, name: Name<'_>) -> Value {
        let (api, name) = self.api(name);
        json!(api.get_opt(name).await.unwrap())
    }

    pub async fn create(&self, (kind, name): Name<'_>, mut content: Value) {
        let (api, name) = self.api((kind, name));
        content["apiVersion"] = json!(kind.api_resource().api_version);
        content["kind"] = json!(kind.name.kind);
        content["metadata"]["name"] = json!(name);
        api.create(&Default::default(), &serde_json::from_value(content).unwrap()).await.unwrap();
    }

    pub async fn patch(&self, name: Name<'_>, patch: Value) {
        let (api, name) = self.api(name);
        api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
    }

    /// Runs kubectl with arguments that have no spaces in them.
    pub async fn run(&self, arguments: &str) -> String {
        self.kubectl(arguments.split(' ')).run().await.unwrap()
    }

    /// Null removes an annotation.
    pub async fn annotate(&self, name: Name<'_>, annotations: Value) {
        self.patch(name, json!({"metadata": {"annotations": annotations}})).await;
    }

    pub async fn tags(&self, id: &str) -> BTreeMap<String, String> {
        let filter = aws_sdk_ec2::types::Filter::builder().name("resource-id").values(id).build();
        let tags = self.ec2.describe_tags().filters(filter).send().await.unwrap().tags.unwrap_or_default();
        tags.into_iter().map(|tag| (tag.key.unwrap(), tag.value.unwrap_or_default())).collect()
    }

    /// Runs the first block of commands under a heading of a page, and returns what they printed.
    pub async fn follow(&self, page: &str, heading: &str) -> String {
        let section = page.split(&format!("# {heading}\n")).nth(1).unwrap();
        let script = section.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
        let binaries = Path::new(KEELSON).parent().unwrap().display();
        let command =
            self.command("sh").args(["-ec", &format!("PATH='{binaries}':$PATH\n{script}")]).current_dir(ROOT);
        let command =
            command.env("CLUSTER", self.cluster_name()).env("REGION", self.region()).env("IMAGE", "keelson");
        let output = command.deadline(Duration::from_secs(400)).output().await.unwrap();
        assert!(output.status.success(), "{heading}: {}{}", output.stdout, output.stderr);
        output.stdout + &output.stderr
    }

    pub async fn edit(&self, name: Name<'_>, spec: Value) {
        self.patch(name, json!({"spec": spec})).await;
    }

    pub async fn delete(&self, name: Name<'_>) {
        let (api, name) = self.api(name);
        api.delete(name, &Default::default()).await.unwrap();
    }

    pub async fn until(&self, name: Name<'_>, what: &str, holds: impl FnMut(&Value) -> bool) -> Value {
        let what = format!("{} {} {what}", name.0.name.kind, name.1);
        wait_for(&what, async || self.get(name).await, holds).await.unwrap()
    }

    /// Waits until the present generation is Ready, and returns the resource's ID.
    pub async fn ready(&self, name: Name<'_>) -> String {
        let object =
            self.until(name, "to be ready", |object| ready_condition(object)["status"] == "True").await;
        object["status"][name.0.id_field].as_str().unwrap().to_owned()
    }

    /// Waits until the present generation is not Ready for this reason, and returns the message.
    pub async fn not_ready(&self, name: Name<'_>, reason: &str) -> String {
        let object = self
            .until(name, &format!("to say {reason}"), |object| ready_condition(object)["reason"] == reason)
            .await;
        assert_eq!(ready_condition(&object)["status"], "False");
        ready_condition(&object)["message"].as_str().unwrap().to_owned()
    }

    pub async fn gone(&self, name: Name<'_>) {
        self.until(name, "to be gone", Value::is_null).await;
    }

    /// Waits for an Event with this reason, and returns its note.
    pub async fn event(&self, (kind, name): Name<'_>, reason: &str) -> String {
        let api = Api::<k8s_openapi::api::events::v1::Event>::namespaced(self.client(), "default");
        let fields = format!("regarding.kind={},regarding.name={name},reason={reason}", kind.name.kind);
        let notes = async || {
            let events = api.list(&ListParams::default().fields(&fields)).await.unwrap();
            events.into_iter().filter_map(|event| event.note).collect::<Vec<_>>().join("\n")
        };
        wait_for(&format!("the Event {fields}"), notes, |notes| !notes.is_empty()).await.unwrap()
    }

    /// The actions of the writes that AWS has had since the calls were last reset.
    pub fn writes(&self) -> Vec<String> {
        self.gateway().writes().into_iter().map(|call| call.action).collect()
    }

    pub async fn resources(&self) -> Vec<String> {
        let mut ids = self.leftovers().await.unwrap();
        ids.sort();
        ids
    }
}

/// Null unless the condition describes the present generation.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let is_current =
        |it: &&Value| it["type"] == type_ && it["observedGeneration"] == object["metadata"]["generation"];
    conditions.find(is_current).unwrap_or(&Value::Null)
}

pub fn ready_condition(object: &Value) -> &Value {
    condition(object, "Ready")
}

pub fn to(name: &str) -> Value {
    json!({"from": {"name": name}})
}

pub struct Controller {
    pub process: Process,
    /// Its first log line, which has its addresses.
    first: Value,
}

impl Deref for Controller {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Controller {
    pub async fn of(process: Process) -> Self {
        let log = wait_for("the controller's first line", async || process.log(), |log| log.contains('\n'))
            .await
            .unwrap();
        let first = serde_json::from_str(log.lines().next().unwrap()).unwrap_or_else(|_| panic!("{log}"));
        Self { process, first }
    }

    /// The status and body of `/healthz`, `/readyz` or `/metrics`.
    pub fn http(&self, path: &str) -> (u16, String) {
        let address = self.first[if path == "/metrics" { "metrics" } else { "healthz" }].as_str().unwrap();
        http_get(address, path).unwrap()
    }

    pub async fn says(&self, line: &str) {
        wait_for(line, async || self.http("/readyz").1, |body| body.contains(line)).await.unwrap();
    }

    /// Waits until this many more passes over a kind have ended Ready.
    pub async fn settled_passes(&self, kind: &Kind, more: u64) {
        self.passes_reach(kind, self.passes(kind) + more).await;
    }

    pub async fn passes_reach(&self, kind: &Kind, total: u64) {
        wait_for(&format!("{total} passes"), async || self.passes(kind), |count| *count >= total)
            .await
            .unwrap();
    }

    fn passes(&self, kind: &Kind) -> u64 {
        let series = format!(r#"keelson_reconciles_total{{kind="{}",reason="Synced"}} "#, kind.name.kind);
        self.http("/metrics").1.lines().find_map(|line| line.strip_prefix(&series)?.parse().ok()).unwrap_or(0)
    }
}
