# Graviton nodes. The class's alias gives them its arm64 image. The taint keeps off pods whose own images are amd64 only.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: example-graviton}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: example-al2023}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: kubernetes.io/arch, operator: In, values: [arm64]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
      taints:
        - {key: arch, value: arm64, effect: NoSchedule}
  limits:
    cpu: 100
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: example-graviton, namespace: default}
spec:
  replicas: 3
  selector:
    matchLabels: {app: example-graviton}
  template:
    metadata:
      labels: {app: example-graviton}
    spec:
      nodeSelector: {kubernetes.io/arch: arm64}
      tolerations:
        - {key: arch, value: arm64, effect: NoSchedule}
      containers:
        - name: main
          image: busybox
          command: [sleep, infinity]
          resources:
            requests: {cpu: "1", memory: 1Gi}
