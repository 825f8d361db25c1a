{{- /*
The metrics are sums over the Service, so the number of groups that they call for does not depend on
what is being scaled. That keeps the two StatefulSets in step.
*/ -}}
{{- if .Values.autoscaling.enabled }}
{{- $scaling := .Values.autoscaling }}
{{- $grouped := eq .Values.layout "leaderWorkerSet" }}
{{- range $suffix := ternary (list "-group") (list "-scheduler" "-worker") $grouped }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "quire.metadata" (list $ $suffix) | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: {{ ternary "leaderworkerset.x-k8s.io/v1" "apps/v1" $grouped }}
    kind: {{ ternary "LeaderWorkerSet" "StatefulSet" $grouped }}
    name: {{ include "quire.name" $ }}{{ $suffix }}
  minReplicas: {{ include "quire.minReplicas" $ }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    {{- range $gauge, $target := dict "quire_requests_waiting" $scaling.targetWaiting "quire_requests_running" $scaling.targetRunning }}
    {{- if $target }}
    - type: Object
      object:
        describedObject: {apiVersion: v1, kind: Service, name: {{ include "quire.name" $ | quote }}}
        metric: {name: {{ $gauge }}}
        target: {type: AverageValue, averageValue: {{ quote $target }}}
    {{- end }}
    {{- end }}
  {{- with $scaling.behavior }}
  behavior: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
