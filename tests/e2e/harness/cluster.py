"""Does a kubelet's part for a rendered chart.

A container is a process with a network, process ids and a root folder of its own, and with the
user, volumes, environment and command of its pod. Its image is this machine's /usr and the programs
under test. Nothing restarts by itself.
"""

import contextlib
import http.client
import json
import os
import re
import shlex
import shutil
import signal
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from tests.e2e.harness.chart import NAMESPACE, Pod, Release, selects
from tests.e2e.harness.cluster_network import enforce_policies, name_server
from tests.e2e.harness.hosts import Network, bridged_hosts
from tests.e2e.harness.process import PATIENCE_SECONDS, Process, wait_until

_PROGRAMS = "/opt/quire/bin"
_LIBRARIES = "/opt/quire/lib"
_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/dev", "/sys"]
_DOMAIN = "cluster.local"
# Nothing dials it.
_SERVICE_ADDRESS = "192.0.2.1"


def _expand(text: str, variables: dict[str, str]) -> str:
    """$(NAME) is a variable, if there is one, and $$ is $."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[0] == "$$" else variables.get(m[1], m[0]), text
    )


def _service_links(release: Release) -> dict[str, str]:
    variables = {}
    for service in release.services():
        if service["spec"].get("clusterIP") != "None":
            prefix = service["metadata"]["name"].upper().replace("-", "_")
            port = service["spec"]["ports"][0]["port"]
            variables[f"{prefix}_PORT"] = f"tcp://{_SERVICE_ADDRESS}:{port}"
            variables[f"{prefix}_SERVICE_HOST"] = _SERVICE_ADDRESS
            variables[f"{prefix}_SERVICE_PORT"] = str(port)
    return variables


def _environment(release: Release, pod: Pod, address: str) -> dict[str, str]:
    fields = {f"metadata.labels['{name}']": value for name, value in pod.labels.items()}
    fields["status.podIP"] = address
    variables = {"PATH": f"{_PROGRAMS}:/usr/bin:/bin"} | _service_links(release) | pod.injected
    for variable in pod.container["env"]:
        if source := variable.get("valueFrom"):
            variables[variable["name"]] = fields[source["fieldRef"]["fieldPath"]]
        else:
            variables[variable["name"]] = _expand(variable["value"], variables)
    return variables


def _add_volume(release: Release, pod: Pod, mount: dict[str, Any], root: Path) -> list[Any]:
    """Fills the folder, or returns the arguments for `mount` that will."""
    (volume,) = [item for item in pod.spec["volumes"] if item["name"] == mount["name"]]
    folder = root / mount["mountPath"].lstrip("/")
    folder.mkdir(parents=True, exist_ok=True)
    if "hostPath" in volume:
        return ["--bind", "--read-only", volume["hostPath"]["path"], folder]
    if "projected" in volume:
        for secret in (source["secret"] for source in volume["projected"]["sources"]):
            for item in secret["items"]:
                file = folder / item["path"]
                file.write_bytes(release.secret(secret["name"], item["key"]))
                file.chmod(volume["projected"]["defaultMode"])
                os.chown(file, 0, pod.spec["securityContext"].get("fsGroup", 0))
        return []
    if volume["emptyDir"].get("medium") == "Memory":
        size = volume["emptyDir"]["sizeLimit"].removesuffix("i")
        return ["--types=tmpfs", f"--options=size={size}", "tmpfs", folder]
    folder.chmod(0o777)
    return []


def _isolation(release: Release, pod: Pod, root: Path, programs: Path, node: str) -> list[Any]:
    """Makes the root folder, and returns a wrapper that runs a command there as process 1.

    The folder is root's, so the pod's user can write to nothing but its volumes.
    """
    mounts = []
    binds = {_PROGRAMS: programs, _LIBRARIES: programs.parent / "lib"}
    binds |= {path: path for path in _SYSTEM if Path(path).exists()}
    for inside, outside in binds.items():
        (root / inside[1:]).mkdir(parents=True)
        mounts.append(["--rbind", outside, root / inside[1:]])
    (root / "proc").mkdir()
    mounts.append(["--types=proc", "proc", root / "proc"])
    # What a container has unless its pod mounts another.
    mounts.append(["--types=tmpfs", "--options=size=64M", "tmpfs", root / "dev/shm"])
    mounts += [_add_volume(release, pod, mount, root) for mount in pod.container["volumeMounts"]]
    (root / "etc").mkdir(exist_ok=True)
    shutil.copy("/etc/ld.so.cache", root / "etc")
    search = f"{NAMESPACE}.svc.{_DOMAIN} svc.{_DOMAIN} {_DOMAIN}"
    (root / "etc/resolv.conf").write_text(f"nameserver {node}\nsearch {search}\noptions ndots:5\n")
    root.chmod(0o755)

    steps = [shlex.join(["mount", *map(str, arguments)]) for arguments in mounts if arguments]
    script = " && ".join([*steps, 'exec "$@"'])
    user = pod.spec["securityContext"]
    return [
        *("unshare", "--mount", "--pid", "--kill-child", "sh", "-c", script, "sh", "chroot", root),
        *("setpriv", f"--reuid={user['runAsUser']}", f"--regid={user['runAsGroup']}"),
        *(
            f"--groups={user['fsGroup']}",
            "--pdeathsig=keep",
            "--no-new-privs",
            "--bounding-set=-all",
        ),
    ]


class Container:
    def __init__(self, pod: Pod, address: str, process: Process) -> None:
        self.pod = pod
        self.address = address
        self.process = process
        self.running = True

    @property
    def first_pid(self) -> int:
        """Its process 1, as this machine numbers it."""
        pid = self.process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())

    def passes(self, probe: str) -> bool:
        """One try of startupProbe, livenessProbe or readinessProbe."""
        self.process.require_running()
        get = self.pod.container[probe]["httpGet"]
        peer = {"host": self.address, "port": self.pod.port(get["port"])}
        if get["scheme"] == "HTTPS":  # A kubelet checks no certificate.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
            connection = http.client.HTTPSConnection(**peer, context=context)
        else:
            connection = http.client.HTTPConnection(**peer)
        connection.timeout = PATIENCE_SECONDS
        with contextlib.closing(connection), contextlib.suppress(ConnectionError):
            connection.request("GET", get["path"])
            return 200 <= connection.getresponse().status < 400
        return False

    def wait_for(self, probe: str, passing: bool = True) -> None:
        wait_until(lambda: self.passes(probe) == passing, f"{self.pod.name}'s {probe}")

    def terminate(self) -> None:
        """Begins to stop it, as for a pod that is deleted."""
        if hook := self.pod.container.get("lifecycle"):
            subprocess.run(hook["preStop"]["exec"]["command"], check=True)
        os.kill(self.first_pid, signal.SIGTERM)

    def kill(self) -> None:
        self.running = False
        self.process.signal(signal.SIGKILL)
        self.process.wait(-signal.SIGKILL)

    def wait(self) -> None:
        """Requires a clean end."""
        self.running = False
        self.process.wait()


class Cluster:
    def __init__(
        self,
        release: Release,
        programs: Path,
        network: Network,
        names: dict[str, str],
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._release = release
        self._programs = programs
        self._node = network.own_address
        self._names = names
        self._cleanup = cleanup
        self._free_hosts = list(network.hosts)
        self._outsider = self._free_hosts.pop()
        self._hosts: dict[str, list[str]] = {}
        self._pods: dict[str, Pod] = {}

    def start(self, pod: Pod) -> Container:
        """At a new address, even if the pod has run before."""
        host = self._free_hosts.pop()
        listing = subprocess.check_output([*host, "ip", "-json", "-4", "route"])
        address = json.loads(listing)[0]["prefsrc"]
        self._hosts[address], self._pods[address] = host, pod
        policies = self._release.all("NetworkPolicy")
        for ip, each in self._pods.items():
            enforce_policies(policies, self._hosts[ip], each, self._pods, self._node)
        self._publish(pod, address)

        root = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="quire-")))
        variables = _environment(self._release, pod, address)
        command = [
            *host,
            *_isolation(self._release, pod, root, self._programs, self._node),
            *(
                "env",
                "--ignore-environment",
                *(f"{name}={text}" for name, text in variables.items()),
            ),
            *(
                _expand(word, variables)
                for word in pod.container["command"] + pod.container["args"]
            ),
        ]
        container = Container(pod, address, self._cleanup.enter_context(Process(command)))
        self._cleanup.push(lambda failure, *_: None if failure else self._stop(container))
        return container

    def endpoint(self, service: str, port: str, container: Container) -> tuple[str, int]:
        """Where the Service's port leads, for one of the pods that it must select."""
        spec = self._release.get("Service", service)["spec"]
        assert selects(spec["selector"], container.pod.labels)
        (entry,) = [entry for entry in spec["ports"] if entry["name"] == port]
        return container.address, container.pod.port(entry.get("targetPort", entry["port"]))

    def outsider_reaches(self, container: Container, port: str) -> bool:
        """Whether a pod of some other application can connect."""
        peer = (container.address, container.pod.port(port))
        script = f"import socket; print(socket.socket().connect_ex({peer!r}))"
        return int(subprocess.check_output([*self._outsider, sys.executable, "-Sc", script])) == 0

    def _publish(self, pod: Pod, address: str) -> None:
        """Only the names that Kubernetes gives a pod before it is ready."""
        for service in self._release.services():
            spec = service["spec"]
            if (
                service["metadata"]["name"] == pod.subdomain
                and spec.get("clusterIP") == "None"
                and spec.get("publishNotReadyAddresses")
                and selects(spec["selector"], pod.labels)
            ):
                self._names[f"{pod.name}.{pod.subdomain}.{NAMESPACE}.svc.{_DOMAIN}"] = address

    @staticmethod
    def _stop(container: Container) -> None:
        if container.running:
            # Workers may have left already, released by their scheduler.
            with contextlib.suppress(ValueError, OSError):
                os.kill(container.first_pid, signal.SIGTERM)
            container.wait()


@contextlib.contextmanager
def cluster(release: Release, programs: Path, restarts: int = 0) -> Iterator[Cluster]:
    """With room for the release's pods, and for some to start again."""
    if not shutil.which("nft"):
        pytest.skip("network policies need the nft program")
    with (
        bridged_hosts(len(release.pods()) + restarts + 1) as network,
        name_server(network.own_address) as names,
        contextlib.ExitStack() as cleanup,
    ):
        yield Cluster(release, programs, network, names, cleanup)
