# Spot while EC2 has any, and on demand when it has none.
# The more types a pool allows, the rarer that is. On EKS, set `settings.interruptionQueue` too.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: example-spot}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: example-al2023}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
  limits:
    cpu: 100
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: example-spot, namespace: default}
spec:
  replicas: 3
  selector:
    matchLabels: {app: example-spot}
  template:
    metadata:
      labels: {app: example-spot}
    spec:
      nodeSelector: {karpenter.sh/nodepool: example-spot}
      containers:
        - name: main
          image: busybox
          command: [sleep, infinity]
          resources:
            requests: {cpu: "1", memory: 1Gi}
