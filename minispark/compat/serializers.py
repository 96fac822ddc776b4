"""PySpark's serializers. They work when called, but a context always uses its own formats."""

from __future__ import annotations

import marshal
import pickle
import zlib
from typing import Any

import cloudpickle


class Serializer:
    def dumps(self, obj: Any) -> bytes:
        raise NotImplementedError(f"{type(self).__name__} must define dumps")

    def loads(self, obj: bytes) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define loads")

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class PickleSerializer(Serializer):
    def dumps(self, obj: Any) -> bytes:
        return pickle.dumps(obj)

    def loads(self, obj: bytes) -> Any:
        return pickle.loads(obj)


class CloudPickleSerializer(PickleSerializer):
    def dumps(self, obj: Any) -> bytes:
        data: bytes = cloudpickle.dumps(obj)
        return data


class MarshalSerializer(Serializer):
    def dumps(self, obj: Any) -> bytes:
        return marshal.dumps(obj)

    def loads(self, obj: bytes) -> Any:
        return marshal.loads(obj)


class CompressedSerializer(Serializer):
    def __init__(self, serializer: Serializer) -> None:
        self.serializer = serializer

    def dumps(self, obj: Any) -> bytes:
        return zlib.compress(self.serializer.dumps(obj))

    def loads(self, obj: bytes) -> Any:
        return self.serializer.loads(zlib.decompress(obj))


class BatchedSerializer(Serializer):
    """Exists to be passed as a context's `serializer`; batches are sized automatically."""

    def __init__(self, serializer: Serializer, batchSize: int = -1, bestSize: int = 0) -> None:
        self.serializer = serializer
