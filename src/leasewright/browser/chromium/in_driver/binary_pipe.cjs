// Talks to the browsers that we start in CBOR, which is DevTools' own form of its messages.
//
// Chromium's translation to and from JSON drops every byte of a cookie that is not UTF-8, so such a
// cookie could be neither saved nor put back. We translate instead, and Playwright still sees JSON.
const childProcess = require("node:child_process");
const { Transform, Writable } = require("node:stream");
const { toBytes, toText } = require("./bytes.cjs");

const PIPE = "--remote-debugging-pipe";
const OURS = "--leasewright-launch=";
// The kinds of item that have a number in their head. DevTools uses bare bytes for UTF-16.
const [POSITIVE, NEGATIVE, UTF16, UTF8] = [0, 1, 2, 3];
const [ARRAY, MAP, END, BINARY] = [0x9f, 0xbf, 0xff, 0xd6];
const [FALSE, TRUE, NULL, DOUBLE] = [0xf4, 0xf5, 0xf6, 0xfb];
// Each map and array is wrapped in this, followed by its size in four bytes.
const ENVELOPE = Buffer.of(0xd8, 0x18, 0x5a);
const ENVELOPE_SIZE = ENVELOPE.length + 4;
// Of an item with no more to it, or of what comes before its contents.
const LONGEST_HEAD = 9;

function decode(bytes) {
  let at = 0;

  function number() {
    const small = bytes[at++] & 31;
    if (small < 24) return small;
    const width = 1 << (small - 24);
    at += width;
    return bytes.readUIntBE(at - width, width);
  }

  function string(encoding, exact = false) {
    const size = number();
    at += size;
    const text = bytes.toString(encoding, at - size, at);
    return exact && text.includes("\ufffd") ? toText(bytes.subarray(at - size, at)) : text;
  }

  function item(inCookies) {
    if (bytes[at] === ENVELOPE[0]) at += ENVELOPE_SIZE;
    switch (bytes[at] >> 5) {
      case POSITIVE:
        return number();
      case NEGATIVE:
        return -1 - number();
      case UTF16:
        return string("utf16le");
      case UTF8:
        return string("utf8", inCookies);
    }
    switch (bytes[at++]) {
      case MAP: {
        const map = Object.create(null);
        while (bytes[at] !== END) {
          const key = item(false);
          map[key] = item(inCookies || key === "cookies");
        }
        at++;
        return map;
      }
      case ARRAY: {
        const array = [];
        while (bytes[at] !== END) array.push(item(inCookies));
        at++;
        return array;
      }
      case BINARY:
        return string("base64");
      case DOUBLE:
        at += 8;
        return bytes.readDoubleBE(at - 8);
      case FALSE:
        return false;
      case TRUE:
        return true;
      case NULL:
        return null;
    }
    throw new Error("The browser sent a message that is not DevTools' CBOR.");
  }

  return item(false);
}

// Into one buffer, since to make and join one for each item takes several times as long.
function encode(json) {
  let bytes = Buffer.allocUnsafe(json.length + 512);
  let at = 0;

  function makeRoom(size) {
    if (at + size > bytes.length) bytes = Buffer.concat([bytes], 2 * (at + size));
  }

  function head(kind, number) {
    bytes[at++] = (kind << 5) | (number < 24 ? number : 26);
    if (number >= 24) at = bytes.writeUInt32BE(number, at);
  }

  function string(text, exact) {
    const given = exact && toBytes(text);
    const wide = !exact && Buffer.byteLength(text) !== text.length;
    const size = exact ? given.length : text.length * (wide ? 2 : 1);
    makeRoom(LONGEST_HEAD + size);
    head(wide ? UTF16 : UTF8, size);
    at += exact ? given.copy(bytes, at) : bytes.write(text, at, wide ? "utf16le" : "latin1");
  }

  // Only a command's own `cookies` are bytes. A page's data, further in, may have that key too.
  function item(value, depth, inCookies) {
    if (typeof value === "string") return string(value, inCookies);
    makeRoom(LONGEST_HEAD);
    if (value === null) bytes[at++] = NULL;
    else if (typeof value === "boolean") bytes[at++] = value ? TRUE : FALSE;
    else if (typeof value === "object") container(value, depth, inCookies);
    else if (value !== (value | 0)) at = bytes.writeDoubleBE(value, bytes.writeUInt8(DOUBLE, at));
    else if (value < 0) head(NEGATIVE, -1 - value);
    else head(POSITIVE, value);
  }

  function container(value, depth, inCookies) {
    bytes.set(ENVELOPE, at);
    const start = (at += ENVELOPE_SIZE);
    if (Array.isArray(value)) {
      bytes[at++] = ARRAY;
      for (const each of value) item(each, depth, inCookies);
    } else {
      bytes[at++] = MAP;
      for (const key of Object.keys(value)) {
        string(key, false);
        item(value[key], depth + 1, inCookies || (depth === 1 && key === "cookies"));
      }
    }
    makeRoom(1);
    bytes[at++] = END;
    bytes.writeUInt32BE(at - start, start - 4);
  }

  item(JSON.parse(json), 0, false);
  return bytes.subarray(0, at);
}

function toBrowser(pipe) {
  let pending = "";
  const text = new TextDecoder();
  const json = new Writable({
    decodeStrings: false,
    write(chunk, _, done) {
      const written = typeof chunk === "string" ? chunk : text.decode(chunk, { stream: true });
      const messages = written.split("\0");
      messages[0] = pending + messages[0];
      pending = messages.pop();
      for (const message of messages) pipe.write(encode(message));
      done();
    },
    final: (done) => pipe.end(done),
  });
  pipe.on("error", (error) => json.destroy(error));
  return json;
}

function fromBrowser(pipe) {
  let chunks = [];
  let have = 0;
  let needed = ENVELOPE_SIZE;
  const json = new Transform({
    transform(chunk, _, done) {
      chunks.push(chunk);
      have += chunk.length;
      if (have < needed) return done();
      let bytes = Buffer.concat(chunks);
      const sizeOfNext = () =>
        ENVELOPE_SIZE + (bytes.length < ENVELOPE_SIZE ? 0 : bytes.readUInt32BE(ENVELOPE.length));
      try {
        while (bytes.length >= (needed = sizeOfNext())) {
          this.push(`${JSON.stringify(decode(bytes))}\0`);
          bytes = bytes.subarray(needed);
        }
      } catch (error) {
        return done(error); // It ends this browser's connection, and not the driver.
      }
      [chunks, have] = [[bytes], bytes.length];
      done();
    },
  });
  pipe.on("error", (error) => json.destroy(error));
  return pipe.pipe(json);
}

const { spawn } = childProcess;
childProcess.spawn = function (command, args, ...rest) {
  if (!(Array.isArray(args) && args.includes(PIPE) && args.some((arg) => arg.startsWith(OURS))))
    return spawn.apply(this, arguments);
  const child = spawn(command, args.with(args.indexOf(PIPE), `${PIPE}=cbor`), ...rest);
  if (child.pid) child.stdio.splice(3, 2, toBrowser(child.stdio[3]), fromBrowser(child.stdio[4]));
  return child;
};
