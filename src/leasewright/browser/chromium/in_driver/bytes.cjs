// A cookie is bytes. As text, a byte that is not UTF-8 is a lone surrogate from U+DC80 to U+DCFF,
// as with Python's "surrogateescape".
const { isUtf8 } = require("node:buffer");

function toText(bytes) {
  if (isUtf8(bytes)) return bytes.toString();
  let text = "";
  for (let at = 0; at < bytes.length;) {
    const size = [1, 2, 3, 4].find((size) => isUtf8(bytes.subarray(at, at + size)));
    text += size ? bytes.toString("utf8", at, at + size) : String.fromCharCode(0xdc00 + bytes[at]);
    at += size ?? 1;
  }
  return text;
}

function toBytes(text) {
  const pieces = text.split(/([\udc80-\udcff])/u);
  return Buffer.concat(
    pieces.map((piece, n) =>
      n % 2 ? Buffer.of(piece.charCodeAt(0) - 0xdc00) : Buffer.from(piece),
    ),
  );
}

module.exports = { toText, toBytes };
