//! What Argo CD, Flux and kustomize do with the chart, without Argo CD and Flux themselves: they render it,
//! apply the result, and evaluate the health checks.

use super::*;
use crate::autoscaler::manifests::denying_policy;
use crate::harness::CRDS;

#[tokio::test]
async fn each_example_renders_the_same_every_time_and_applies_on_either_side() {
    let cluster = &Cluster::bare().await;
    let helm_3 = helm_3(cluster).await;
    let kustomize = cluster.kubectl(["kustomize", "--enable-helm", "--load-restrictor=LoadRestrictionsNone"]);
    let kustomize = kustomize.arg("--helm-command").arg(&helm_3).arg(format!("{EXAMPLES}/gitops/kustomize"));
    cluster.apply(&kustomize.run().await.unwrap()).await.unwrap();
    assert_says(&keelson(cluster, "crds check").await, true, &[]);

    let of_argo_cd = parse(&fs::read_to_string(format!("{EXAMPLES}/gitops/argocd.yaml")).unwrap());
    let of_argo_cd = of_argo_cd.iter().filter_map(|it| it.pointer("/spec/source/helm/valuesObject"));
    let of_flux = documents(cluster.kubectl(["kustomize", &format!("{EXAMPLES}/gitops/flux")])).await;
    let of_flux = of_kind(&of_flux, "HelmRelease").into_iter().map(|release| &release["spec"]["values"]);
    let mut all_values: Vec<_> = of_argo_cd.chain(of_flux).map(Value::to_string).collect();
    all_values.sort();
    all_values.dedup();
    let mut rendered = Vec::new();
    for values in &all_values {
        let arguments = ["template", "keelson", CHART, "--namespace=keelson", "--values=-"];
        let render = async |helm: Command| helm.args(arguments).stdin(values.as_str()).run().await.unwrap();
        let first = render(cluster.command("helm")).await;
        assert_eq!(first, render(cluster.command("helm")).await);
        // With a cluster to ask, `lookup` would give something else.
        let by_helm_3 = render(cluster.command(&helm_3).arg("--dry-run=server")).await;
        assert_eq!(parse(&first), parse(&by_helm_3));
        assert!(!first.contains("helm.sh/hook"));
        cluster
            .kubectl(["apply", "--server-side", "--filename=-"])
            .stdin(first.as_str())
            .run()
            .await
            .unwrap();
        rendered.extend(parse(&first));
    }

    let crds = of_kind(&rendered, "CustomResourceDefinition");
    assert_eq!((crds.len(), of_kind(&rendered, "Deployment").len()), (list(cluster, "crds").await.len(), 1));
    for annotations in crds.iter().map(|crd| &crd["metadata"]["annotations"]) {
        assert_eq!(annotations["argocd.argoproj.io/sync-options"], "Prune=false,Delete=false");
        assert_eq!(annotations["kustomize.toolkit.fluxcd.io/prune"], "disabled");
    }
}

#[tokio::test]
async fn the_health_checks_tell_ready_from_waiting_broken_and_out_of_date() {
    let cluster = &Cluster::bare().await;
    assert_says(&keelson(cluster, "crds apply").await, true, &[]);
    let checks = Checks::install(cluster).await;
    let controller = cluster.controller(&[]).await;
    let network = |name| (&vpc::KIND, name);
    for (name, block) in [("good", "10.0.0.0/16"), ("paused", "10.1.0.0/16"), ("bad", "10.0.0.0/8")] {
        cluster.create(network(name), json!({"spec": {"cidrBlocks": [block]}})).await;
    }
    cluster.apply(POOL).await.unwrap();
    cluster.apply(&parse(NETWORK)[1].to_string()).await.unwrap();
    cluster.ready(network("paused")).await;
    cluster
        .patch(network("paused"), json!({"metadata": {"annotations": {"keelson.dev/paused": "true"}}}))
        .await;

    checks.until("vpc/good", "Healthy", "Current").await;
    checks.until("vpc/bad", "Degraded", "Failed").await;
    checks.until("vpc/paused", "Suspended", "Current").await;
    cluster.not_ready((&subnet::KIND, "example"), "ReferenceNotFound").await;
    let message = checks.until("subnet/example", "Progressing", "InProgress").await;
    assert!(message.contains("VPC default/example"), "{message}");
    checks.until("nodepool/example", "Progressing", "InProgress").await;
    build_network(cluster).await;
    for object in ["subnet/example", "ec2nodeclass/example", "nodepool/example"] {
        checks.until(object, "Healthy", "Current").await;
    }

    // What status says of an earlier generation does not count, good or bad.
    controller.signal(keelson_sandbox::Signal::KILL).unwrap();
    for name in ["good", "bad"] {
        cluster.edit(network(name), json!({"enableDNSHostnames": true})).await;
        checks.until(&format!("vpc/{name}"), "Progressing", "InProgress").await;
    }
    cluster.create(network("new"), json!({"spec": {"cidrBlocks": ["10.2.0.0/16"]}})).await;
    assert_eq!(checks.argo_cd("vpc/new").await.0, "Progressing");
}

struct Checks<'a> {
    cluster: &'a Cluster,
    lua: PathBuf,
    /// The data of Argo CD's ConfigMap.
    scripts: Value,
}

impl<'a> Checks<'a> {
    /// Flux and the API server evaluate CEL with the same library. So Flux's expressions become an admission
    /// policy, which refuses a label and gives their verdict as its reason.
    async fn install(cluster: &'a Cluster) -> Self {
        let flux = documents(cluster.kubectl(["kustomize", &format!("{EXAMPLES}/gitops/flux")])).await;
        let checks = of_kind(&flux, "Kustomization")[0]["spec"]["healthCheckExprs"].as_array().unwrap();
        let files = fs::read_dir(CRDS).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
        assert_eq!(checks.len(), files.filter(|crd| crd.contains("name: Ready")).count());
        let (failed, current) = (text(&checks[0]["failed"]), text(&checks[0]["current"]));
        assert!(checks.iter().all(|check| check["failed"] == failed && check["current"] == current));
        let verdict = format!("({failed}) ? 'Failed' : ({current}) ? 'Current' : 'InProgress'");
        let verdict =
            format!("[object.status].map(status, [object.metadata].map(metadata, {verdict})[0])[0]");
        let rule =
            json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["UPDATE"]});
        let policy = json!({
            "matchConstraints": {"resourceRules": [rule], "objectSelector": {"matchLabels": {"ask": "flux"}}},
            "validations": [{"expression": "false", "messageExpression": format!("'verdict: ' + string({verdict})")}],
        });
        for object in denying_policy("flux", policy) {
            cluster.apply(&object.to_string()).await.unwrap();
        }

        cluster.run("create configmap argocd-cm").await;
        let patch = format!("--patch-file={EXAMPLES}/gitops/health/argocd-cm.yaml");
        cluster.kubectl(["patch", "configmap/argocd-cm", &patch]).run().await.unwrap();
        let scripts = get(cluster, "configmap/argocd-cm").await["data"].take();
        assert_eq!(scripts.as_object().unwrap().len(), checks.len());
        // The version that Argo CD implements.
        Self { cluster, scripts, lua: cluster.extra_program("lua==5.1.5", "lua").await.unwrap() }
    }

    /// Returns Argo CD's message.
    async fn until(&self, object: &str, argo_cd: &str, flux: &str) -> String {
        let both = async || (self.argo_cd(object).await, self.flux(object).await);
        let holds = |((first, _), second): &((String, String), String)| first == argo_cd && second == flux;
        wait_for(&format!("{object} to be {argo_cd} and {flux}"), both, holds).await.unwrap().0.1
    }

    async fn argo_cd(&self, object: &str) -> (String, String) {
        let object = get(self.cluster, object).await;
        let (group, kind) = (text(&object["apiVersion"]).split('/').next().unwrap(), text(&object["kind"]));
        let script = self.scripts[format!("resource.customizations.health.{group}_{kind}")].as_str().unwrap();
        // Argo CD gives a script few of the standard libraries.
        let program = format!(
            "local check = setfenv(function() {script} end, {{ipairs = ipairs, obj = {}}})
             io.write(check().status, ' ', check().message)",
            lua_literal(&object)
        );
        let said = self.cluster.command(&self.lua).arg("-").stdin(program).run().await.unwrap();
        said.split_once(' ').map(|(status, message)| (status.to_owned(), message.to_owned())).unwrap()
    }

    async fn flux(&self, object: &str) -> String {
        let ask = self.cluster.kubectl(["label", "--dry-run=server", object, "ask=flux"]);
        let refusal = ask.output().await.unwrap().stderr;
        refusal.rsplit("verdict: ").next().unwrap().trim().to_owned()
    }
}

fn lua_literal(value: &Value) -> String {
    let table = |items: Vec<String>| format!("{{{}}}", items.join(","));
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(items) => table(items.iter().map(lua_literal).collect()),
        Value::Object(members) => {
            table(members.iter().map(|(name, it)| format!("[{}]={}", json!(name), lua_literal(it))).collect())
        }
        scalar => scalar.to_string(),
    }
}
