"""The commands, environment, probes and policies that the chart renders, run for real."""

import contextlib
import http.client
import json
import socket
import ssl

import pytest

from tests.e2e.harness import api
from tests.e2e.harness.certificates import make_identity
from tests.e2e.harness.chart import NAMESPACE, Release
from tests.e2e.harness.cluster import cluster
from tests.e2e.harness.process import PATIENCE_SECONDS, frozen, status_number
from tests.e2e.harness.server import Server, open_channel

pytestmark = pytest.mark.release_only

PROBES = ["startupProbe", "livenessProbe", "readinessProbe"]
SERVICE_NAME = f"quire.{NAMESPACE}.svc"
REQUEST = api.greedy("Hello", 8)


@pytest.fixture
def render(models):
    def release(**values):
        model = {
            "device": "cpu",
            "model": "/model",
            "servedModelName": "tiny: #1",
            "extraVolumes": [{"name": "model", "hostPath": {"path": str(models["llama"])}}],
            "extraVolumeMounts": [{"name": "model", "mountPath": "/model"}],
            "shutdown": {"delaySeconds": 0, "drainSeconds": PATIENCE_SECONDS},
        }
        return Release(model | values)

    return release


@pytest.fixture
def local_answer(programs, models):
    def answer(ranks):
        with programs.serve(models["llama"], "--tp", ranks) as server:
            return server.generate(REQUEST)

    return answer


def call_over_tls(endpoint, identity, path, body=None, key=None):
    context = ssl.create_default_context(cafile=identity.cert)
    with contextlib.closing(http.client.HTTPConnection(SERVICE_NAME)) as connection:
        plain = socket.create_connection(endpoint, PATIENCE_SECONDS)
        connection.sock = context.wrap_socket(plain, server_hostname=SERVICE_NAME)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def wait_until_ready(*containers):
    for probe in PROBES:
        for container in containers:
            container.wait_for(probe)
    assert all(status_number(container.first_pid, "Uid") != 0 for container in containers)


def test_two_groups_with_their_ranks_in_one_pod(render, programs, local_answer, tmp_path):
    release = render(
        replicas=2,
        workers={"ranksPerPod": 2},
        apiKey={"existingSecret": "mine", "key": "for-clients"},
        hubToken={"value": "unused"},
        tls={"clients": {"existingSecret": "front"}, "workers": {"enabled": True}},
        serviceMonitor={"enabled": True, "tlsConfig": {"serverName": SERVICE_NAME}},
    )
    release.add_secret("mine", {"for-clients": b"# Two tenants\nbarley\nsesame\n"})
    identity = make_identity(tmp_path, "quire", f"DNS:{SERVICE_NAME}")
    pair = {"tls.crt": identity.cert.read_bytes(), "tls.key": identity.key.read_bytes()}
    release.add_secret("front", pair)
    expected = local_answer(2).choices[0].text
    body = {"model": "tiny: #1", "prompt": "Hello", "max_tokens": 8, "temperature": 0}

    with cluster(release, programs.folder) as nodes:

        def complete(scheduler, service="quire", key="sesame"):
            endpoint = nodes.endpoint(service, "http", scheduler)
            request = body | {"ignore_eos": True}
            return call_over_tls(endpoint, identity, "/v1/completions", request, key)

        # These begin before their scheduler has a name.
        second_workers = nodes.start(release.pods("worker")[1])
        second_workers.wait_for("startupProbe")
        first, second = map(nodes.start, release.pods("scheduler"))
        wait_until_ready(second, second_workers)
        first.wait_for("startupProbe")
        assert first.passes("livenessProbe")
        assert not first.passes("readinessProbe")
        wait_until_ready(first, nodes.start(release.pods("worker")[0]))

        for scheduler, service in [(first, "quire"), (second, "quire-headless")]:
            status, text = complete(scheduler, service)
            assert status == 200, text
            assert json.loads(text)["choices"][0]["text"] == expected
        assert complete(first, key="barley")[0] == 200
        assert complete(first, key="other")[0] == 401

        (scrape,) = release.get("ServiceMonitor", "quire")["spec"]["endpoints"]
        endpoint = nodes.endpoint("quire", scrape["port"], first)
        _, metrics = call_over_tls(endpoint, identity, scrape["path"])
        scaler = render(autoscaling={"enabled": True}).all("HorizontalPodAutoscaler")[0]
        gauges = [metric["object"]["metric"]["name"] for metric in scaler["spec"]["metrics"]]
        assert len(gauges) == 2
        assert all(f"# TYPE {gauge} gauge\n" in metrics for gauge in gauges), metrics

        reached = [nodes.outsider_reaches(first, port) for port in ("http", "grpc", "workers")]
        assert reached == [True, True, False]
        assert not nodes.outsider_reaches(second_workers, "health")


def test_ranks_across_nodes_survive_a_lost_pod_and_drain(render, programs, local_answer):
    release = render(layout="leaderWorkerSet", workers={"pods": 2, "ranksPerPod": 2})
    expected = local_answer(4).choices

    with cluster(release, programs.folder, restarts=1) as nodes:
        scheduler, kept, lost = map(nodes.start, release.pods())
        wait_until_ready(scheduler, kept, lost)
        address = "{}:{}".format(*nodes.endpoint("quire", "grpc", scheduler))
        with open_channel(address) as channel:
            server = Server(scheduler.process, address, channel)
            assert server.generate(REQUEST).choices == expected

            lost.kill()
            scheduler.wait_for("readinessProbe", passing=False)
            waiting = server.enqueue(REQUEST)
            assert scheduler.passes("livenessProbe")
            assert kept.passes("livenessProbe")
            replacement = nodes.start(lost.pod)
            assert waiting.result().choices == expected
            wait_until_ready(scheduler, kept, replacement)

            group = [scheduler, kept, replacement]
            with frozen(kept.process.members("quire-worker")[0]):
                running = server.enqueue(REQUEST)
                for container in group:
                    container.terminate()
                scheduler.wait_for("readinessProbe", passing=False)
                assert scheduler.passes("livenessProbe")
            assert running.result().choices == expected
        for container in group:
            container.wait()
