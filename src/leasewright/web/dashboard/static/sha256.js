// The SHA-256 of a file, by which the server knows a file that it has not been sent.
"use strict";

const sha256 = (() => {
  const PIECE = 1 << 22;
  // The browser's own takes a file whole, and is missing on a host that is reached by plain http.
  const MOST_AT_ONCE = 1 << 26;

  const primes = [];
  for (let n = 2; primes.length < 64; n++) if (primes.every((prime) => n % prime)) primes.push(n);
  const fraction = (root) => (root % 1) * 2 ** 32;
  const ROUNDS = Int32Array.from(primes, (prime) => fraction(Math.cbrt(prime)));
  const turned = (word, by) => (word >>> by) | (word << (32 - by));

  function absorb(state, blocks) {
    const words = new Int32Array(64);
    for (let start = 0; start < blocks.byteLength; start += 64) {
      let a = state[0], b = state[1], c = state[2], d = state[3], e = state[4], f = state[5], g = state[6], h = state[7];
      for (let i = 0; i < 64; i++) {
        if (i < 16) {
          words[i] = blocks.getInt32(start + 4 * i);
        } else {
          const x = words[i - 15], y = words[i - 2];
          words[i] = words[i - 16] + (turned(x, 7) ^ turned(x, 18) ^ (x >>> 3)) + words[i - 7] + (turned(y, 17) ^ turned(y, 19) ^ (y >>> 10));
        }
        const first = (h + (turned(e, 6) ^ turned(e, 11) ^ turned(e, 25)) + ((e & f) ^ (~e & g)) + ROUNDS[i] + words[i]) | 0;
        const second = ((turned(a, 2) ^ turned(a, 13) ^ turned(a, 22)) + ((a & b) ^ (a & c) ^ (b & c))) | 0;
        h = g, g = f, f = e, e = (d + first) | 0, d = c, c = b, b = a, a = (first + second) | 0;
      }
      [a, b, c, d, e, f, g, h].forEach((word, i) => (state[i] += word));
    }
  }

  async function inPieces(file) {
    const state = Int32Array.from(primes.slice(0, 8), (prime) => fraction(Math.sqrt(prime)));
    const rest = file.size % 64;
    const padding = new DataView(new ArrayBuffer((rest < 56 ? 64 : 128) - rest));
    padding.setUint8(0, 0x80);
    padding.setBigUint64(padding.byteLength - 8, BigInt(file.size) * 8n);
    const padded = new Blob([file, padding]);
    for (let start = 0; start < padded.size; start += PIECE) {
      absorb(state, new DataView(await padded.slice(start, start + PIECE).arrayBuffer()));
    }
    return [...state].map((word) => (word >>> 0).toString(16).padStart(8, "0")).join("");
  }

  return async (file) => {
    if (!crypto.subtle || file.size > MOST_AT_ONCE) return inPieces(file);
    const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", await file.arrayBuffer()));
    return [...digest].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  };
})();
