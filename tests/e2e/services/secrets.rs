//! No kind that keelson ships has a sensitive member. So this runs the reconciler in the test's own process,
//! for a Role whose description is one.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_ec2::config::{BehaviorVersion, Credentials, Region, SharedCredentialsProvider};
use keelson_iam::Iam;
use keelson_runtime::accounts::{Accounts, Surroundings};
use keelson_runtime::aws::Aws;
use keelson_runtime::events::Events;
use keelson_runtime::kind::{Change, Field, Kind, List, Request, Select};
use keelson_runtime::naming::{InArn, Naming};
use keelson_runtime::reconcile::{self, DeletionPolicy, Settings};
use keelson_runtime::schemas::Schemas;
use keelson_runtime::secret::Form;
use keelson_runtime::{Context, supervisor};
use keelson_sandbox::Fault;
use kube::config::Kubeconfig;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::*;

const VALUE: &str = "hunter2";
const FIELDS: &[Field] =
    &[Field::new("description", Change::Immutable).secrets(&[("description", Form::Text)])];

fn role_with_a_secret() -> &'static Kind {
    let role = &role::KIND;
    Box::leak(Box::new(Kind {
        check_spec: Ok,
        fields: FIELDS,
        status: &[("roleID", "roleID")],
        states: None,
        naming: Some(Naming { in_arn: InArn::AfterPath, ..*role.naming.as_ref().unwrap() }),
        create: Request { ..role.create },
        read: List { select: Select::Single("roleName"), paging: None, ..role.read },
        delete: Request { ..role.delete },
        ..*role
    }))
}

async fn run_reconciler(cluster: &Cluster) {
    let keys = SharedCredentialsProvider::new(Credentials::new("testing", "testing", None, None, "tests"));
    let config = aws_types::SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(cluster.region()))
        .endpoint_url(cluster.aws_endpoint())
        .credentials_provider(keys);
    let aws = Aws::new(config.build(), Default::default());
    let file = Kubeconfig::read_from(cluster.kubeconfig()).unwrap();
    let context = Context {
        kube: cluster.client(),
        kube_config: kube::Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap(),
        aws: aws.clone(),
        cluster_name: "sandbox".to_owned(),
        namespace: "default".to_owned(),
        directory: Default::default(),
        events: Events::new(cluster.client(), "test"),
        metrics: Default::default(),
        fence: Default::default(),
        breaker: Default::default(),
    };
    let settings = Settings {
        deletion_policy: DeletionPolicy::Delete,
        default_tags: Vec::new(),
        resync: Duration::from_secs(600),
        concurrent_writes: NonZeroUsize::MIN,
        consistency_window: Duration::from_secs(180),
        scope: Default::default(),
        cross_namespace: true,
        tenancy: Default::default(),
        adoption: true,
        read_only: true,
    };
    let surroundings = Surroundings::new(context.clone(), Default::default());
    let accounts = Arc::new(Accounts::new(Arc::new(Iam::new(aws)), |aws| Arc::new(Iam::new(aws))));
    let unit =
        reconcile::unit(role_with_a_secret(), context.clone(), settings, surroundings.clone(), accounts);
    let schemas = Schemas::parse(include_str!("../../../generated/outlines.json")).unwrap();
    let running = supervisor::run(context, vec![unit], schemas, Default::default(), Default::default());
    tokio::join!(running, surroundings.follow());
}

#[tokio::test]
async fn a_sensitive_value_reaches_aws_from_a_secret_and_is_in_no_status_annotation_event_or_log() {
    // The reconciler runs on this thread. As in `keelson run`, libraries stay silent.
    let log = tempfile::NamedTempFile::new().unwrap();
    let lines = tracing_subscriber::fmt::layer().with_writer(Arc::new(log.reopen().unwrap()));
    let own = Targets::new().with_target("keelson", tracing::Level::TRACE);
    let _logging = tracing_subscriber::registry().with(lines).with(own).set_default();
    let cluster = cluster().await;
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/description";
    let schema = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let patch = json!([{"op": "replace", "path": path, "value": schema}]).to_string();
    cluster
        .kubectl(["patch", "crd", &ROLE.0.crd_name(), "--type=json", "--patch", &patch])
        .run()
        .await
        .unwrap();
    let spec =
        json!({"name": "app", "assumeRolePolicyDocument": trust(), "description": {"name": "s", "key": "k"}});
    let manifest = json!({"apiVersion": "iam.services.k8s.aws/v1alpha1", "kind": "Role", "metadata": {"name": "app"}, "spec": spec});
    let apply = async || cluster.apply(&manifest.to_string()).await.map_err(|error| error.to_string());
    wait_for("the CRD's edit to take effect", apply, Result::is_ok).await.unwrap().unwrap();

    let test = async {
        assert_eq!(
            cluster.not_ready(ROLE, "ReferenceNotReady").await,
            "spec.description: the Secret s does not exist"
        );
        let refusal =
            Fault::Error { code: "InvalidInput".into(), message: format!("'{VALUE}' is weak"), status: 400 };
        cluster.gateway().inject("CreateRole", refusal);
        cluster
            .kubectl(["create", "secret", "generic", "s", &format!("--from-literal=k={VALUE}")])
            .run()
            .await
            .unwrap();
        assert!(cluster.not_ready(ROLE, "InvalidRequest").await.ends_with("'(secret)' is weak"));
        cluster.gateway().clear_faults();
        cluster.ready(ROLE).await;
        cluster.event(ROLE, "Created").await;
    };
    tokio::select! {
        () = test => {}
        () = run_reconciler(&cluster) => panic!("the reconciler has stopped"),
    }
    until_in_aws(&cluster, ROLE, &[VALUE]).await;
    let stored = cluster.kubectl(["get", "iam,events", "--output=json"]).run().await.unwrap();
    assert!(stored.contains("is weak") && !stored.contains(VALUE), "{stored}");
    let log = std::fs::read_to_string(log.path()).unwrap();
    assert!(log.contains("is weak") && log.contains("created app") && !log.contains(VALUE), "{log}");
}
