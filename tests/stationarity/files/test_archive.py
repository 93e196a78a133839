import io

import numpy as np
import pytest

from sat2stat import InputError
from stationarity.files.archive import Envelope, archive_bytes, arrays_in, format_of

ENVELOPE = Envelope("sat2stat-example", 2, "example")


def test_an_envelope_gives_back_what_an_earlier_version_wrapped():
    wrapped = Envelope(ENVELOPE.format, 1, "example").wrap({"size": 0.1}, {"x": np.arange(3.0)})
    stored = arrays_in(archive_bytes(wrapped))
    version, fields, arrays = ENVELOPE.unwrap(stored)
    assert (format_of(stored), version, fields) == (ENVELOPE.format, 1, {"size": 0.1})
    assert {name: array.tolist() for name, array in arrays.items()} == {"x": [0, 1, 2]}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "it has no header"),
        ({"header": np.arange(2)}, "it has no header"),
        ({"header": np.array("{")}, "header: line 1.*not valid JSON"),
        ({"header": np.array('{"format": "sat2stat-example"}')}, "version: expected"),
        (Envelope("other", 1, "example").wrap({}, {}), "its format is 'other'"),
        (Envelope(ENVELOPE.format, 3, "example").wrap({}, {}), "upgrade sat2stat"),
    ],
)
def test_another_envelope_is_refused(arrays, message):
    with pytest.raises(InputError, match=message):
        ENVELOPE.unwrap(arrays)


def test_a_single_array_is_read_but_never_unpickled():
    np.save(numbers := io.BytesIO(), [1.5])
    np.save(objects := io.BytesIO(), np.array([None]))
    assert arrays_in(numbers.getvalue())["arr_0"].tolist() == [1.5]
    assert arrays_in(b"1.5") is None
    with pytest.raises(InputError, match="never unpickled"):
        arrays_in(objects.getvalue())
