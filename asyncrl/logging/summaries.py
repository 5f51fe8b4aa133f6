"""Numbers and arrays as TensorBoard's summary values."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto import summary_pb2, types_pb2
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

_BINS = 30
_HEATMAP_WIDTH = 96
_RAMP = np.array([(13, 22, 64), (38, 96, 150), (62, 170, 150), (190, 220, 110), (255, 250, 200)])
_SHADES = np.column_stack([np.interp(np.linspace(0, 4, 255), range(5), part) for part in _RAMP.T])
_PALETTE = _SHADES.astype(np.uint8).tobytes() + bytes([128] * 3)  # grey, for what has no value


def scalars(numbers: Mapping[str, float]) -> list[Any]:
    return [Summary.Value(tag=tag, simple_value=number) for tag, number in numbers.items()]


def tensor(tag: str, array: np.ndarray) -> Any:
    value = Summary.Value(tag=tag)
    value.metadata.plugin_data.plugin_name = "asyncrl"
    value.metadata.data_class = summary_pb2.DATA_CLASS_TENSOR
    value.tensor.dtype = types_pb2.DT_DOUBLE
    value.tensor.tensor_content = array.astype("<f8").tobytes()
    for size in array.shape:
        value.tensor.tensor_shape.dim.add(size=size)
    return value


def histogram(tag: str, numbers: np.ndarray) -> Any:
    low, high = numbers.min(), numbers.max()
    bins = np.minimum((_unit_scale(numbers, low, high) * _BINS).astype(np.int64), _BINS - 1)
    value = Summary.Value(tag=tag)
    value.histo.min, value.histo.max, value.histo.num = low, high, numbers.size
    value.histo.sum = numbers.sum()
    value.histo.bucket_limit.extend((low + (high - low) * np.arange(1, _BINS + 1) / _BINS).tolist())
    value.histo.bucket.extend(np.bincount(bins, minlength=_BINS).tolist())
    return value


def heatmap(tag: str, table: np.ndarray, shown: np.ndarray, low: float, high: float) -> Any:
    """States from left to right and actions from top to bottom, dark at `low`."""
    shades = np.where(shown, 254 * _unit_scale(table, low, high).clip(0, 1), 255).astype(np.uint8)
    across = max(1, _HEATMAP_WIDTH // table.shape[0])  # TensorBoard enlarges it without blurring
    down = max(1, across * table.shape[0] // 3 // table.shape[1])
    image = Image.fromarray(shades.T.repeat(down, axis=0).repeat(across, axis=1))
    image.putpalette(_PALETTE)
    image.save(png := io.BytesIO(), "PNG", compress_level=1)
    value = Summary.Value(tag=tag)
    value.image.width, value.image.height = image.size
    value.image.colorspace, value.image.encoded_image_string = 3, png.getvalue()
    return value


def hyperparameters(settings: Mapping[str, Any]) -> list[Any]:
    plain = {k: v if isinstance(v, int | float | str) else str(v) for k, v in settings.items()}
    return list(hparams_pb(plain).value)


def _unit_scale(numbers: np.ndarray, low: float, high: float) -> np.ndarray:
    return (numbers - low) / ((high - low) or 1.0)
