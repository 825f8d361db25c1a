{{- /* Group i is pod i of each StatefulSet. */ -}}
{{- if eq .Values.layout "statefulSets" }}
{{- range $role := list "scheduler" "worker" }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "quire.metadata" (list $ (print "-" $role)) | nindent 2 }}
spec:
  {{- include "quire.replicas" (list $ "apps/v1" "StatefulSet" (print "-" $role)) | nindent 2 }}
  serviceName: {{ include "quire.podService" $ }}
  {{- /* No group waits for another to be ready. */}}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include (printf "quire.%sSelector" $role) $ | nindent 6 }}
  template:
    {{- include (printf "quire.%sPod" $role) $ | nindent 4 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "quire.metadata" (list . "-pods") | nindent 2 }}
spec:
  clusterIP: None
  {{- /* A scheduler is ready only after its workers have found it. */}}
  publishNotReadyAddresses: true
  selector:
    {{- include "quire.selector" . | nindent 4 }}
  ports:
    - {name: workers, port: {{ include "quire.workerPort" . }}}
{{- end }}
