# Pods with EBS volumes, which need the EBS CSI driver. A pod's next node is launched in the zone of its volume.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: example-stateful}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: example-al2023}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
      expireAfter: Never
  limits:
    cpu: 100
  disruption:
    # No pod is moved to save money, and outdated nodes are replaced one at a time.
    consolidationPolicy: WhenEmpty
    consolidateAfter: 10m
    budgets:
      - nodes: "1"
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: example-stateful}
provisioner: ebs.csi.aws.com
# The volume is made in the zone of the pod's first node.
volumeBindingMode: WaitForFirstConsumer
parameters: {type: gp3, encrypted: "true"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: example-stateful, namespace: default}
spec:
  serviceName: example-stateful
  replicas: 1
  selector:
    matchLabels: {app: example-stateful}
  template:
    metadata:
      labels: {app: example-stateful}
    spec:
      nodeSelector: {karpenter.sh/nodepool: example-stateful}
      containers:
        - name: main
          image: busybox
          command: [sleep, infinity]
          resources:
            requests: {cpu: "1", memory: 1Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        storageClassName: example-stateful
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
