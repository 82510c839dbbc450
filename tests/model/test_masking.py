import html
import json
import time
from urllib.parse import quote, quote_plus

import markupsafe
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from leasewright.model.masking import Mask

pytestmark = pytest.mark.quick

SPELLINGS = [
    str,
    lambda text: quote(text, safe=""),
    lambda text: quote(quote(text)),
    lambda text: quote(text, safe="!'()*"),
    quote_plus,
    html.escape,
    lambda text: str(markupsafe.escape(text)),
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1].replace("/", "\\/"),
    lambda text: repr(json.dumps(text))[2:-2],
    lambda text: repr(text)[1:-1],
    lambda text: ascii(text)[1:-1],
    lambda text: repr(text.encode())[2:-1],
]


def mask_of(*secrets):
    mask = Mask()
    for secret in secrets:
        mask.add(secret)
    return mask


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=12))
@example("p&ss <\"w'> \\\\ö/%25+😀")
@example("two\nlines")
def test_every_spelling_is_masked(middle):
    mask = mask_of(secret := f"Ab{middle}yZ")
    for spell in SPELLINGS:
        assert mask.text(f"typed {spell(secret)}.") == "typed ***."


@pytest.mark.parametrize(
    ("secrets", "text", "masked"),
    [
        (["abc"], "abc, abcd and pw%3Dabc", "***, abcd and pw%3D***"),
        (["4711"], "pin4711 %204711 147110", "pin*** %20*** 147110"),
        (["abcdef", "defghi"], "abcdefghi", "***"),
        (["first line\nsecond line"], "Error: first line", "Error: ***"),
        (["it's  mine"], "- textbox: 'it''s mine'", "- textbox: '***'"),
        (["jbsw y3dp ehpk 3pxp"], "JBSWY3DPEHPK3PXP jbsw-y3dp-ehpk-3pxp", "*** ***"),
        (["otpauth://totp/a?secret=JBSWY3DPEHPK3PXP"], "jbsw%20y3dp+ehpk 3pxp", "***"),
    ],
)
def test_short_overlapping_and_regrouped_secrets(secrets, text, masked):
    assert mask_of(*secrets).text(text) == masked


def test_a_value_keeps_its_shape():
    mask = mask_of("4711", "true")
    mask.add_code("123456")
    value = {"4711": [4711, 47110, True, None, "code 123 456", "91234567"]}
    assert mask.value(value) == {"***": ["***", 47110, True, None, "code ***", "91234567"]}


@pytest.mark.parametrize(
    ("secret", "kept", "masked"),
    [
        ("1234", "1234.50 0,1234 1234:07 1234/5 3/1234", "1234. 1234, pin=1234 pin:1234 /a/1234"),
        ("1234", "A-1234 1234-B w1234f order_1234 €1234", "(1234) -1234 %201234 1234.txt"),
        ("abcd", "9fabcd12 abcde", "abcd.txt pw-abcd pw%3Dabcd"),
        ("hunter2", "", "myhunter2 hunter22"),
        ("4111222233334444", "", "card-4111222233334444 4111222233334444,12"),
    ],
)
def test_data_keeps_a_short_secret_that_is_a_part_of_something_longer(secret, kept, masked):
    mask = mask_of(secret)
    assert (mask.value(kept), mask.secrets_in(kept)) == (kept, [])
    assert (mask.value(masked), mask.secrets_in(masked)) == (
        masked.replace(secret, "***"),
        [secret],
    )


def test_text_that_nearly_matches_does_not_stall_the_worker():
    mask = mask_of("\\" * 30 + " " * 30 + "%&'" * 20 + "end")
    started = time.process_time()
    mask.text(("\\" * 200 + " " * 200 + "%25&amp;''" * 20) * 30)
    assert time.process_time() - started < 2
