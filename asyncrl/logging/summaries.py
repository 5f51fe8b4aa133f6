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


def scalars(numbers: Mapping[str, float]) -> list[Summary.Value]:
    return [Summary.Value(tag=tag, simple_value=number) for tag, number in numbers.items()]


def tensor(tag: str, array: np.ndarray) -> Summary.Value:
    value = Summary.Value(tag=tag)
    value.metadata.plugin_data.plugin_name = "asyncrl"
    value.metadata.data_class = summary_pb2.DATA_CLASS_TENSOR
    value.tensor.dtype = types_pb2.DT_DOUBLE
    value.tensor.tensor_content = array.astype("<f8").tobytes()
    for size in array.shape:
        value.tensor.tensor_shape.dim.add(size=size)
    return value


def histogram(tag: str, numbers: np.ndarray) -> Summary.Value:
    low, high = numbers.min(), numbers.max()
    bins = np.minimum(((numbers - low) / ((high - low) or 1.0) * _BINS).astype(np.int64), _BINS - 1)
    value = Summary.Value(tag=tag)
    value.histo.min, value.histo.max, value.histo.num = low, high, numbers.size
    value.histo.sum = numbers.sum()
    value.histo.bucket_limit.extend((low + (high - low) * np.arange(1, _BINS + 1) / _BINS).tolist())
    value.histo.bucket.extend(np.bincount(bins, minlength=_BINS).tolist())
    return value


def image(tag: str, picture: Image.Image) -> Summary.Value:
    picture.save(png := io.BytesIO(), "PNG", compress_level=1)
    value = Summary.Value(tag=tag)
    value.image.width, value.image.height = picture.size
    value.image.colorspace, value.image.encoded_image_string = 3, png.getvalue()
    return value


def hyperparameters(settings: Mapping[str, Any]) -> list[Summary.Value]:
    plain = {k: v if isinstance(v, int | float | str) else str(v) for k, v in settings.items()}
    return list(hparams_pb(plain).value)
