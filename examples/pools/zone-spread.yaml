# A service that outlives the loss of a zone. The pods ask for the spread, and the pool needs no setting for it.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: example-zone-spread}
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
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: example-zone-spread, namespace: default}
spec:
  replicas: 6
  selector:
    matchLabels: {app: example-zone-spread}
  template:
    metadata:
      labels: {app: example-zone-spread}
    spec:
      nodeSelector: {karpenter.sh/nodepool: example-zone-spread}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          minDomains: 3
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: example-zone-spread}
      containers:
        - name: main
          image: busybox
          command: [sleep, infinity]
          resources:
            requests: {cpu: "1", memory: 1Gi}
---
# Nodes are drained so that only one pod is down at a time.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: example-zone-spread, namespace: default}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: example-zone-spread}
