"""NumPy archives, read without unpickling and written reproducibly."""

import io
import math
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from solvers.kernel import limits
from solvers.kernel.errors import InputError
from stationarity.files import files
from stationarity.files.files import PathLike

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


def is_archive(path: PathLike) -> bool:
    return files.leading_bytes(path).startswith(b"PK")


def read_arrays(source: PathLike | io.BytesIO) -> dict[str, NDArray[Any]]:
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


def archive_bytes(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                npy.write_array(entry, array, allow_pickle=False)
    return stream.getvalue()


def write_arrays(path: PathLike, arrays: Mapping[str, NDArray[Any]]) -> None:
    with files.whole_file(path) as stream:
        stream.write(archive_bytes(arrays))
