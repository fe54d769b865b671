"""What each replica of a Serve deployment does with a request."""

import asyncio
import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from ray import serve
from starlette.requests import Request
from starlette.responses import Response

from tensorkiln._errors import DeviceError, Error, InputError
from tensorkiln._log import Log
from tensorkiln.ray import _messages
from tensorkiln.ray._arrays import Array, as_type
from tensorkiln.ray._batcher import Batcher, Call
from tensorkiln.ray._cluster import keep_replica_on_loopback
from tensorkiln.ray._shipment import Shipment


class Replica:
    def __init__(
        self, shipment: Shipment, max_batch_size: int, batch_wait: float, max_body_bytes: int
    ) -> None:
        keep_replica_on_loopback()
        self._engine = shipment.open()
        self._batcher = Batcher(self._engine)
        self._max_body_bytes = max_body_bytes
        if self._batcher.obstacle and max_batch_size > 1:
            Log(None)("warning", f"Each request runs by itself, since {self._batcher.obstacle}.")
            max_batch_size = 1
        queue: Any = self._run_batch
        queue.set_max_batch_size(max_batch_size)
        queue.set_batch_wait_timeout_s(batch_wait)

    async def predict(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """`engine.run`, for a Serve handle."""
        return (await self._run(self._as_call(inputs)))[0]

    async def check_health(self) -> None:
        """Serve replaces a replica for which this raises."""
        await asyncio.to_thread(self._batcher.exercise)

    async def __call__(self, request: Request) -> Response:
        path = request.scope["path"].removeprefix(request.scope["root_path"]).strip("/")
        try:
            match request.method, path:
                case "POST", "":
                    return await self._answer(request)
                case "GET", "":
                    return _json_response(200, self._describe())
                case "GET", "health":
                    await self.check_health()
                    return _json_response(200, {"status": "ok"})
                case _, "" | "health":
                    allowed = "GET" if path else "GET, POST"
                    return _refusal(405, f"the method must be {allowed}", {"Allow": allowed})
                case _:
                    return _refusal(404, f"there is nothing at {request.scope['path']}")
        except InputError as error:
            return _refusal(400, str(error))
        except Error as error:
            return _refusal(503 if isinstance(error, DeviceError) else 500, str(error))

    async def _answer(self, request: Request) -> Response:
        received = bytearray()
        async for part in request.stream():
            received += part
            if len(received) > self._max_body_bytes:
                return _refusal(413, f"the body has more than {self._max_body_bytes} bytes")
        body = bytes(received)
        is_npz = _messages.is_npz(body)
        # Off the event loop, which must go on collecting the next batch.
        outputs, together = await self._run(await asyncio.to_thread(self._read, body))
        write = _messages.write_npz if is_npz else _messages.write_json
        return Response(
            await asyncio.to_thread(write, outputs),
            media_type="application/octet-stream" if is_npz else "application/json",
            headers={"X-Batch-Size": str(together)},
        )

    def _read(self, body: bytes) -> Call:
        if _messages.is_npz(body):
            return self._as_call(_messages.read_npz(body, self._max_body_bytes))
        return self._as_call(_messages.read_json(body))

    def _as_call(self, inputs: object) -> Call:
        names = [port.name for port in self._engine.inputs]
        if not isinstance(inputs, Mapping) or set(inputs) != set(names):
            got = list(inputs) if isinstance(inputs, Mapping) else f"a {type(inputs).__name__}"
            raise InputError(f"a request must map the names {names} to tensors; got {got!s:.200}")
        call = [as_type(inputs[port.name], port) for port in self._engine.inputs]
        self._batcher.check(call)
        return call

    async def _run(self, call: Call) -> tuple[dict[str, Array], int]:
        queue: Any = self._run_batch
        outputs, together = await queue(call)
        if isinstance(outputs, InputError):
            raise outputs
        names = [port.name for port in self._engine.outputs]
        return dict(zip(names, outputs, strict=True)), together

    @serve.batch
    async def _run_batch(self, calls: list[Call]) -> list[tuple[Call | InputError, int]]:
        return await asyncio.to_thread(self._batcher.run, calls)

    def _describe(self) -> dict[str, object]:
        return {
            "inputs": list(map(dataclasses.asdict, self._engine.inputs)),
            "outputs": list(map(dataclasses.asdict, self._engine.outputs)),
            "device": self._engine.device,
            "batching": not self._batcher.obstacle,
        }


def _json_response(status: int, content: object, headers: dict[str, str] | None = None) -> Response:
    """Starlette's own fails on a lone surrogate, which a request can put in a reason."""
    return Response(json.dumps(content), status, headers, media_type="application/json")


def _refusal(status: int, reason: str, headers: dict[str, str] | None = None) -> Response:
    return _json_response(status, {"error": reason}, headers)
