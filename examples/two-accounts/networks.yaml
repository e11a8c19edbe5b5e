# The same manifest in two namespaces makes a VPC in each account.
apiVersion: ec2.services.k8s.aws/v1alpha1
kind: VPC
metadata: {name: example-main, namespace: default}
spec:
  cidrBlocks: [10.50.0.0/16]
---
apiVersion: ec2.services.k8s.aws/v1alpha1
kind: VPC
metadata: {name: example-main, namespace: example-staging}
spec:
  cidrBlocks: [10.51.0.0/16]
