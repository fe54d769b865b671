"""A data set as TensorRT's calibrator interface. `int8_mode` reads the data set directly."""

import os
from pathlib import Path
from typing import Any

import torch

from tensorkiln.torch2trt import trt
from tensorkiln.torch2trt.flattener import Flattener

DEFAULT_CALIBRATION_ALGORITHM = trt.CalibrationAlgoType.ENTROPY_CALIBRATION_2


class DatasetCalibrator:
    def __init__(
        self,
        dataset: Any,
        algorithm: Any = DEFAULT_CALIBRATION_ALGORITHM,
        cache_file: str | os.PathLike[str] | None = None,
        flattener: Flattener | None = None,
    ) -> None:
        self.dataset = dataset
        self.algorithm = algorithm
        self.cache_file = cache_file
        self.flattener = Flattener.from_value(dataset[0]) if flattener is None else flattener
        self._remaining = iter(range(len(dataset)))
        self._batch: list[torch.Tensor] = []

    def get_batch(self, *args: object, **kwargs: object) -> list[int]:
        """The addresses of the next item's tensors, valid until the next call; at the end, none."""
        index = next(self._remaining, None)
        tensors = [] if index is None else self.flattener.flatten(self.dataset[index])
        self._batch = [tensor.contiguous() for tensor in tensors]
        return [tensor.data_ptr() for tensor in self._batch]

    def get_batch_size(self) -> int:
        """An item is a whole batch."""
        return 1

    def get_algorithm(self) -> Any:
        return self.algorithm

    def read_calibration_cache(self, *args: object, **kwargs: object) -> bytes | None:
        if self.cache_file is None or not os.path.exists(self.cache_file):
            return None
        return Path(self.cache_file).read_bytes()

    def write_calibration_cache(self, cache: bytes, *args: object, **kwargs: object) -> None:
        if self.cache_file is not None:
            Path(self.cache_file).write_bytes(cache)
