# The resources of the namespace `staging` go to another account, through a role there that trusts the controller's.
# Keep these until those resources are deleted: without the role, keelson cannot reach them.
apiVersion: v1
kind: ConfigMap
# In the controller's namespace.
metadata: {name: ack-role-account-map, namespace: keelson}
data:
  "111122223333": arn:aws:iam::111122223333:role/network
---
apiVersion: v1
kind: Namespace
metadata:
  name: staging
  annotations:
    services.k8s.aws/owner-account-id: "111122223333"
