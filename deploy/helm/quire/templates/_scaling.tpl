{{/* How many groups there are. */}}

{{- define "quire.minReplicas" }}{{ .Values.autoscaling.minReplicas | default .Values.replicas }}{{ end }}

{{/*
Takes the root, and the API version, kind and suffix of a set of pods. An autoscaler's count is
kept: to drop the field in an upgrade would cut the set to one.
*/}}
{{- define "quire.replicas" -}}
{{- $root := first . -}}
{{- if $root.Values.autoscaling.enabled -}}
{{- $installed := lookup (index . 1) (index . 2) $root.Release.Namespace (print (include "quire.name" $root) (last .)) -}}
{{- if $installed -}}
replicas: {{ max $installed.spec.replicas (include "quire.minReplicas" $root) }}
{{- end -}}
{{- else -}}
replicas: {{ $root.Values.replicas }}
{{- end -}}
{{- end }}
