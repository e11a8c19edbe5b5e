# Refuses to delete ACK's and Karpenter's CRDs and objects, whichever tool asks. Apply it before a migration and delete
# it afterwards: see docs/migrating.md. It needs Kubernetes 1.30.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: keelson-migration-guard
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [customresourcedefinitions]
        operations: [DELETE]
      - apiGroups: [ec2.services.k8s.aws, ecr.services.k8s.aws, iam.services.k8s.aws, services.k8s.aws, karpenter.k8s.aws]
        apiVersions: ["*"]
        resources: ["*"]
        operations: [DELETE]
      # NodeClaims come and go as usual.
      - apiGroups: [karpenter.sh]
        apiVersions: ["*"]
        resources: [nodepools, nodeoverlays]
        operations: [DELETE]
      - apiGroups: [autoscaling.x-k8s.io]
        apiVersions: ["*"]
        resources: [capacitybuffers]
        operations: [DELETE]
    excludeResourceRules:
      - apiGroups: [services.k8s.aws]
        apiVersions: ["*"]
        resources: [adoptedresources]
        operations: [DELETE]
  validations:
    - expression: >-
        request.resource.resource == 'customresourcedefinitions'
        ? !oldObject.spec.group.matches('^((ec2[.]|ecr[.]|iam[.])?services[.]k8s[.]aws|karpenter[.](sh|k8s[.]aws))$')
        && oldObject.metadata.name != 'capacitybuffers.autoscaling.x-k8s.io'
        : has(oldObject.metadata.labels) && 'keelson.dev/mirror-of' in oldObject.metadata.labels
      reason: Forbidden
      message: >-
        it is protected during a migration to or from keelson. If the deletion is meant, first run
        `kubectl delete validatingadmissionpolicybinding keelson-migration-guard`
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: keelson-migration-guard
spec:
  policyName: keelson-migration-guard
  validationActions: [Deny]
