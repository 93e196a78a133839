"""The .npz file: read without unpickling, written reproducibly, and our formats' envelope.

The readers of single arrays give native doubles or indices, whatever type the file has, and never
round.
"""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from tokenize import TokenError
from typing import Any, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import approximate, brief, rational
from stationarity.files import files, output
from stationarity.files.files import PathLike

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = Mapping[str, Array]

MOST_AXES = 32  # NumPy broadcasts no more

_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ValueError,
    EOFError,
    TokenError,
    SyntaxError,
    RuntimeError,
    OverflowError,  # a header whose shape has a huge side
    TypeError,  # or a side that is no integer
)


def read_arrays(source: PathLike | io.BytesIO) -> dict[str, Array]:
    arrays = {}
    try:
        with zipfile.ZipFile(source) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
            limits.require_within(unpacked, limits.ARRAY_BYTES, "bytes of arrays")
            for entry in archive.infolist():
                if not entry.filename.endswith(".npy"):
                    raise InputError(
                        "not a NumPy .npz file. Pickles, such as torch.save writes, are never "
                        "loaded; save the weights as safetensors, ONNX or .npz"
                    )
                with archive.open(entry) as stream:
                    is_old = npy.read_magic(stream) == (1, 0)
                    read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
                    shape, _, dtype = read_header(stream)
                    if dtype.hasobject:
                        raise InputError(
                            f"{entry.filename} holds objects, which are never unpickled"
                        )
                    if math.prod(shape) * max(1, dtype.itemsize) > entry.file_size:
                        raise EOFError(f"{entry.filename} is shorter than its shape")
                    stream.seek(0)
                    arrays[entry.filename.removesuffix(".npy")] = npy.read_array(stream)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None
    except _DAMAGE as error:
        raise InputError(f"damaged or not an .npz file ({error})") from None
    return arrays


def arrays_in(content: bytes) -> dict[str, Array] | None:
    """The arrays of an .npz file, or of an .npy file as "arr_0"; None for any other content."""
    if content.startswith(npy.MAGIC_PREFIX):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr("arr_0.npy", content)
        return read_arrays(packed)
    return read_arrays(io.BytesIO(content)) if content.startswith(b"PK") else None


def archive_bytes(arrays: Arrays) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                npy.write_array(entry, array, allow_pickle=False)
    return stream.getvalue()


def write_arrays(path: PathLike, arrays: Arrays) -> None:
    with output.whole_file(path) as stream:
        stream.write(archive_bytes(arrays))


@dataclass(frozen=True)
class Envelope:
    """A stored format. Its array "header" is JSON: the format's name, a version, further fields."""

    format: str
    version: int
    """The one that is written, and the newest that is read."""
    noun: str
    """What messages call it: "function" or "witness"."""

    def wrap(self, fields: Mapping[str, Any], arrays: Arrays) -> dict[str, Array]:
        header = {"format": self.format, "version": self.version, **fields}
        return {"header": np.array(json.dumps(header)), **arrays}

    def unwrap(self, arrays: Arrays) -> tuple[int, dict[str, Any], dict[str, Array]]:
        """The file's version, and what `wrap` was given."""
        fields = _header(arrays)
        if (found := fields.pop("format", None)) != self.format:
            cause = "it has no header" if found is None else f"its format is {brief(found)}"
            raise InputError(f"not a {self.noun} file: {cause}")
        version = fields.pop("version", None)
        files.require_version(version, self.version, f"{self.noun} format")
        return version, fields, {key: arrays[key] for key in arrays if key != "header"}


def format_of(arrays: Arrays) -> object:
    """The name in the envelope; None for plain arrays."""
    return _header(arrays).get("format")


def _header(arrays: Arrays) -> dict[str, Any]:
    """Empty for an archive without one."""
    if (text := arrays.get("header")) is None or text.dtype.kind != "U" or text.shape:
        return {}
    with located("header"):
        header = files.parse_json(str(text).encode(errors="replace"), binary_floats=True)
    return header if isinstance(header, dict) else {}


def small(integers: Any) -> Array:
    """Integers that are not negative, in the narrowest type."""
    array = np.asarray(integers, np.int64)
    return array.astype(np.min_scalar_type(array.max(initial=0)))


def exact_array(numbers: Array) -> Array:
    """Doubles as they are, and rationals as text."""
    if numbers.dtype != object:
        return numbers.astype(float).reshape(-1)
    words = [str(rational(number)) for number in numbers.flat]
    limits.require_within(max(map(len, words), default=0), limits.DIGITS, "digits in a number")
    return np.frombuffer(" ".join(words).encode(), np.uint8)


def read_indices(arrays: Arrays, key: str, limit: int, length: int | None = None) -> Array:
    """Integers from 0 to below `limit`."""
    array = _vector(arrays, key, "iu", "integers", length)
    if array.size and not 0 <= int(array.min()) <= int(array.max()) < limit:
        raise InputError(f"{key}: expected integers from 0 to {limit - 1:,}")
    return array.astype(np.intp)


def read_doubles(
    arrays: Arrays, key: str, length: int | None = None, infinity: float | None = None
) -> Array:
    """Finite doubles, or the one `infinity` that is allowed."""
    array = _vector(arrays, key, "f", "doubles", length).astype(float)
    if (is_bad := ~np.isfinite(array) & (array != infinity)).any():
        raise InputError(f"{key}[{is_bad.argmax()}]: is {array[is_bad][0]}, not a finite number")
    return array


def read_text(arrays: Arrays, key: str) -> bytes:
    if arrays[key].dtype != np.uint8 or arrays[key].ndim != 1:
        raise InputError(f"{key}: expected text, as a vector of uint8")
    return arrays[key].tobytes()


def read_rationals(arrays: Arrays, key: str) -> Array:
    text = read_text(arrays, key).decode(errors="replace")
    with located(key):
        words = text.split(maxsplit=limits.NONZEROS)
        limits.require_within(len(words), limits.NONZEROS, "or more rationals")
        numbers = [*map(rational, words)]
        if any(math.isinf(approximate(number)) for number in numbers):
            raise InputError("a number is beyond the range of doubles")
    return np.array(numbers, object)


def read_exact(arrays: Arrays, key: str, length: int) -> Array:
    is_text = arrays[key].dtype == np.uint8
    numbers = read_rationals(arrays, key) if is_text else read_doubles(arrays, key)
    if len(numbers) != length:
        raise InputError(f"{key}: expected {length:,} numbers, found {len(numbers):,}")
    return numbers


def read_shape(shape: object) -> tuple[int, ...]:
    if not isinstance(shape, list) or len(shape) > MOST_AXES:
        raise InputError(f"shape: expected a short list, found {brief(shape)}")
    if not all(type(side) is int and side > 0 for side in shape):
        raise InputError(f"shape: expected positive integers, found {brief(shape)}")
    limits.require_within(math.prod(shape), limits.VARIABLES, "variables")
    return tuple(shape)


def _vector(arrays: Arrays, key: str, kinds: str, what: str, length: int | None) -> Array:
    array = arrays[key]
    if array.dtype.kind not in kinds or array.dtype.itemsize > 8 or array.ndim != 1:
        raise InputError(f"{key}: expected a vector of {what}, found {array.dtype} {array.shape}")
    if length not in (None, len(array)):
        raise InputError(f"{key}: expected {length:,} {what}, found {len(array):,}")
    return array
