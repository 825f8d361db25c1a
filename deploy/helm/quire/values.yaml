# docs/operate/deployment.md explains these values. A group is one scheduler and its workers.

# A Hugging Face id, or a folder that extraVolumeMounts provides.
model: HuggingFaceTB/SmolLM2-360M-Instruct
# Name a commit: pods that fetch a branch at different times may get different files.
revision: main
# The name that clients see, if not the model's.
servedModelName: ""

# cuda or cpu. It chooses the workers' image, and whether they ask for GPUs.
device: cuda
# statefulSets: all of a group's ranks are in one pod.
# leaderWorkerSet: they are in workers.pods pods. Needs LeaderWorkerSet 0.6 or later.
layout: statefulSets
# Groups. With autoscaling, the fewest.
replicas: 1

images:
  # An empty tag is the chart's appVersion.
  cpu: {repository: quire, tag: ""}
  cuda: {repository: quire-cuda, tag: ""}
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

scheduler:
  # Further flags of quire-scheduler, such as [--max-model-len=8192].
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: "1", memory: 1Gi}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

workers:
  # A group has pods x ranksPerPod tensor-parallel ranks.
  pods: 1
  ranksPerPod: 1
  # With device cuda, each pod asks for ranksPerPod of this, and tolerates its taint.
  gpuResource: nvidia.com/gpu
  runtimeClassName: ""
  # /dev/shm, through which a pod's ranks exchange data.
  sharedMemory: 2Gi
  # Further flags of `quire workers`, such as [--dtype=f16].
  extraArgs: []
  extraEnv: []
  # With device cpu, set limits too: threads and the KV pool follow them, or else the whole node.
  resources:
    requests: {cpu: "2", memory: 4Gi}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

service:
  # Another type needs apiKey or networkPolicy.clients.
  type: ClusterIP
  httpPort: 8000
  grpcPort: 50051
  annotations: {}
  # ClientIP keeps a client with one group, and so with its sessions and cached prefixes.
  sessionAffinity: None
  # Until a gRPC client is told to reconnect, which spreads load to new groups. 0 is never.
  maxConnectionAgeSeconds: 300

# For pods with IPv6 addresses, "::".
listenAddress: 0.0.0.0

shutdown:
  # A stopping pod first serves on for this long, while it is taken out of the Services.
  delaySeconds: 10
  # Then requests have this long to finish.
  drainSeconds: 60

# How long a container may take to answer its first probe. The scheduler first fetches the tokenizer.
startupSeconds: 600

log:
  level: info
  format: json

# Each of these three takes a value, or the name of a Secret that has it under `key`.
# One key, or a key on each line, each of which is a tenant. With neither, clients need no key.
apiKey: {value: "", existingSecret: "", key: api-key}
# With neither, one is generated, and kept across upgrades.
workerSecret: {value: "", existingSecret: "", key: worker-secret}
# For gated and private models.
hubToken: {value: "", existingSecret: "", key: hub-token}

tls:
  clients:
    # A Secret with tls.crt and tls.key. It turns TLS on for both client ports.
    existingSecret: ""
  workers:
    # Between a scheduler and its workers. Traffic between ranks stays plaintext.
    enabled: false
    # A Secret with tls.crt, tls.key and ca.crt. Without one, they are generated and kept.
    existingSecret: ""

# Where models are downloaded to. By default each pod has an emptyDir.
modelCache:
  # Any volume source, such as {persistentVolumeClaim: {claimName: models}}.
  volume: {}
  # Or a claim of the chart's own, which all pods share.
  claim:
    create: false
    size: 100Gi
    storageClassName: ""
    accessMode: ReadWriteMany

networkPolicy:
  enabled: true
  # Peers that may reach the client ports, Prometheus among them. Empty allows all.
  clients: []

disruptionBudget:
  enabled: true
  # Pods, of all groups together.
  maxUnavailable: 1

serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
  # Needed with tls.clients, in the Prometheus Operator's form: at least serverName.
  tlsConfig: {}

# Needs a custom metrics API, such as prometheus-adapter's, that has the gauges for the Service.
autoscaling:
  enabled: false
  # minReplicas: the fewest groups, if not `replicas`.
  maxReplicas: 4
  # Waiting requests a group.
  targetWaiting: 8
  # Running requests a group, or 0. It keeps busy groups whose queues are empty.
  targetRunning: 64
  behavior:
    scaleDown: {stabilizationWindowSeconds: 600}

# For all pods.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
serviceAccountName: ""
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# What the names of objects start with, if not the release's name and "quire".
fullnameOverride: ""
