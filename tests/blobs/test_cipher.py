import random

import pytest

from leasewright.blobs.cipher import Cipher
from leasewright.errors import DamagedData

pytestmark = pytest.mark.quick

CIPHER = Cipher("k" * 32)
OTHER = Cipher("o" * 32)
HEADER = 36
CHUNK = 256 * 1024
SEALED_CHUNK = CHUNK + 16


def seal_file(tmp_path, data):
    (tmp_path / "plain").write_bytes(data)
    CIPHER.seal_file(tmp_path / "plain", tmp_path / "sealed", "snapshot")
    (tmp_path / "plain").unlink()
    return tmp_path / "sealed"


def test_a_value_comes_back_and_never_looks_the_same():
    first, second = (CIPHER.seal(b"password", "proxy") for _ in range(2))
    assert first[HEADER:] != second[HEADER:]
    assert b"password" not in first
    assert Cipher("k" * 32).unseal(first, "proxy") == b"password"


def test_the_first_formats_stay_readable(tmp_path):
    value = (
        "4c575601dd2b1755bfc8ec70d1f4dc066c0de2d27e81a345f9506ce00c268a89f92e75f3"
        "8c3ddf04013420ebba8df6a4f8e819597bf13a"
    )
    file = (
        "4c574601a92fc5702cef66c69aa5dc5c01fd93c0841cc5942274d0ccc91e14ba25d370b8"
        "00fb516c05aa1bba2b7854b0c7833a4dbdcf50"
    )
    assert CIPHER.fingerprint == "bf93b8bdccea5347" != OTHER.fingerprint
    assert CIPHER.unseal(bytes.fromhex(value), "proxy") == b"old"
    (tmp_path / "sealed").write_bytes(bytes.fromhex(file))
    CIPHER.unseal_file(tmp_path / "sealed", tmp_path / "plain", "snapshot")
    assert (tmp_path / "plain").read_bytes() == b"old"


@pytest.mark.parametrize(("cipher", "purpose"), [(OTHER, "snapshot"), (CIPHER, "proxy")])
def test_another_key_or_purpose_is_refused(tmp_path, cipher, purpose):
    with pytest.raises(DamagedData, match="LEASEWRIGHT_KEY"):
        cipher.unseal(CIPHER.seal(b"data", "snapshot"), purpose)
    with pytest.raises(DamagedData, match="LEASEWRIGHT_KEY"):
        cipher.unseal_file(seal_file(tmp_path, b"data"), tmp_path / "plain", purpose)


def test_every_changed_or_cut_value_is_refused():
    sealed = CIPHER.seal(b"data", "proxy")
    for at in range(len(sealed)):
        for damaged in (sealed[:at], sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :]):
            with pytest.raises(DamagedData):
                CIPHER.unseal(damaged, "proxy")


@pytest.mark.parametrize("size", [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK])
def test_a_file_comes_back(tmp_path, size):
    data = random.Random(size).randbytes(size)
    CIPHER.unseal_file(seal_file(tmp_path, data), tmp_path / "plain", "snapshot")
    assert (tmp_path / "plain").read_bytes() == data


@pytest.mark.parametrize("order", ["", "h", "h0", "h01", "h02", "h102", "h0012", "h0122"])
def test_cut_reordered_or_extended_files_give_no_output(tmp_path, order):
    sealed = seal_file(tmp_path, random.Random(1).randbytes(2 * CHUNK + 10))
    with sealed.open("rb") as file:
        parts = {"h": file.read(HEADER)} | {name: file.read(SEALED_CHUNK) for name in "012"}
    sealed.write_bytes(b"".join(parts[name] for name in order))
    with pytest.raises(DamagedData):
        CIPHER.unseal_file(sealed, tmp_path / "plain", "snapshot")
    assert list(tmp_path.iterdir()) == [sealed]
