# A Prometheus rule file. The chart narrows job="keelson" to its release.
groups:
  - name: keelson
    rules:
      - alert: KeelsonHasNoLeader
        expr: absent(leader_election_master_status{job="keelson"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of keelson is acting
          description: No node is launched and no AWS resource is changed. See whether the pods run, and read their logs.
      - alert: KeelsonHoldsDeletions
        expr: keelson_deletions_held{job="keelson"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} deletions wait for a person"
          description: Unusually many were asked for at once. Their Events with the reason TooManyDeletions say how to go on.
      - alert: KeelsonReplicaIsDown
        expr: up{job="keelson"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A replica of keelson does not answer
          description: "{{ $labels.instance }} cannot be scraped, and may not be able to take over."
      - alert: KeelsonKindIsStopped
        expr: keelson_unit_running{job="keelson"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: keelson does not run {{ $labels.unit }}
          description: Its CRD or its RBAC is missing, or ACK or Karpenter runs. The leader's /readyz says which, and so does `keelson doctor`.
      - alert: KeelsonCrdIsOutdated
        expr: keelson_crd_missing_fields{job="keelson"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The CRD {{ $labels.crd }} is older than the controller
          description: The API server drops the fields that it lacks. `keelson crds check` names them, and the repair.
      - alert: KeelsonIsRefused
        expr: >-
          sum by (namespace, kind, reason) (increase(keelson_reconciles_total{job="keelson",
          reason=~"NotPermitted|BadCredentials|RoleNotAvailable|QuotaExceeded|KubernetesError"}[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} objects are held up by {{ $labels.reason }}"
          description: Their Ready condition names the permission, role or quota that is missing.
      - alert: KeelsonObjectsAreStuck
        expr: >-
          sum by (namespace, kind, reason) (increase(keelson_reconciles_total{job="keelson",
          reason=~"InvalidSpec|InvalidRequest|NotSupported|ImmutableField|NotOwned|ResourceFailed|NotConverging|Held"}[30m])) > 0
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} objects stay in {{ $labels.reason }}"
          description: Waiting will not help. Their Ready condition says what to change.
      - alert: KeelsonAwsCallsFail
        # -1 is no answer. Other 4xx codes also come with normal work, such as a look for what was deleted.
        expr: >-
          sum by (namespace, service) (rate(ack_outbound_api_requests_error_total{job="keelson", status_code=~"-1|401|403|429|5.."}[10m]))
          / sum by (namespace, service) (rate(ack_outbound_api_requests_total{job="keelson"}[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of keelson's calls to {{ $labels.service }} fail
          description: AWS is unreachable, throttles or denies them. The leader's log has the errors.
      - alert: KeelsonNodesDoNotJoin
        # A pool's counter appears with its first node, which `increase` does not see.
        expr: >-
          sum by (namespace, nodepool) (increase(karpenter_nodeclaims_created_total{job="keelson"}[30m])) > 0
          unless on (namespace, nodepool) (increase(karpenter_nodes_created_total{job="keelson"}[40m]) > 0
          or (karpenter_nodes_created_total{job="keelson"} unless karpenter_nodes_created_total{job="keelson"} offset 40m))
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The NodePool {{ $labels.nodepool }} asks for nodes, and none joins
          description: The conditions of its NodeClaims say whether they fail to launch or to register.
