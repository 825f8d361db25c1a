{{- if eq .Values.layout "leaderWorkerSet" }}
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  {{- include "quire.metadata" (list . "-group") | nindent 2 }}
spec:
  {{- include "quire.replicas" (list . "leaderworkerset.x-k8s.io/v1" "LeaderWorkerSet" "-group") | nindent 2 }}
  {{- /* LeaderReady would deadlock: a scheduler is ready only after its workers have joined. */}}
  startupPolicy: LeaderCreated
  networkConfig: {subdomainPolicy: Shared}
  leaderWorkerTemplate:
    size: {{ add1 .Values.workers.pods }}
    {{- /* The default would restart the scheduler with a worker, and so end its streams. */}}
    restartPolicy: None
    leaderTemplate:
      {{- include "quire.schedulerPod" . | nindent 6 }}
    workerTemplate:
      {{- include "quire.workerPod" . | nindent 6 }}
{{- end }}
