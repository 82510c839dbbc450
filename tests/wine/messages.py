"""Reads the driver's DevTools messages in either form, and changes the strings in them."""

import json

ENVELOPE, ENVELOPE_SIZE, DOUBLE = b"\xd8\x18\x5a", 7, 0xFB
ENCODINGS = {2: "utf-16-le", 3: "utf-8"}


def read_json(pipe):
    message = b""
    while not message.endswith(b"\0") and (ready := pipe.peek()):
        message += pipe.read(ready.find(b"\0") + 1 or len(ready))
    return message


def change_json(message, change):
    return json.dumps(change(json.loads(message[:-1]))).encode() + b"\0"


def read_cbor(pipe):
    head = pipe.read(ENVELOPE_SIZE)
    return head + pipe.read(int.from_bytes(head[len(ENVELOPE) :]))


def change_cbor(items, change):
    """The driver writes a number or a length either in an item's first byte or in four more."""
    changed = b""
    while items:
        kind, number = divmod(items[0], 32)
        end = 9 if items[0] == DOUBLE else 1
        if kind < 4 and number >= 24:
            end, number = 5, int.from_bytes(items[1:5])
        if items.startswith(ENVELOPE):
            end = ENVELOPE_SIZE + int.from_bytes(items[len(ENVELOPE) : ENVELOPE_SIZE])
            inner = change_cbor(items[ENVELOPE_SIZE:end], change)
            changed += ENVELOPE + len(inner).to_bytes(4) + inner
        elif encoding := ENCODINGS.get(kind):
            text = change(items[end : end + number].decode(encoding)).encode(encoding)
            changed += bytes([kind * 32 + 26]) + len(text).to_bytes(4) + text
            end += number
        else:
            changed += items[:end]
        items = items[end:]
    return changed
