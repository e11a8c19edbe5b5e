use proptest::prelude::*;
use serde_json::{Value, json};

use super::nodeadm::NODE_CONFIG;
use super::*;
use crate::fixture;

/// Each part's type and decoded body, as a MIME parser that shares no code with the writer reads them.
fn read_back(text: &str) -> Vec<(String, String)> {
    let mail = mailparse::parse_mail(text.as_bytes()).unwrap();
    assert_eq!(mail.ctype.mimetype, "multipart/mixed");
    let body = |part: &mailparse::ParsedMail| String::from_utf8(part.get_body_raw().unwrap()).unwrap();
    mail.subparts.iter().map(|part| (part.ctype.mimetype.clone(), body(part).replace('\r', ""))).collect()
}

fn generated(text: &str) -> Value {
    let (content_type, body) = read_back(text).pop().unwrap();
    assert_eq!(content_type, NODE_CONFIG);
    serde_saphyr::from_str(&body).unwrap()
}

fn with_own(user_data: &str) -> Result<String, UserDataError> {
    let class = EC2NodeClassSpec { user_data: Some(user_data.to_owned()), ..fixture::class().spec };
    render(&class, &fixture::cluster_access(), &Registration::default())
}

#[test]
fn the_node_config_has_the_cluster_the_kubelet_settings_and_what_a_kubelet_may_register() {
    let mut class = fixture::class().spec;
    class.kubelet.insert("evictionHard".into(), json!({"memory.available": "5%"}));
    class.instance_store_policy = Some(keelson_api::karpenter::InstanceStorePolicy::RAID0);
    let node = Registration {
        labels: fixture::map(&[("team", "a"), ("node-role.kubernetes.io/worker", ""), ("notk8s.io/x", "y")]),
        taints: vec![Taint {
            key: "gpu".into(),
            value: Some("yes".into()),
            effect: "NoSchedule".into(),
            time_added: None,
        }],
        max_pods: 29,
    };
    let config = generated(&render(&class, &fixture::cluster_access(), &node).unwrap());
    assert_eq!(
        config["spec"],
        json!({
            "cluster": {
                "name": "prod",
                "apiServerEndpoint": "https://api.example",
                "certificateAuthority": "Y2E=",
                "cidr": "10.100.0.0/16",
            },
            "instance": {"localStorage": {"strategy": "RAID0"}},
            "kubelet": {
                "config": {
                    "clusterDNS": ["10.100.0.10"],
                    "evictionHard": {"memory.available": "5%"},
                    "maxPods": 29,
                    "registerWithTaints": [
                        {"key": "gpu", "value": "yes", "effect": "NoSchedule"},
                        {"key": "karpenter.sh/unregistered", "effect": "NoExecute"},
                    ],
                },
                "flags": ["--node-labels=\"karpenter.sh/do-not-sync-taints=true,notk8s.io/x=y,team=a\""],
            },
        })
    );
}

#[test]
fn the_users_own_script_or_node_config_comes_first() {
    let first = |own| read_back(&with_own(own).unwrap()).remove(0);
    assert_eq!(first("#!/bin/bash\r\necho note: hi").0, "text/x-shellscript");
    assert_eq!(first("#!/bin/bash\r\necho note: hi").1.trim_end(), "#!/bin/bash\necho note: hi");
    assert_eq!(first("apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n").0, NODE_CONFIG);
}

#[test]
fn the_users_multipart_keeps_its_parts_and_their_encoding() {
    let own = "\n MIME-Version: 1.0\nContent-Type: multipart/mixed;\n boundary=\"==B==\"\n\npreamble\n--==B==\n\
               Content-Type: text/cloud-config\n\npackages: [jq]\n--==B==\nContent-Type: text/x-shellscript\n\
               Content-Transfer-Encoding: base64\n\nZWNobyBoaQ==\n--==B==--\n";
    let parts = read_back(&with_own(own).unwrap());
    let parts: Vec<_> = parts.iter().map(|(kind, body)| (kind.as_str(), body.trim_end())).collect();
    assert_eq!(parts[..2], [("text/cloud-config", "packages: [jq]"), ("text/x-shellscript", "echo hi")]);
    assert_eq!(parts.len(), 3);
}

#[test]
fn broken_mime_too_much_text_and_unsafe_labels_are_refused() {
    let why = |own: &str| with_own(own).unwrap_err().to_string();
    assert!(why("Content-Type: text/plain\n\nhi").ends_with("its Content-Type is not multipart"));
    assert!(
        why("Content-Type: multipart/mixed; boundary=b\n\n--b\n\nhi").ends_with("boundary line is missing")
    );
    assert!(why(&"#".repeat(LIMIT - 100)).ends_with("and EC2 takes 16384"));

    let node = Registration { labels: fixture::map(&[("a\" --x=\"", "b")]), ..Registration::default() };
    let error = render(&fixture::class().spec, &fixture::cluster_access(), &node).unwrap_err();
    assert!(matches!(error, UserDataError::BadFlag(_)));
}

#[test]
fn the_custom_family_passes_user_data_through() {
    let own = "[settings]\r\n".to_owned();
    let class = EC2NodeClassSpec {
        ami_family: Some(AmiFamily::Custom),
        user_data: Some(own.clone()),
        ..fixture::class().spec
    };
    assert_eq!(render(&class, &fixture::cluster_access(), &Registration::default()), Ok(own));
}

fn of_family(family: AmiFamily, own: &str) -> EC2NodeClassSpec {
    EC2NodeClassSpec { ami_family: Some(family), user_data: Some(own.to_owned()), ..fixture::class().spec }
}

/// With every kubelet field, an instance store, a label and two taints of one key.
fn render_full(family: AmiFamily, own: &str) -> Result<String, UserDataError> {
    let kubelet = json!({
        "clusterDNS": ["10.0.0.2", "10.0.0.3"], "maxPods": 110, "podsPerCore": 10, "cpuCFSQuota": false,
        "kubeReserved": {"memory": "1Gi", "cpu": "200m"}, "systemReserved": {"pid": "100"},
        "evictionHard": {"memory.available": "5%"}, "evictionSoft": {"nodefs.available": "2Gi"},
        "evictionSoftGracePeriod": {"nodefs.available": "1m"}, "evictionMaxPodGracePeriod": 30,
        "imageGCHighThresholdPercent": 70, "imageGCLowThresholdPercent": 60,
    });
    let class = EC2NodeClassSpec {
        kubelet: serde_json::from_value(kubelet).unwrap(),
        instance_store_policy: Some(keelson_api::karpenter::InstanceStorePolicy::RAID0),
        ..of_family(family, own)
    };
    let taints = json!([{"key": "a.b/gpu", "value": "yes", "effect": "NoSchedule"}, {"key": "a.b/gpu", "effect": "NoExecute"}]);
    let labels = fixture::map(&[("a.b/team", "x"), ("kubernetes.io/arch", "amd64")]);
    let node = Registration { labels, taints: serde_json::from_value(taints).unwrap(), max_pods: 20 };
    render(&class, &fixture::cluster_access(), &node)
}

const FULL_FLAGS: &str = "--node-labels=\"a.b/team=x,karpenter.sh/do-not-sync-taints=true\" \
    --register-with-taints=\"a.b/gpu=yes:NoSchedule,a.b/gpu:NoExecute,karpenter.sh/unregistered:NoExecute\" \
    --max-pods=20 --pods-per-core=10 --system-reserved=\"pid=100\" --kube-reserved=\"cpu=200m,memory=1Gi\" \
    --eviction-hard=\"memory.available<5%\" --eviction-soft=\"nodefs.available<2Gi\" \
    --eviction-soft-grace-period=\"nodefs.available=1m\" --eviction-max-pod-grace-period=30 \
    --image-gc-high-threshold=70 --image-gc-low-threshold=60 --cpu-cfs-quota=false";

/// The arguments of the bootstrap script, as a shell would split them.
fn bootstrap_arguments(text: &str) -> Vec<String> {
    let (_, script) = read_back(text).pop().unwrap();
    shlex::split(script.split_once("\n/etc/eks/bootstrap.sh ").unwrap().1).unwrap()
}

#[test]
fn al2_runs_the_users_script_and_then_the_bootstrap_script() {
    let text = render_full(AmiFamily::AL2, "kind: not a NodeConfig here").unwrap();
    assert_eq!(read_back(&text)[0].0, "text/x-shellscript");
    let expected = "prod|--apiserver-endpoint|https://api.example|--b64-cluster-ca|Y2E=|--dns-cluster-ip|10.0.0.2,10.0.0.3|\
                    --use-max-pods|false|--kubelet-extra-args|FLAGS|--local-disks|raid0";
    assert_eq!(bootstrap_arguments(&text).join("|"), expected.replace("FLAGS", FULL_FLAGS));
}

#[test]
fn windows_has_one_block_that_ends_with_the_bootstrap_script() {
    let expected = format!(
        "<powershell>\nWrite-Host hi\n& \"$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1\" -EKSClusterName 'prod' \
         -APIServerEndpoint 'https://api.example' -Base64ClusterCA 'Y2E=' -KubeletExtraArgs '{FULL_FLAGS}' \
         -DNSClusterIP '10.0.0.2'\n</powershell>"
    );
    for own in ["Write-Host hi", " <powershell>Write-Host hi</powershell>\n"] {
        assert_eq!(render_full(AmiFamily::Windows2022, own).unwrap(), expected);
    }
    for (own, line) in [("a\n</PowerShell>\nb", 2), ("\n<powershell>\nsecret</powershell>\n</powershell>", 3)]
    {
        assert_eq!(render_full(AmiFamily::Windows2022, own), Err(UserDataError::EndsEarly(line)));
    }
    let cluster = ClusterAccess { name: "</powershell>".into(), ..fixture::cluster_access() };
    let refused = render(&of_family(AmiFamily::Windows2019, ""), &cluster, &Registration::default());
    assert_eq!(refused, Err(UserDataError::OptionEndsEarly));
    let cluster = ClusterAccess { name: "a'\u{2019}$b".into(), ..fixture::cluster_access() };
    let text = render(&of_family(AmiFamily::Windows2019, ""), &cluster, &Registration::default()).unwrap();
    assert!(text.contains("-EKSClusterName 'a''\u{2019}\u{2019}$b' "), "{text}");
}

#[test]
fn bottlerocket_keeps_the_users_settings_but_for_those_that_the_plan_counts_on() {
    let own = "[settings.kernel.sysctl]\n'vm.max_map_count' = '262144'\n[settings.kubernetes]\nmax-pods = 500\n\
               not-invented-yet = true\nnode-labels = {own = 'y', 'a.b/team' = 'lost'}\nnode-taints = {lost = [':NoSchedule']}";
    let document: Value = basic_toml::from_str(&render_full(AmiFamily::Bottlerocket, own).unwrap()).unwrap();
    let storage = |verb| json!(["apiclient", "ephemeral-storage", verb]);
    let expected = json!({
        "kernel": {"sysctl": {"vm.max_map_count": "262144"}},
        "bootstrap-commands": {
            "000-mount-instance-storage": {"mode": "always", "essential": true, "commands": [storage("init"), storage("bind")]},
        },
        "kubernetes": {
            "cluster-name": "prod", "api-server": "https://api.example", "cluster-certificate": "Y2E=",
            "cluster-dns-ip": ["10.0.0.2", "10.0.0.3"], "max-pods": 20, "not-invented-yet": true,
            "node-labels": {"own": "y", "a.b/team": "x", "karpenter.sh/do-not-sync-taints": "true"},
            "node-taints": {"a.b/gpu": ["yes:NoSchedule", ":NoExecute"], "karpenter.sh/unregistered": [":NoExecute"]},
            "kube-reserved": {"memory": "1Gi", "cpu": "200m"}, "system-reserved": {"pid": "100"},
            "eviction-hard": {"memory.available": "5%"}, "eviction-soft": {"nodefs.available": "2Gi"},
            "eviction-soft-grace-period": {"nodefs.available": "1m"}, "eviction-max-pod-grace-period": 30,
            "image-gc-high-threshold-percent": "70", "image-gc-low-threshold-percent": "60", "cpu-cfs-quota-enforced": false,
        },
    });
    assert_eq!(document, json!({"settings": expected}));

    let why = |own| render_full(AmiFamily::Bottlerocket, own).unwrap_err().to_string();
    assert!(why("#!/bin/bash\necho hi").starts_with("spec.userData must be TOML for Bottlerocket: line 2: "));
    assert!(why("settings.kubernetes = 1").ends_with("kubernetes must be a table"));
}

#[test]
fn an_older_or_unknown_bottlerocket_is_told_which_folders_go_on_the_instance_store() {
    for (term, is_told) in [
        (json!({"alias": "bottlerocket@v1.9.0"}), true),
        (json!({"alias": "bottlerocket@v1.46.0"}), false),
        (json!({"id": "ami-1"}), true),
    ] {
        let mut class = of_family(AmiFamily::Bottlerocket, "");
        class.ami_selector_terms = vec![serde_json::from_value(term).unwrap()];
        class.instance_store_policy = Some(keelson_api::karpenter::InstanceStorePolicy::RAID0);
        let text = render(&class, &fixture::cluster_access(), &Registration::default()).unwrap();
        assert_eq!(text.contains("--dirs"), is_told, "{text}");
    }
}

proptest! {
    #![proptest_config(fixture::seeded())]

    #[test]
    fn values_stay_data(value in r#"(--//|--|\n|"|'|\\|: |#|\$\(x\)|no|é| |[a-z])*"#) {
        let script = format!("#!/bin/sh\n{value}\nexit");
        let mut class = EC2NodeClassSpec { user_data: Some(script.clone()), ..fixture::class().spec };
        class.kubelet.insert("clusterDomain".into(), value.clone().into());
        let cluster = ClusterAccess { name: value.clone(), ..fixture::cluster_access() };
        let text = render(&class, &cluster, &Registration::default()).unwrap();

        let parts = read_back(&text);
        prop_assert_eq!((parts.len(), parts[0].1.trim_end()), (2, script.as_str()));
        let config = generated(&text);
        prop_assert_eq!(&config["spec"]["cluster"]["name"], &json!(value));
        prop_assert_eq!(&config["spec"]["kubelet"]["config"]["clusterDomain"], &json!(value));

        let text = render(&of_family(AmiFamily::AL2, &script), &cluster, &Registration::default()).unwrap();
        prop_assert_eq!(&bootstrap_arguments(&text)[0], &value);

        let node = Registration { labels: fixture::map(&[("team", &value)]), ..Registration::default() };
        let text = render(&of_family(AmiFamily::Bottlerocket, ""), &cluster, &node).unwrap();
        let settings = basic_toml::from_str::<Value>(&text).unwrap()["settings"]["kubernetes"].take();
        prop_assert_eq!(json!([settings["cluster-name"], settings["node-labels"]["team"]]), json!([value, value]));
    }
}

#[test]
fn nodeadm_gets_no_part_that_it_cannot_decode() {
    let first_type = |own| read_back(&with_own(own).unwrap()).remove(0).0;
    assert_eq!(first_type("#cloud-config\npackages: [jq]\n"), "text/cloud-config");
    assert_eq!(first_type("echo note: done"), "text/x-shellscript");
    for own in ["spec: {kubelet: {}}", "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: [\n"] {
        assert!(matches!(with_own(own), Err(UserDataError::NotNodeConfig(_))), "{own}");
    }
}

#[test]
fn reserved_cores_clear_the_cgroups_and_an_empty_dns_list_means_the_clusters() {
    let (mut class, cluster) = (fixture::class().spec, fixture::cluster_access());
    class.kubelet.extend([("reservedSystemCPUs".into(), json!("0")), ("clusterDNS".into(), json!([]))]);
    let config = generated(&render(&class, &cluster, &Registration::default()).unwrap());
    let kubelet = &config["spec"]["kubelet"]["config"];
    assert_eq!([&kubelet["systemReservedCgroup"], &kubelet["kubeReservedCgroup"]], [""; 2]);
    assert_eq!(kubelet["clusterDNS"], json!([cluster.dns_address]));
}

#[test]
fn fuzzed_user_data_still_joins_the_cluster_or_gets_an_error_that_does_not_quote_it() {
    let samples = [
        "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  hunter2: {hunter2: [hunter2]}\n",
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"b\"\n\n--b\nContent-Type: text/x-shellscript\n\nhunter2\n--b--\n",
        "[settings.kubernetes]\nhunter2 = \"hunter2\"\n[settings.hunter2]\nlist = [{hunter2 = 1}]\n",
        "<powershell>\necho hunter2\n</powershell>",
    ];
    let cluster = fixture::cluster_access();
    keelson_fuzz::fuzz(&samples, 1000, |own| {
        for family in [AmiFamily::AL2023, AmiFamily::AL2, AmiFamily::Bottlerocket, AmiFamily::Windows2022] {
            match render(&of_family(family, own), &cluster, &Registration::default()) {
                Ok(text) => assert!(text.len() <= LIMIT && text.contains(&cluster.endpoint)),
                Err(error) => assert!(!error.to_string().contains("hunter2"), "{error}"),
            }
        }
    });
}
