# The resources of the namespace `example-staging` go to another account, through a role there that trusts the controller's.
# The controller's policy needs `--assume-role` for it. Delete networks.yaml first: without the role, keelson cannot
# reach its resources.
apiVersion: v1
kind: ConfigMap
# In the controller's namespace. If you have this map already, add the key to it instead.
metadata: {name: ack-role-account-map, namespace: keelson}
data:
  "111122223333": arn:aws:iam::111122223333:role/network
---
apiVersion: v1
kind: Namespace
metadata:
  name: example-staging
  annotations:
    services.k8s.aws/owner-account-id: "111122223333"
