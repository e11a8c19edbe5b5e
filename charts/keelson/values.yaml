# Names follow the charts of ACK's EC2 controller and, under `settings`, of Karpenter.
# A null leaves the choice to the controller. docs/configuration.md has its defaults.

# What runs, and gets CRDs and RBAC. Every other AWS service, such as `ecr`, is off until it is set to true.
# reconcile.resources narrows the services to single kinds.
groups:
  ec2: true
  autoscaler: true

crds:
  # False leaves the CRDs to another release, or to `keelson crds apply`.
  install: true
  # False leaves those of services.k8s.aws to another chart, such as one of ACK's.
  shared: true

controller:
  # False makes a release of the CRDs alone.
  enabled: true

# Only say what would be done, beside ACK or Karpenter. The release then has no CRDs and may only read.
shadow: false

rivals:
  # Leave a group alone while ACK or Karpenter runs for it. This needs to read every Deployment and Lease.
  detect: true
  # Namespaces whose ACK or Karpenter acts on other objects than keelson.
  ignoredNamespaces: []

settings:
  # Required. The EKS cluster's name. It goes into ownership tags, so never change it.
  clusterName: ""
  # The API server's URL and certificate authority (PEM in base64) for new nodes, if not the usual ones.
  clusterEndpoint: ""
  clusterCABundle: ""
  # Plan once no pod has gone pending for the first duration, and at the latest after the second.
  batchIdleDuration: null
  batchMaxDuration: null
  # Hold each new node back until the pods that were planned for it are nominated to it.
  steerPods: true
  # Whether preferred affinities and soft spread may buy a node: Respect or Ignore.
  preferencePolicy: Respect
  # Whether a node is launched when a pool's minValues cannot be met: Strict or BestEffort.
  minValuesPolicy: Strict
  # The name or URL of the SQS queue with EC2's interruption notices. Without one, spot nodes end undrained.
  interruptionQueue: ""
  # Launch nothing in a zone that the cluster is shifted away from.
  enableZonalShift: false
  # Take the Kubernetes version for image aliases from EKS, not from the API server.
  eksControlPlane: false
  # Do not try a class's launch with DryRun before it counts as ready.
  disableDryRun: false
  # How often a class's images and subnets are looked up: from 1m, the default, to 24h.
  amiRefreshInterval: null
  subnetRefreshInterval: null
  # Call no service that lacks a VPC endpoint. Built-in on-demand prices then apply.
  isolatedVPC: false
  # The output of `keelson prices`, to use in place of the built-in prices: --set-file settings.priceTable=prices.csv
  priceTable: ""
  # The fraction of an instance's memory that its node never reports.
  vmMemoryOverheadPercent: null
  # Network interfaces of each node that pods cannot use.
  reservedENIs: null

aws:
  # Required.
  region: ""
  # Send every AWS call here.
  endpoint_url: ""
  # Send STS calls here instead.
  identity_endpoint_url: ""
  # Let the identity endpoint, and those that namespaces name, use plain http.
  allow_unsafe_aws_endpoint_urls: false
  # How long one attempt at a call may take.
  http_client_timeout: null
  # A Secret that holds a shared credentials file, for clusters with neither Pod Identity nor IRSA.
  credentials:
    secretName: ""
    secretKey: credentials
    profile: default
  # Private certificate authorities to trust in AWS calls, as PEM, from a ConfigMap or a Secret.
  caBundle:
    configMapName: ""
    secretName: ""
    key: ca.crt

# For AWS calls. Give the URL, or a Secret that holds it if it has a password.
proxy:
  url: ""
  secretName: ""
  secretKey: url
  # Hosts, domains and CIDRs to reach directly, such as VPC endpoints.
  noProxy: []

# What deleting an object does to its resource, unless an annotation says: delete or retain.
deletionPolicy: delete

# More deletions of resources and nodes than this within 10 minutes wait for a person. 0 for no limit.
maxDeletions: null

tenancy:
  # Confine each namespace to its own role, resources and Secrets. See docs/security.md.
  strict: false
  # Those that it does not confine, besides the release's.
  trustedNamespaces: []

fieldExport:
  # Runs FieldExports, which needs permission to read and patch every ConfigMap and Secret.
  enabled: true

# With `namespace`, AWS resources are managed only in watchNamespace (a,b), or else the release's.
installScope: cluster
watchNamespace: ""
# Manage only the objects that match this label selector.
watchSelectors: ""
# Let references and FieldExports name other namespaces.
enableCrossNamespace: true
# Reach other accounts through the role maps. It is on unless the gate IAMRoleSelector is.
enableCARM: null
# Such as {IAMRoleSelector: true}.
featureGates: {}

# Tags for every resource, as a list of key=value. An empty list means none.
resourceTags: null

reconcile:
  # Seconds between comparisons of a settled object with AWS.
  defaultResyncPeriod: null
  # How many objects of one kind may write to AWS at once.
  defaultMaxConcurrentSyncs: null
  # Seconds after a create for which AWS may still fail to list the resource.
  consistencyWindow: null
  # The kinds of AWS services to install and run. An empty list means all of the groups that are on.
  resources: []
  # The first two for single kinds, such as {SecurityGroup: 60}.
  resourceResyncPeriods: {}
  resourceMaxConcurrentSyncs: {}

leaderElection:
  enabled: true
  # By default, the release's.
  namespace: ""

log:
  level: info
  # Plain text in place of JSON.
  enable_development_logging: false

image:
  # Put your registry in front.
  repository: keelson
  # By default, the chart's appVersion.
  tag: ""
  # As sha256:...
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

deployment:
  # One leads, and the others stand by.
  replicas: 2
  # The ports of /metrics, and of /healthz and /readyz.
  containerPort: 8080
  healthProbePort: 8081
  # For the pods.
  annotations: {}
  labels: {}
  nodeSelector:
    kubernetes.io/os: linux
  # Whatever is set here, the pods stay off the nodes of NodePools.
  affinity: {}
  # Preferences, so that a cluster with one node or zone still runs both replicas.
  topologySpreadConstraints:
    - topologyKey: topology.kubernetes.io/zone
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
  tolerations:
    - key: CriticalAddonsOnly
      operator: Exists
  priorityClassName: system-cluster-critical
  # The node's resolver, so that the controller can launch the node that CoreDNS is waiting for.
  dnsPolicy: Default
  extraEnvVars: []
  extraVolumes: []
  extraVolumeMounts: []

# docs/install.md says what they are enough for. A CPU limit could delay the lease's renewal, so there is none.
resources:
  requests:
    cpu: 100m
    memory: 192Mi
  limits:
    memory: 1Gi

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

metrics:
  service:
    create: false
  # These two need the Prometheus operator's CRDs, and the labels that your Prometheus selects.
  serviceMonitor:
    enabled: false
    interval: ""
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

serviceAccount:
  create: true
  # By default, the Deployment's name.
  name: ""
  # For IRSA: eks.amazonaws.com/role-arn.
  annotations: {}

nameOverride: ""
fullnameOverride: ""
