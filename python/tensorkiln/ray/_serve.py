"""An engine as a Ray Serve deployment."""

import dataclasses
from typing import Any

import ray.serve
from ray.serve.context import _get_global_client
from ray.serve.handle import DeploymentHandle

from tensorkiln import _native
from tensorkiln._engine import Engine
from tensorkiln._errors import InputError
from tensorkiln.ray._cluster import connect
from tensorkiln.ray._replica import Replica
from tensorkiln.ray._shipment import Plugins, Shipment, expect_count


@dataclasses.dataclass(frozen=True)
class Server:
    """A running deployment. As a context manager, it stops on leaving."""

    name: str
    url: str
    #: `handle.predict.remote(inputs).result()` is `engine.run(inputs)`, with no HTTP between.
    handle: DeploymentHandle[Any]

    def stop(self) -> None:
        ray.serve.delete(self.name)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


def deployment(
    engine: Engine,
    *,
    replicas: int = 1,
    max_batch_size: int | None = None,
    batch_wait: float = 0.005,
    max_body_bytes: int = 64 << 20,
    threads: int = 1,
    gpus: float | None = None,
    plugins: Plugins = None,
    **options: Any,
) -> ray.serve.Application:
    """An application for `ray.serve.run`, or for a place in a larger one.

    Args:
        engine: Each replica loads a copy, and tunes it for its own device.
        replicas: How many there are.
        max_batch_size: The most requests in one batch. By default it suits the engine.
        batch_wait: The seconds for which a request waits for others.
        max_body_bytes: A larger request is refused.
        threads: As for `predict`, like `gpus` and `plugins`.
        options: For `ray.serve.deployment`, such as `max_queued_requests`.
    """
    connect()
    shipment = Shipment.of(engine, threads, gpus, plugins)
    size = _native.default_batch(engine._model) if max_batch_size is None else max_batch_size
    expect_count("max_batch_size", size)
    expect_count("replicas", replicas)
    expect_count("max_body_bytes", max_body_bytes)
    if not isinstance(batch_wait, int | float) or not batch_wait >= 0:
        raise InputError(f"batch_wait must be 0 or more seconds; got {batch_wait!r}")
    # One batch gathers while another runs. Serve's own batch, before ours replaces it, has 10.
    defaults: dict[str, Any] = {"name": "engine", "max_ongoing_requests": max(2 * size, 10)}
    if "autoscaling_config" not in options:
        defaults["num_replicas"] = replicas
    actor = shipment.resources() | options.pop("ray_actor_options", {})
    # The bytes go along, since the deployment may outlive this process and its stored objects.
    return ray.serve.deployment(Replica, ray_actor_options=actor, **defaults | options).bind(
        shipment, size, batch_wait, max_body_bytes
    )


def serve(
    engine: Engine,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    route: str = "/",
    name: str = "tensorkiln",
    **options: Any,
) -> Server:
    """Deploys the engine, and returns once it answers. One of the same name is replaced.

    Args:
        engine: As for `deployment`, like the `options`.
        host: The address on the cluster's head node to listen at. Requests are not authenticated.
        port: The port there.
        route: The path of the URL.
        name: Of the Serve application.
    """
    if not isinstance(port, int) or not 0 < port < 2**16:
        raise InputError(f"port must be from 1 to 65535; got {port!r}")
    application = deployment(engine, **options)
    if _get_global_client(raise_if_no_controller_running=False) is None:
        ray.serve.start(proxy_location="HeadOnly", http_options={"host": host, "port": port})
    # A cluster has one Serve, which would go on listening where it does.
    client: Any = _get_global_client()
    listening = client.http_config
    if (listening.host, listening.port) != (host, port):
        raise InputError(
            f"Ray Serve already listens at {listening.host}:{listening.port} on this cluster, not "
            f"{host}:{port}; give that host and port, or call ray.serve.shutdown() first"
        )
    handle = ray.serve.run(application, name=name, route_prefix=route)
    return Server(name, f"http://{f'[{host}]' if ':' in host else host}:{port}{route}", handle)
