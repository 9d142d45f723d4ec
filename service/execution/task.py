"""An admitted request, and its encoded response."""

from dataclasses import dataclass

from pydantic import BaseModel

from api_schemas import wire
from service.context import ServiceContext
from service.execution.cancellation import CancellationToken
from service.execution.raw_request import RawRequest
from service.operations.cost import Cost
from service.operations.registry import Operation
from service.storage import binary_format
from solver import limit_blas_threads


@dataclass(frozen=True)
class EncodedResponse:
    status: int
    media_type: str
    body: wire.Bytes

    def convert_to(self, media_type: str) -> EncodedResponse:
        if media_type == self.media_type:
            return self
        document = wire.decode(self.body, self.media_type)
        return EncodedResponse(self.status, media_type, wire.encode(document, media_type))

    def pack(self) -> binary_format.Buffers:
        return binary_format.pack_bytes([self.status, self.media_type], self.body)

    @classmethod
    def unpack(cls, packed: memoryview) -> EncodedResponse:
        (status, media_type), body = binary_format.unpack_bytes(packed)
        return cls(status, media_type, body)


@dataclass(frozen=True)
class Task:
    operation: Operation
    request: BaseModel
    cost: Cost

    @classmethod
    def admit(cls, raw_request: RawRequest, context: ServiceContext) -> Task:
        """Raise if the request is invalid or exceeds a limit."""
        operation, request = raw_request.operation, raw_request.parse(context.settings)
        return cls(operation, request, operation.admit(request, context))

    def run(
        self, context: ServiceContext, token: CancellationToken, media_type: str
    ) -> EncodedResponse:
        with (
            token.track(context.settings.max_seconds),
            limit_blas_threads(),
            context.memory_cache.track_growth(),
        ):
            response = self.operation.handler(self.request, context)
        status = 201 if getattr(response, "created", False) else 200
        return EncodedResponse(status, media_type, wire.encode(response, media_type))
