{{- /*
CRDs are templates because Helm never upgrades a chart's crds/ folder. Their own annotations keep them on
uninstall and rollback. Their text is data, and must not go through `tpl`.
*/ -}}
{{- /* A shadow reads the CRDs of the controller that it stands beside, and must not change them. */ -}}
{{- if and .Values.crds.install (not .Values.shadow) }}
{{- range (include "keelson.selection" . | fromJson).crds }}
---
{{ $.Files.Get (printf "files/crds/%s.%s.yaml" .plural .apiGroup) }}
{{- end }}
{{- else if not .Values.controller.enabled }}
{{- fail "with crds.install and controller.enabled both false, there is nothing to install" }}
{{- end }}
