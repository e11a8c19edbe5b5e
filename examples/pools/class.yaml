# What the nodes of the pools in this folder are made of. They run in the private subnets of examples/network.
# On EKS, nodes go in the cluster's own VPC instead: docs/first-pool.md says what to change.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: example-al2023}
spec:
  # The sandbox's role. On EKS, the stack makes KeelsonNodeRole-<cluster>.
  role: KeelsonNodeRole
  # With `latest`, each new image rolls the nodes. Name a release to choose when.
  amiSelectorTerms:
    - alias: al2023@latest
  subnetRefs:
    - from: {name: production-private-a, namespace: default}
    - from: {name: production-private-b, namespace: default}
    - from: {name: production-private-c, namespace: default}
  securityGroupRefs:
    - from: {name: production-nodes, namespace: default}
---
apiVersion: ec2.services.k8s.aws/v1alpha1
kind: SecurityGroup
metadata: {name: production-nodes, namespace: default}
spec:
  name: production-nodes
  description: Traffic to and from the nodes
  vpcRef: {from: {name: production}}
  ingressRules:
    - ipProtocol: "-1"
      ipRanges: [{cidrIP: 10.30.0.0/16}]
  egressRules:
    - ipProtocol: "-1"
      ipRanges: [{cidrIP: 0.0.0.0/0}]
