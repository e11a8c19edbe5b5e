{{/* The rules for the chosen kinds of AWS services, and for what their references read, as JSON. */}}
{{- define "keelson.kindRules" -}}
{{- $plurals := dict }}{{ $reads := list }}{{ $rules := list }}{{ $verbs := .verbs -}}
{{- range .services -}}
  {{- $_ := set $plurals .apiGroup (append (get $plurals .apiGroup | default list) .plural) -}}
  {{- $reads = concat $reads (.reads | default list) -}}
{{- end -}}
{{- range $group, $resources := $plurals -}}
  {{- $statuses := list -}}
  {{- range $resources }}{{ $statuses = append $statuses (printf "%s/status" .) }}{{ end -}}
  {{- $rules = append $rules (dict "apiGroups" (list $group) "resources" $resources "verbs" $verbs.kind) -}}
  {{- $rules = append $rules (dict "apiGroups" (list $group) "resources" $statuses "verbs" $verbs.status) -}}
{{- end -}}
{{- range uniq $reads | sortAlpha -}}
  {{- $parts := splitn "." 2 . -}}
  {{- $rules = append $rules (dict "apiGroups" (list $parts._1) "resources" (list $parts._0) "verbs" $verbs.reference) -}}
{{- end -}}
{{- toJson $rules -}}
{{- end -}}

{{/* The rules of files/rbac.yaml that the values call for, as JSON: by namespace, with "" for the cluster. */}}
{{- define "keelson.rules" -}}
{{- $values := .Values }}{{ $own := .Release.Namespace -}}
{{- $file := .Files.Get "files/rbac.yaml" | fromYaml -}}
{{- $selection := include "keelson.selection" . | fromJson -}}
{{- $gates := $values.featureGates | default dict -}}
{{- $grants := list (list "" $file.crds) -}}

{{- if $selection.services -}}
  {{- $rules := include "keelson.kindRules" (dict "services" $selection.services "verbs" $file.verbs) | fromJsonArray -}}
  {{- $rules = concat $rules $file.events (ternary $file.fieldExport list (and $values.fieldExport.enabled (not $values.shadow))) -}}
  {{- range include "keelson.watchedNamespaces" . | splitList "," }}{{ $grants = append $grants (list . $rules) }}{{ end -}}
  {{- $grants = append $grants (list "" $file.namespaces) -}}
  {{- if $gates.IAMRoleSelector -}}
    {{- if $values.enableCARM }}{{ fail "enableCARM and featureGates.IAMRoleSelector exclude each other" }}{{ end -}}
    {{- $grants = append $grants (list "" $file.roleSelectors) -}}
  {{- else if or $values.enableCARM (kindIs "invalid" $values.enableCARM) -}}
    {{- $grants = append $grants (list $own $file.accountMap) -}}
    {{- if $gates.TeamLevelCARM }}{{ $grants = append $grants (list $own $file.teamMap) }}{{ end -}}
  {{- end -}}
{{- end -}}

{{- if has "autoscaler" $selection.groups -}}
  {{- $grants = append $grants (list "" (concat $file.autoscaler $file.events)) -}}
  {{- $grants = append $grants (list $own $file.learnedCapacity) -}}
  {{- range $rule := $file.mirrors -}}
    {{- range $selection.services -}}
      {{- if and (has .apiGroup $rule.apiGroups) (has .plural $rule.resources) -}}
        {{- $grants = append $grants (list $own (list (set (deepCopy $rule) "resources" (list .plural)))) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- if and $values.leaderElection.enabled (not $values.shadow) -}}
  {{- $grants = append $grants (list ($values.leaderElection.namespace | default $own) $file.lease) -}}
{{- end -}}

{{- if and (dig "detect" true ($values.rivals | default dict)) (not $values.shadow) -}}
  {{- $grants = append $grants (list "" $file.rivals) -}}
{{- end -}}

{{- $byNamespace := dict -}}
{{- range $grants -}}
  {{- $rules := last . -}}
  {{- if $values.shadow }}{{ $rules = include "keelson.reads" $rules | fromJsonArray }}{{ end -}}
  {{- $_ := set $byNamespace (first .) (concat (get $byNamespace (first .) | default list) $rules | uniq) -}}
{{- end -}}
{{- toJson $byNamespace -}}
{{- end -}}

{{/* Rules without the verbs that write, as JSON. */}}
{{- define "keelson.reads" -}}
{{- $rules := list -}}
{{- range $rule := . -}}
  {{- $verbs := list -}}
  {{- range $rule.verbs }}{{ if has . (list "get" "list" "watch") }}{{ $verbs = append $verbs . }}{{ end }}{{ end -}}
  {{- if $verbs }}{{ $rules = append $rules (set (deepCopy $rule) "verbs" $verbs) }}{{ end -}}
{{- end -}}
{{- toJson $rules -}}
{{- end -}}
