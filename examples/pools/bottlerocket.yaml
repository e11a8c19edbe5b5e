# Bottlerocket nodes, which need a class of their own. It shares the security group of class.yaml.
# On EKS, edit this class too as docs/first-pool.md says.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: example-bottlerocket}
spec:
  # The sandbox's role. On EKS, the stack makes KeelsonNodeRole-<cluster>.
  role: KeelsonNodeRole
  # With `latest`, each new image rolls the nodes. Name a release to choose when.
  amiSelectorTerms:
    - alias: bottlerocket@latest
  subnetRefs:
    - from: {name: production-private-a, namespace: default}
    - from: {name: production-private-b, namespace: default}
    - from: {name: production-private-c, namespace: default}
  securityGroupRefs:
    - from: {name: production-nodes, namespace: default}
  # This replaces both default disks. The second holds images and pods.
  blockDeviceMappings:
    - deviceName: /dev/xvda
      ebs: {volumeSize: 4Gi, volumeType: gp3, encrypted: true}
    - deviceName: /dev/xvdb
      ebs: {volumeSize: 80Gi, volumeType: gp3, encrypted: true}
  # TOML. keelson adds what joins the cluster.
  userData: |
    [settings.kernel.sysctl]
    "vm.max_map_count" = "262144"
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: example-bottlerocket}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: example-bottlerocket}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
  limits:
    cpu: 100
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: example-bottlerocket, namespace: default}
spec:
  replicas: 3
  selector:
    matchLabels: {app: example-bottlerocket}
  template:
    metadata:
      labels: {app: example-bottlerocket}
    spec:
      nodeSelector: {karpenter.sh/nodepool: example-bottlerocket}
      containers:
        - name: main
          image: busybox
          command: [sleep, infinity]
          resources:
            requests: {cpu: "1", memory: 1Gi}
