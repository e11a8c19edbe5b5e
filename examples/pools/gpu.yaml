# NVIDIA nodes, kept for the pods that need them. The class's alias gives them the image with the drivers.
# A node reports its GPUs only once NVIDIA's device plugin runs on it, so install that first.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: example-gpu}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: example-al2023}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.k8s.aws/instance-gpu-manufacturer, operator: In, values: [nvidia]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [g]}
      taints:
        - {key: nvidia.com/gpu, effect: NoSchedule}
  limits:
    cpu: 100
    nvidia.com/gpu: 8
  disruption:
    # A job that is moved starts again, so only idle nodes go.
    consolidationPolicy: WhenEmpty
    consolidateAfter: 5m
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: example-gpu, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: example-gpu}
  template:
    metadata:
      labels: {app: example-gpu}
    spec:
      nodeSelector: {karpenter.sh/nodepool: example-gpu}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      containers:
        - name: main
          image: busybox
          command: [sleep, infinity]
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {nvidia.com/gpu: 1}
