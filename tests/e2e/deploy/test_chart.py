"""The Helm chart as text: Kubernetes' schemas, how its objects refer to each other, bad values."""

import re

import kubernetes_validate
import pytest
import yaml

from tests.e2e.harness.chart import CHART, NAMESPACE, Release, helm, selects

# It runs none of the programs.
pytestmark = pytest.mark.release_only

OLDEST_AND_NEWEST = ["1.28", "1.37"]

PLACEMENT = {
    "extraArgs": ["--log-level=warning"],
    "extraEnv": [{"name": "NCCL_DEBUG", "value": "INFO"}],
    "podLabels": {"team": "7"},
    "podAnnotations": {"note": "a: b"},
    "nodeSelector": {"pool": "true"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
    "topologySpreadConstraints": [
        {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
    ],
}
EVERYTHING = {
    "servedModelName": "a: #b",
    "images": {"cuda": {"repository": "example.com/cuda", "tag": "1"}, "pullSecrets": ["pull"]},
    "scheduler": PLACEMENT,
    "workers": PLACEMENT | {"ranksPerPod": 4, "runtimeClassName": "nvidia"},
    "service": {"type": "LoadBalancer", "httpPort": 443, "annotations": {"a": "1"}},
    "listenAddress": "::",
    "apiKey": {"value": "key"},
    "workerSecret": {"existingSecret": "mine", "key": "joining"},
    "hubToken": {"existingSecret": "mine"},
    "tls": {"clients": {"existingSecret": "front"}, "workers": {"enabled": True}},
    "modelCache": {"claim": {"create": True, "storageClassName": "shared"}},
    "networkPolicy": {"clients": [{"namespaceSelector": {"matchLabels": {"gateway": "yes"}}}]},
    "disruptionBudget": {"maxUnavailable": "25%"},
    "serviceMonitor": {"enabled": True, "labels": {"a": "b"}, "tlsConfig": {"serverName": "q"}},
    "autoscaling": {"enabled": True},
    "extraVolumes": [{"name": "templates", "configMap": {"name": "templates"}}],
    "extraVolumeMounts": [{"name": "templates", "mountPath": "/templates"}],
    "serviceAccountName": "quire",
    "priorityClassName": "serving",
}
ACROSS_NODES = {"layout": "leaderWorkerSet", "workers": {"pods": 2, "ranksPerPod": 8}}
VARIANTS = {
    "default": {},
    "least": {
        "device": "cpu",
        "scheduler": {"resources": None},
        "workers": {"resources": None},
        "service": {"maxConnectionAgeSeconds": 0},
        "shutdown": {"delaySeconds": 0},
        "modelCache": {"volume": {"persistentVolumeClaim": {"claimName": "models"}}},
        "networkPolicy": {"enabled": False},
        "disruptionBudget": {"enabled": False},
    },
    "across-nodes": ACROSS_NODES | {"replicas": 2},
    "everything": EVERYTHING,
    "everything-across-nodes": EVERYTHING | ACROSS_NODES,
}


@pytest.fixture(scope="module")
def releases():
    return {name: Release(values) for name, values in VARIANTS.items()}


def pod_templates_of(leader_worker_set):
    templates = leader_worker_set["spec"]["leaderWorkerTemplate"]
    return [
        {"apiVersion": "v1", "kind": "PodTemplate", "template": templates[name]}
        for name in ("leaderTemplate", "workerTemplate")
    ]


@pytest.mark.parametrize("version", OLDEST_AND_NEWEST)
def test_every_object_fits_kubernetes_schema(releases, version):
    """Kubernetes has none for the two custom kinds, but has for the pods inside one of them."""
    objects = [item for release in releases.values() for item in release.objects]
    for item in {repr(item): item for item in objects}.values():
        assert item["metadata"]["namespace"] == NAMESPACE
        if item["kind"] == "LeaderWorkerSet":
            for template in pod_templates_of(item):
                kubernetes_validate.validate(template, version, strict=True)
        elif item["kind"] != "ServiceMonitor":
            kubernetes_validate.validate(item, version, strict=True)


def test_the_schemas_would_notice_a_misspelt_field():
    (stateful_set, _) = Release({}).all("StatefulSet")
    stateful_set["spec"]["template"]["spec"]["containers"][0]["readynessProbe"] = {}
    with pytest.raises(kubernetes_validate.ValidationError, match="readynessProbe"):
        kubernetes_validate.validate(stateful_set, OLDEST_AND_NEWEST[0], strict=True)


def test_helm_lint_passes():
    result = helm("lint", "--strict", values=EVERYTHING)
    assert result.returncode == 0, result.stdout


def test_the_charts_version_is_the_programs(programs):
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert programs.quire("--version").stdout.split() == ["quire", chart["appVersion"]]


def test_only_workers_have_gpus_and_one_value_takes_them_away(releases):
    def gpus_and_images(release):
        containers = [pod.container for pod in release.pods()]
        return [
            (each["resources"].get("limits", {}).get("nvidia.com/gpu"), each["image"].split(":")[0])
            for each in containers
        ]

    assert gpus_and_images(releases["default"]) == [(None, "quire"), (1, "quire-cuda")]
    assert gpus_and_images(Release({"device": "cpu"})) == [(None, "quire")] * 2
    group = [(None, "quire"), (8, "quire-cuda"), (8, "quire-cuda")]
    assert gpus_and_images(releases["across-nodes"]) == group * 2


def test_a_group_neither_waits_for_its_scheduler_nor_restarts_it(releases):
    spec = releases["across-nodes"].get("LeaderWorkerSet", "quire-group")["spec"]
    assert spec["startupPolicy"] == "LeaderCreated"
    assert spec["leaderWorkerTemplate"]["restartPolicy"] == "None"


@pytest.mark.parametrize("variant", VARIANTS)
def test_selectors_and_names_find_what_they_should(releases, variant):
    release = releases[variant]

    def selected(selector):
        return [pod for pod in release.pods() if selects(selector, pod.labels)]

    names = [service["metadata"]["name"] for service in release.services()]
    assert len(set(names)) == len(names)
    for name in ("quire", "quire-headless"):
        spec = release.get("Service", name)["spec"]
        assert selected(spec["selector"]) == release.pods("scheduler")
        assert not spec.get("publishNotReadyAddresses")
    for budget in release.all("PodDisruptionBudget"):
        assert selected(budget["spec"]["selector"]["matchLabels"]) == release.pods()
    for monitor in release.all("ServiceMonitor"):
        selector = monitor["spec"]["selector"]["matchLabels"]
        # A second Service would have each scheduler scraped, and counted, twice.
        found = [s for s in release.all("Service") if selects(selector, s["metadata"]["labels"])]
        assert found == [release.get("Service", "quire")]


@pytest.mark.parametrize("variant", ["everything", "everything-across-nodes"])
def test_autoscalers_scale_whole_groups_alike(releases, variant):
    release = releases[variant]
    specs = [dict(scaler["spec"]) for scaler in release.all("HorizontalPodAutoscaler")]
    references = [spec.pop("scaleTargetRef") for spec in specs]
    targets = [release.get(target["kind"], target["name"]) for target in references]
    assert targets == release.all("StatefulSet") + release.all("LeaderWorkerSet")
    assert not [target for target in targets if "replicas" in target["spec"]]
    assert all(spec == specs[0] for spec in specs)


@pytest.mark.parametrize("layout", ["statefulSets", "leaderWorkerSet"])
@pytest.mark.parametrize(
    ("replicas", "scaling", "fewest"),
    [(1, {}, 1), (4, {}, 4), (1, {"minReplicas": 2}, 2), (3, {"minReplicas": 3}, 3)],
)
def test_autoscaling_keeps_the_groups_that_were_asked_for(layout, replicas, scaling, fewest):
    values = {"layout": layout, "replicas": replicas, "autoscaling": scaling | {"enabled": True}}
    scalers = Release(values).all("HorizontalPodAutoscaler")
    assert {scaler["spec"]["minReplicas"] for scaler in scalers} == {fewest}


def test_a_file_of_keys_arrives_whole():
    keys = "# Two tenants\r\nbarley\r\nsesame\r\n"
    assert Release({"apiKey": {"value": keys}}).secret("quire", "api-key") == keys.encode()


def test_a_secret_is_only_in_secrets_and_reaches_only_the_pods_that_need_it():
    secrets = {name: {"value": f"hush-{name}"} for name in ("apiKey", "workerSecret", "hubToken")}
    release = Release(secrets | {"tls": {"workers": {"enabled": True}}})
    assert "hush" not in repr(release.objects)

    def files(role):
        (pod,) = release.pods(role)
        (sources,) = [v["projected"]["sources"] for v in pod.spec["volumes"] if "projected" in v]
        entries = [(s["secret"]["name"], i["key"]) for s in sources for i in s["secret"]["items"]]
        lines = [release.secret(*entry).decode().splitlines()[0] for entry in entries]
        return {re.sub("-----|BEGIN |RSA ", "", line) for line in lines}

    assert files("worker") == {"hush-workerSecret", "hush-hubToken", "CERTIFICATE"}
    assert files("scheduler") == files("worker") | {"hush-apiKey", "PRIVATE KEY"}


def test_a_generated_secret_is_random_and_restarts_no_pod(releases):
    first, second = releases["default"], Release({})
    assert first.secret("quire", "worker-secret") != second.secret("quire", "worker-secret")
    assert first.all("StatefulSet") == second.all("StatefulSet")


def test_a_change_replaces_a_groups_pods_together_and_scaling_replaces_none(releases):
    def changed(values):
        pairs = zip(
            *(r.all("StatefulSet") for r in (releases["default"], Release(values))), strict=True
        )
        return [old["spec"]["template"] != new["spec"]["template"] for old, new in pairs]

    assert changed({"workers": {"extraArgs": ["--dtype=f16"]}}) == [True, True]
    assert changed({"workerSecret": {"value": "another"}}) == [True, True]
    assert changed({"replicas": 3}) == [False, False]


def test_pods_have_time_to_leave_the_services_and_then_to_drain():
    for pod in Release({"shutdown": {"delaySeconds": 20, "drainSeconds": 300}}).pods():
        assert pod.container["lifecycle"]["preStop"]["exec"]["command"] == ["sleep", "20"]
        assert pod.spec["terminationGracePeriodSeconds"] > 320


def test_long_release_names_stay_apart_and_leave_room_for_suffixes():
    first, second = (Release({}, name="a" * 52 + letter).pods()[0] for letter in "bc")
    assert first.name != second.name
    # A StatefulSet's name, a dash and a hash of ten characters make a label.
    assert len(first.name.removesuffix("-0")) + 11 <= 63


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"device": "gpu"}, "device"),
        ({"replica": 2}, "replica"),
        ({"model": ""}, "model"),
        ({"workers": {"ranksPerPod": 0}}, "ranksPerPod"),
        ({"workers": {"sharedMemory": "2GB"}}, "sharedMemory"),
        ({"workers": {"pods": 2}}, "needs layout=leaderWorkerSet"),
        ({"workers": {"ranksPerPod": 1025}}, "at most 1024"),
        ({"workers": {"resources": {"limits": {"nvidia.com/gpu": 2}}}}, "workers.ranksPerPod"),
        ({"scheduler": {"extraArgs": ["--tp=2"]}}, "--tp, which the chart sets"),
        ({"scheduler": {"extraArgs": ["--api-key", "k"]}}, "see apiKey"),
        ({"apiKey": {"value": "k", "existingSecret": "s"}}, "apiKey.existingSecret, not both"),
        ({"tls": {"workers": {"existingSecret": "s"}}}, "tls.workers.enabled"),
        ({"modelCache": {"volume": {"emptyDir": {}}, "claim": {"create": True}}}, "not both"),
        ({"service": {"httpPort": 50051}}, "must differ"),
        ({"autoscaling": {"minReplicas": 5}}, "above autoscaling.maxReplicas"),
        (EVERYTHING | {"serviceMonitor": {"enabled": True}}, "serviceMonitor.tlsConfig"),
        ({"replicas": 5, "autoscaling": {"enabled": True}}, "from 1 to autoscaling.maxReplicas"),
        ({"replicas": 0, "autoscaling": {"enabled": True}}, "from 1 to autoscaling.maxReplicas"),
        ({"replicas": 4, "autoscaling": {"enabled": True, "minReplicas": 1}}, "not both"),
        ({"apiKey": {"key": "sesame"}}, "apiKey.existingSecret, which is not set"),
        ({"service": {"type": "LoadBalancer"}}, "set apiKey"),
        ({"service": {"type": "NodePort"}}, "set apiKey"),
        ({"networkPolicy": {"enabled": False, "clients": [{}]}}, "needs networkPolicy.enabled"),
        ({"serviceMonitor": {"tlsConfig": {"serverName": "q"}}}, "needs tls.clients"),
        ({"modelCache": {"claim": {"storageClassName": "s"}}}, "needs modelCache.claim.create"),
        ({"model": "/models/m", "revision": "abc"}, "model is a folder"),
        ({"extraEnv": [{"name": "QUIRE_WORKER_SECRET", "value": "s"}]}, "see workerSecret"),
        (EVERYTHING | {"extraEnv": [{"name": "QUIRE_API_KEY", "value": "k"}]}, "see apiKey"),
        (EVERYTHING | {"workers": {"extraEnv": [{"name": "HF_TOKEN"}]}}, "see hubToken"),
        (EVERYTHING | {"scheduler": {"extraArgs": ["--api-key-file=k"]}}, "see apiKey"),
        ({"workers": {"podLabels": {"app.kubernetes.io/name": "n"}}}, "finds its pods"),
        ({"fullnameOverride": "7b.chat"}, "cannot name a Service"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, words):
    result = helm("template", "quire", values=values)
    assert result.returncode != 0
    assert words in result.stderr
