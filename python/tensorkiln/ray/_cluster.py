"""Starts a Ray that talks to nothing outside this machine, or joins a cluster."""

import atexit
import contextlib
import functools
import os
import shutil
import site
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

from tensorkiln._errors import InputError

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def connect(address: str | None = None, **options: Any) -> None:
    """Joins a cluster, or starts a local Ray that ends with this process.

    Call it before making a data set: else Ray Data starts a Ray with Ray's own defaults.

    Args:
        address: As for `ray.init`. By default `RAY_ADDRESS`, or else the Ray that this process is
            connected to, or else a new one on loopback.
        options: For `ray.init`, such as `num_cpus` or `runtime_env`.
    """
    if ray.is_initialized():
        if options or address not in (None, "auto", ray.get_runtime_context().gcs_address):
            raise InputError(
                f"this process is connected to Ray at {ray.get_runtime_context().gcs_address}; "
                "call ray.shutdown() before connecting with another address or options"
            )
        return
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if address == "local":
        _start(options)
    elif address.rpartition(":")[0] in _LOOPBACK:
        with _on_loopback():
            ray.init(address, **options)
    else:
        ray.init(address, **options)


def _start(options: dict[str, Any]) -> None:
    environment = dict(options.pop("runtime_env", None) or {})
    environment["env_vars"] = {"HOME": str(Path.home()), **environment.get("env_vars", {})}
    with private_settings():
        ray.init("local", **{"include_dashboard": False, **options}, runtime_env=environment)


@contextlib.contextmanager
def private_settings() -> Iterator[None]:
    """Nodes that are started within keep to loopback, and ask and tell nothing outside."""
    # Ray's token must stay in the real home, where the workers and other programs look for it.
    ensure_token_if_auth_enabled()
    token = Path.home() / ".ray" / "auth_token"
    is_default = token.exists() and "RAY_AUTH_TOKEN_PATH" not in os.environ
    with (
        _on_loopback(),
        _variables(
            RAY_USAGE_STATS_ENABLED="0",
            RAY_USAGE_STATS_REPORT_URL="",  # A head may report that statistics are off.
            HOME=_home_for_ray(),
            PYTHONUSERBASE=site.getuserbase(),
            **({"RAY_AUTH_TOKEN_PATH": str(token)} if is_default else {}),
        ),
    ):
        yield


def keep_replica_on_loopback() -> None:
    """On a Ray that is on loopback, Serve still opens a replica's own port on every interface, and
    has no setting for that. It does so after our constructor."""
    if ray.util.get_node_ip_address() != "127.0.0.1":  # type: ignore[no-untyped-call]
        return
    replica: Any = sys.modules["ray.serve._private.replica"]
    add_port = replica.add_port_to_grpc_server
    replica.add_port_to_grpc_server = lambda server, address: add_port(
        server, address.replace("[::]", "127.0.0.1")
    )


@contextlib.contextmanager
def _on_loopback() -> Iterator[None]:
    """Despite its name, this is Ray's switch on Linux too. This process has read it already."""
    was, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        with _variables(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = was


@contextlib.contextmanager
def _variables(**values: str) -> Iterator[None]:
    old = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(old)


@functools.cache
def _home_for_ray() -> str:
    """Even with statistics off, Ray asks the clouds' metadata addresses where it is running,
    unless the home folder has a description of the cluster."""
    home = Path(tempfile.mkdtemp(prefix="tensorkiln-ray-"))
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    atexit.register(_remove_home, home, os.getpid())
    return str(home)


def _remove_home(home: Path, owner: int) -> None:
    if os.getpid() == owner:
        ray.shutdown()  # It may not have read the description yet.
        shutil.rmtree(home, ignore_errors=True)
