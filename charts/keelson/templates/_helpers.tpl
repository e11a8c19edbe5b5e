{{- define "keelson.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "keelson.fullname" -}}
{{- $name := include "keelson.name" . -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "keelson.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "keelson.fullname" .) -}}
{{- else -}}
{{- required "serviceAccount.name is required when serviceAccount.create is false" .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{/* A Deployment's selector cannot change, so neither can these. */}}
{{- define "keelson.selectorLabels" -}}
app.kubernetes.io/name: {{ include "keelson.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "keelson.labels" -}}
{{ include "keelson.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end -}}

{{- define "keelson.metadata" -}}
{{- include "keelson.metadataWith" (list . dict) -}}
{{- end -}}

{{/* Takes the context and more labels. */}}
{{- define "keelson.metadataWith" -}}
{{- $root := first . -}}
name: {{ include "keelson.fullname" $root | quote }}
namespace: {{ quote $root.Release.Namespace }}
labels:
  {{- merge (include "keelson.labels" $root | fromYaml) (last . | default dict) | toYaml | nindent 2 }}
{{- end -}}

{{/* A map as a=1,b=2. */}}
{{- define "keelson.pairs" -}}
{{- $pairs := list -}}
{{- range $key, $value := . -}}
{{- $pairs = append $pairs (printf "%s=%v" $key $value) -}}
{{- end -}}
{{- join "," $pairs -}}
{{- end -}}

{{/* The flags of `keelson run`. A value that is null or empty gives none. */}}
{{- define "keelson.args" -}}
{{- $values := .Values -}}
{{- /* `helm upgrade --reuse-values` brings no defaults for values that the older chart lacked. */ -}}
{{- $rivals := $values.rivals | default dict -}}
{{- $tenancy := $values.tenancy | default dict -}}
{{- if and $tenancy.trustedNamespaces (not $tenancy.strict) }}{{ fail "tenancy.trustedNamespaces needs tenancy.strict" }}{{ end -}}
{{- $flags := dict
  "cluster-name" (required "settings.clusterName is required: add --set settings.clusterName=<the EKS cluster's name>" $values.settings.clusterName)
  "aws-region" (required "aws.region is required: add --set aws.region=<a region such as us-east-1>" $values.aws.region)
  "aws-endpoint-url" $values.aws.endpoint_url
  "aws-identity-endpoint-url" $values.aws.identity_endpoint_url
  "allow-unsafe-aws-endpoint-urls" $values.aws.allow_unsafe_aws_endpoint_urls
  "http-client-timeout" $values.aws.http_client_timeout
  "groups" (join "," (include "keelson.selection" . | fromJson).groups)
  "watch-namespace" (include "keelson.watchedNamespaces" .)
  "watch-selectors" $values.watchSelectors
  "enable-carm" $values.enableCARM
  "enable-cross-namespace" $values.enableCrossNamespace
  "feature-gates" (include "keelson.pairs" $values.featureGates)
  "reconcile-resources" (join "," $values.reconcile.resources)
  "reconcile-resource-resync-seconds" (include "keelson.pairs" $values.reconcile.resourceResyncPeriods)
  "reconcile-resource-max-concurrent-syncs" (include "keelson.pairs" $values.reconcile.resourceMaxConcurrentSyncs)
  "detect-rivals" (dig "detect" true $rivals | ternary "" "false")
  "ignore-rivals-in" (join "," $rivals.ignoredNamespaces)
  "leader-election-namespace" $values.leaderElection.namespace
  "enable-development-logging" $values.log.enable_development_logging
  "healthz-addr" (printf "0.0.0.0:%d" (int $values.deployment.healthProbePort))
  "metrics-addr" (printf "0.0.0.0:%d" (int $values.deployment.containerPort))
  "log-level" $values.log.level
  "deletion-policy" $values.deletionPolicy
  "max-deletions" $values.maxDeletions
  "strict-tenancy" ($tenancy.strict | default "")
  "trusted-namespaces" (join "," $tenancy.trustedNamespaces)
  "enable-field-export-reconciler" $values.fieldExport.enabled
  "reconcile-default-resync-seconds" $values.reconcile.defaultResyncPeriod
  "reconcile-default-max-concurrent-syncs" $values.reconcile.defaultMaxConcurrentSyncs
  "consistency-window-seconds" $values.reconcile.consistencyWindow
  "cluster-endpoint" $values.settings.clusterEndpoint
  "cluster-ca-bundle" $values.settings.clusterCABundle
  "batch-idle-duration" $values.settings.batchIdleDuration
  "batch-max-duration" $values.settings.batchMaxDuration
  "steer-pods" $values.settings.steerPods
  "preference-policy" $values.settings.preferencePolicy
  "min-values-policy" $values.settings.minValuesPolicy
  "interruption-queue" $values.settings.interruptionQueue
  "enable-zonal-shift" $values.settings.enableZonalShift
  "eks-control-plane" $values.settings.eksControlPlane
  "disable-dry-run" $values.settings.disableDryRun
  "ami-refresh-interval" $values.settings.amiRefreshInterval
  "subnet-refresh-interval" $values.settings.subnetRefreshInterval
  "price-table" (empty $values.settings.priceTable | ternary "" "/etc/keelson/prices/prices.csv")
  "vm-memory-overhead-percent" $values.settings.vmMemoryOverheadPercent
  "reserved-enis" $values.settings.reservedENIs
-}}
- run
{{- range $flag, $value := $flags }}
{{- if not (or (kindIs "invalid" $value) (eq (toString $value) "")) }}
- {{ printf "--%s=%v" $flag $value | quote }}
{{- end }}
{{- end }}
{{- if kindIs "slice" $values.resourceTags }}
{{- /* Kubernetes would read $(NAME) in a tag as a variable, and $$ as $. */}}
- {{ join "," $values.resourceTags | replace "$" "$$" | printf "--resource-tags=%s" | quote }}
{{- end }}
{{- if $values.settings.isolatedVPC }}
- --isolated-vpc
{{- end }}
{{- if $values.shadow }}
- --shadow
{{- end }}
{{- if not $values.leaderElection.enabled }}
- --disable-leader-election
{{- end }}
{{- end -}}

{{/*
The user's affinity, with every term of it kept off the nodes of NodePools. A controller that drained
its own node would have nothing left to launch another.
*/}}
{{- define "keelson.affinity" -}}
{{- $affinity := deepCopy (.Values.deployment.affinity | default dict) -}}
{{- $key := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- $nodes := $affinity.nodeAffinity | default dict -}}
{{- $terms := dig $key "nodeSelectorTerms" list $nodes | default (list dict) -}}
{{- $offPools := dict "key" "karpenter.sh/nodepool" "operator" "DoesNotExist" -}}
{{- range $term := $terms -}}
{{- $_ := set $term "matchExpressions" (append ($term.matchExpressions | default list) $offPools) -}}
{{- end -}}
{{- set $affinity "nodeAffinity" (set $nodes $key (dict "nodeSelectorTerms" $terms)) | toYaml -}}
{{- end -}}

{{/* The user's constraints. One without a selector counts the pods of the same rollout. */}}
{{- define "keelson.spread" -}}
{{- $constraints := deepCopy .Values.deployment.topologySpreadConstraints -}}
{{- range $constraints -}}
{{- if not .labelSelector -}}
{{- $_ := set . "labelSelector" (dict "matchLabels" (include "keelson.selectorLabels" $ | fromYaml)) -}}
{{- $_ := set . "matchLabelKeys" (.matchLabelKeys | default (list "pod-template-hash")) -}}
{{- end -}}
{{- end -}}
{{- toYaml $constraints -}}
{{- end -}}

{{/* The variables that send AWS calls through a proxy. */}}
{{- define "keelson.proxyEnv" -}}
{{- $proxy := .Values.proxy -}}
{{- if and $proxy.url $proxy.secretName -}}
{{- fail "proxy.url and proxy.secretName exclude each other" -}}
{{- end -}}
{{- if and (regexMatch "\\.svc(\\.cluster\\.local)?\\.?(:[0-9]+)?/?$" ($proxy.url | default "")) (eq (toString .Values.deployment.dnsPolicy) "Default") -}}
{{- fail "proxy.url names a Service, which only deployment.dnsPolicy: ClusterFirst can resolve" -}}
{{- end -}}
{{- if or $proxy.url $proxy.secretName -}}
- name: HTTPS_PROXY
  {{- if $proxy.url }}
  value: {{ replace "$" "$$" $proxy.url | quote }}
  {{- else }}
  valueFrom:
    secretKeyRef:
      name: {{ quote $proxy.secretName }}
      key: {{ quote $proxy.secretKey }}
  {{- end }}
{{- with $proxy.noProxy }}
- name: NO_PROXY
  value: {{ join "," . | quote }}
{{- end }}
{{- else if $proxy.noProxy -}}
{{- fail "proxy.noProxy needs proxy.url or proxy.secretName" -}}
{{- end -}}
{{- end -}}
