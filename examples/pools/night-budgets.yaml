# Pods are moved only at night. Empty nodes go at any time.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: example-night-budgets}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: example-al2023}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
  limits:
    cpu: 100
  disruption:
    consolidateAfter: 5m
    # The strictest budget that applies wins.
    budgets:
      - nodes: 20%
      # From 06:00 to 22:00. Schedules are in UTC.
      - {nodes: "0", reasons: [Drifted, Underutilized], schedule: "0 6 * * *", duration: 16h}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: example-night-budgets, namespace: default}
spec:
  replicas: 3
  selector:
    matchLabels: {app: example-night-budgets}
  template:
    metadata:
      labels: {app: example-night-budgets}
    spec:
      nodeSelector: {karpenter.sh/nodepool: example-night-budgets}
      containers:
        - name: main
          image: busybox
          command: [sleep, infinity]
          resources:
            requests: {cpu: "1", memory: 1Gi}
