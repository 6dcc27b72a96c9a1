"""Reaching Temporal, and its errors in plain words."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from patternry.cluster.workflow import Job, RunWorkflow
from patternry.core.base.errors import ConfigError, PatternryError

_TIMEOUT = timedelta(seconds=15)


class Temporal:
    """What is not given comes from Temporal's own variables and settings file."""

    def __init__(self, address: str | None, namespace: str | None, tls: bool | None, api_key: str | None) -> None:
        try:
            settings: dict[str, Any] = dict(ClientConfig.load_client_connect_config())
        except (RuntimeError, OSError) as error:
            raise ConfigError(f"Temporal's settings cannot be read: {error}") from None
        given = {"target_host": address, "namespace": namespace, "api_key": api_key}
        settings |= {name: value for name, value in given.items() if value}
        if tls is not None:
            settings["tls"] = tls and (settings.get("tls") or True)
        self.address: str = settings.setdefault("target_host", "localhost:7233")
        self.namespace: str = settings.setdefault("namespace", "default")
        self.uses_tls = bool(settings.get("tls", settings.get("api_key")))
        if "/" in self.address or not self.address.rpartition(":")[2].isdigit():
            raise ConfigError(f"Temporal's address is HOST:PORT, such as localhost:7233, not {self.address!r}.")
        self._settings = settings
        self._client: Client | None = None

    async def client(self) -> Client:
        if self._client is None:
            with self._explained():
                client = await Client.connect(connect_timeout=_TIMEOUT, **self._settings)
                question = DescribeNamespaceRequest(namespace=self.namespace)
                await client.workflow_service.describe_namespace(question, timeout=_TIMEOUT)
            self._client = client
        return self._client

    async def signal(self, workflow_id: str, queue: str, job: Job, name: str, *arguments: object) -> None:
        """Starts the workflow if none is open."""
        client = await self.client()
        with self._explained():
            await client.start_workflow(
                RunWorkflow.run,
                job,
                id=workflow_id,
                task_queue=queue,
                task_timeout=timedelta(seconds=min(job.takeover_seconds, 10)),
                start_signal=name,
                start_signal_args=arguments,
                rpc_timeout=_TIMEOUT,
            )

    async def has_workers(self, queue: str) -> bool:
        """Temporal goes on listing a worker for some minutes after it has gone."""
        client, kind = await self.client(), TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW
        request = DescribeTaskQueueRequest(
            namespace=self.namespace, task_queue=TaskQueue(name=queue), task_queue_type=kind
        )
        with self._explained():
            return bool((await client.workflow_service.describe_task_queue(request, timeout=_TIMEOUT)).pollers)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (RPCError, RuntimeError, ValueError) as error:
            status = error.status if isinstance(error, RPCError) else None
            if status == RPCStatusCode.NOT_FOUND:
                raise ConfigError(f"Temporal at {self.address} has no namespace {self.namespace!r}.") from None
            if status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED):
                raise ConfigError(f"Temporal at {self.address} refused us ({error}). Check TEMPORAL_API_KEY.") from None
            advice = "Check that it is running, its address and the TLS settings."
            raise PatternryError(f"Cannot reach Temporal at {self.address}. {advice}\n{error}") from None
