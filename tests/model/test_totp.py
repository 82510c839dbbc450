import base64

import pyotp
import pytest

from leasewright import InvalidInput
from leasewright.model import totp

pytestmark = pytest.mark.quick

KEY = "JBSWY3DPEHPK3PXP"


@pytest.mark.parametrize(
    ("algorithm", "size", "code"),
    [("SHA1", 20, "94287082"), ("sha256", 32, "46119246"), ("SHA-512", 64, "90693936")],
)
def test_the_codes_of_rfc_6238(algorithm, size, code):
    key = base64.b32encode((b"1234567890" * 7)[:size]).decode()
    uri = f"otpauth://totp/Shop:me?secret={key}&issuer=Shop+Inc&digits=8&algorithm={algorithm}"
    assert totp.parse("totp", uri).code(59) == code
    assert totp.parse("totp", f"{uri}&period=60").code(119) == code


@pytest.mark.parametrize("typed", [KEY, " jbsw y3dp ehpk 3pxp\n", "JBSW-Y3DP-EHPK-3PXP=="])
def test_a_key_as_people_type_it(typed, recwarn):
    code = totp.parse("totp", typed).code(1_000_000)
    assert not recwarn
    assert code == pyotp.TOTP(KEY).at(1_000_000)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("234 567", "one code"),
        ("JBSWY3DPEHPK3PX0", "letters A to Z"),
        (KEY[:8], "missing"),
        (f"{KEY}A", "missing"),
        (f"otpauth://hotp/a?secret={KEY}", "time-based"),
        ("otpauth-migration://offline?data=JBSW", "time-based"),
        ("otpauth://totp/a?issuer=b", "no secret"),
        (f"otpauth://totp/a?secret={KEY}&period=0", "period"),
        (f"otpauth://totp/a?secret={KEY}&digits=six", "digits"),
        (f"otpauth://totp/a?secret={KEY}&algorithm=MD5", "algorithm"),
    ],
)
def test_an_unusable_value_is_refused_and_not_quoted(value, cause):
    with pytest.raises(InvalidInput, match=cause) as refused:
        totp.parse("totp", value)
    assert "JBSW" not in str(refused.value)
