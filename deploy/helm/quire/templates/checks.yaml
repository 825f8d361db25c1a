{{- /* Refuses what values.schema.json cannot explain. It renders nothing. */ -}}

{{- if not (regexMatch "^[a-z]([-a-z0-9]*[a-z0-9])?$" (include "quire.name" .)) }}
{{- fail (printf "%q cannot name a Service: set fullnameOverride to a letter followed by lower-case letters, digits and dashes" (include "quire.name" .)) }}
{{- end }}

{{- if and (gt (int .Values.workers.pods) 1) (ne .Values.layout "leaderWorkerSet") }}
{{- fail "workers.pods above 1 needs layout=leaderWorkerSet; for more groups, set replicas" }}
{{- end }}

{{- if gt (include "quire.ranks" . | int) 1024 }}
{{- fail "workers.pods x workers.ranksPerPod must be at most 1024" }}
{{- end }}

{{- range $kind, $amounts := .Values.workers.resources }}
{{- if and (kindIs "map" $amounts) (hasKey $amounts $.Values.workers.gpuResource) }}
{{- fail (printf "leave %s out of workers.resources.%s: the chart asks for workers.ranksPerPod of them" $.Values.workers.gpuResource $kind) }}
{{- end }}
{{- end }}

{{- range $name, $secret := pick .Values "apiKey" "workerSecret" "hubToken" }}
{{- if and $secret.value $secret.existingSecret }}
{{- fail (printf "set %s.value or %s.existingSecret, not both" $name $name) }}
{{- end }}
{{- if and (ne $secret.key (kebabcase $name)) (not $secret.existingSecret) }}
{{- fail (printf "%s.key names an entry of %s.existingSecret, which is not set" $name $name) }}
{{- end }}
{{- end }}

{{- if and .Values.tls.workers.existingSecret (not .Values.tls.workers.enabled) }}
{{- fail "tls.workers.existingSecret needs tls.workers.enabled=true" }}
{{- end }}

{{- if and .Values.modelCache.claim.create .Values.modelCache.volume }}
{{- fail "set modelCache.volume or modelCache.claim.create, not both" }}
{{- end }}

{{- if and .Values.modelCache.claim.storageClassName (not .Values.modelCache.claim.create) }}
{{- fail "modelCache.claim.storageClassName needs modelCache.claim.create=true" }}
{{- end }}

{{- if and (hasPrefix "/" .Values.model) (ne .Values.revision "main") }}
{{- fail "revision is for a Hugging Face id, and model is a folder" }}
{{- end }}

{{- if eq (int .Values.service.httpPort) (int .Values.service.grpcPort) }}
{{- fail "service.httpPort and service.grpcPort must differ" }}
{{- end }}

{{- if gt (int .Values.autoscaling.minReplicas) (int .Values.autoscaling.maxReplicas) }}
{{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" }}
{{- end }}

{{- if .Values.autoscaling.enabled }}
{{- $fewest := include "quire.minReplicas" . | int }}
{{- if not (has (int .Values.replicas) (list 1 $fewest)) }}
{{- fail "with autoscaling, replicas is the fewest groups: set it or autoscaling.minReplicas, not both" }}
{{- end }}
{{- if or (lt $fewest 1) (gt $fewest (int .Values.autoscaling.maxReplicas)) }}
{{- fail "with autoscaling, replicas must be from 1 to autoscaling.maxReplicas" }}
{{- end }}
{{- end }}

{{- if and .Values.serviceMonitor.tlsConfig (not .Values.tls.clients.existingSecret) }}
{{- fail "serviceMonitor.tlsConfig needs tls.clients.existingSecret: without it the ports are plaintext" }}
{{- end }}

{{- /* Who is let in. */}}
{{- $keyed := or .Values.apiKey.value .Values.apiKey.existingSecret }}
{{- if and .Values.networkPolicy.clients (not .Values.networkPolicy.enabled) }}
{{- fail "networkPolicy.clients needs networkPolicy.enabled=true" }}
{{- end }}

{{- if and (has .Values.service.type (list "NodePort" "LoadBalancer")) (not $keyed) (not .Values.networkPolicy.clients) }}
{{- fail (printf "service.type=%s would let in anyone outside the cluster: set apiKey, or name the clients in networkPolicy.clients" .Values.service.type) }}
{{- end }}

{{- if and .Values.serviceMonitor.enabled .Values.tls.clients.existingSecret (not .Values.serviceMonitor.tlsConfig) }}
{{- fail "with tls.clients, set serviceMonitor.tlsConfig: Prometheus dials pods by address, so it needs at least serverName" }}
{{- end }}

{{- /* Other objects depend on these flags and variables. */}}
{{- $owners := dict
  "--tp" "workers.pods and workers.ranksPerPod"
  "--ranks" "workers.pods and workers.ranksPerPod"
  "--scheduler" "layout"
  "--device" "device"
  "--revision" "revision"
  "--host" "listenAddress"
  "--worker-listen" "listenAddress"
  "--health-host" "listenAddress"
  "--health-port" "listenAddress"
  "--http-port" "service.httpPort"
  "--grpc-port" "service.grpcPort"
  "--drain-timeout" "shutdown.drainSeconds"
  "--api-key" "apiKey"
  "--tls-cert" "tls.clients"
  "--tls-key" "tls.clients"
  "--worker-tls-cert" "tls.workers"
  "--worker-tls-key" "tls.workers"
  "--scheduler-ca" "tls.workers"
  "--worker-secret-file" "workerSecret"
  "QUIRE_WORKER_SECRET" "workerSecret" }}
{{- /* With these, one of two settings would be passed over. */}}
{{- if $keyed }}
{{- $owners = merge $owners (dict "--api-key-file" "apiKey" "QUIRE_API_KEY" "apiKey") }}
{{- end }}
{{- if or .Values.hubToken.value .Values.hubToken.existingSecret }}
{{- $owners = merge $owners (dict "HF_TOKEN" "hubToken" "HF_TOKEN_PATH" "hubToken") }}
{{- end }}
{{- if .Values.servedModelName }}
{{- $owners = set $owners "--served-model-name" "servedModelName" }}
{{- end }}
{{- range $name, $role := pick .Values "scheduler" "workers" }}
{{- range concat (default list $.Values.extraEnv) (default list $role.extraEnv) }}
{{- if hasKey $owners (toString .name) }}
{{- fail (printf "extraEnv has %s, which the chart sets: see %s" .name (get $owners .name)) }}
{{- end }}
{{- end }}
{{- range $label, $_ := include "quire.workerSelector" $ | fromYaml }}
{{- if hasKey (default dict $role.podLabels) $label }}
{{- fail (printf "%s.podLabels has %s, by which the chart finds its pods" $name $label) }}
{{- end }}
{{- end }}
{{- range $role.extraArgs }}
{{- $flag := splitList "=" . | first }}
{{- if hasKey $owners $flag }}
{{- fail (printf "%s.extraArgs has %s, which the chart sets: see %s" $name $flag (get $owners $flag)) }}
{{- end }}
{{- end }}
{{- end }}
