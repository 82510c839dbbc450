// Which cookies Chromium takes from an answer, and which it sends with a request.
//
// Cookies have Playwright's fields. A `request` has its `url`, and the URLs of the `frames` that it
// comes from, with the top one last. A top-level request has none.
const { isIP } = require("node:net");
const { domainToASCII } = require("node:url");
const { toBytes, toText } = require("./bytes.cjs");

const LONGEST_COOKIE = 4096;
const LONGEST_ATTRIBUTE = 1024;
const LONGEST_LIFE = 400 * 24 * 60 * 60;
const MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split(" ");
const SAME_SITE = new Map(["Strict", "Lax", "None"].map((each) => [each.toLowerCase(), each]));
const PREFIXES = {
  "__secure-": (cookie) => cookie.secure,
  "__host-": (cookie, given) =>
    cookie.secure &&
    given.get("path") === "/" &&
    (!given.get("domain") || isAddress(cookie.domain)),
  "__http-": (cookie) => cookie.secure && cookie.httpOnly,
  "__host-http-": (cookie) => cookie.httpOnly,
};

const bare = (domain) => domain.replace(/^\./, "");
const within = (host, domain) => `.${host}`.endsWith(`.${bare(domain)}`);
const isAddress = (host) => host.startsWith("[") || isIP(host) > 0;
const isExpired = (cookie) => cookie.expires !== -1 && cookie.expires <= Date.now() / 1000;
// Chromium escapes one more character than Node does.
const pathOf = (url) => url.pathname.replaceAll("|", "%7C");
const pairOf = ({ name, value }) => (name ? `${name}=${value}` : value);

function isSecure({ protocol, hostname }) {
  return protocol === "https:" || /^((.+\.)?localhost\.?|127(\.\d+){3}|\[::1\])$/.test(hostname);
}

function isOnPath(path, cookiePath) {
  return path === cookiePath || path.startsWith(cookiePath.replace(/\/?$/, "/"));
}

// Only Chromium has the list of public suffixes, so this takes a.co.uk and b.co.uk for one site.
function isCrossSite({ url, frames }) {
  const siteOf = ({ protocol, hostname }) =>
    protocol + (isAddress(hostname) ? hostname : hostname.split(".").slice(-2).join("."));
  return frames.some((frame) => siteOf(frame) !== siteOf(url));
}

function isInPartition(cookie, { url, frames }) {
  const site = URL.parse(cookie.partitionKey);
  const isOfSite = (each) =>
    each.protocol === site?.protocol && within(each.hostname, site.hostname);
  const crossSite = cookie._crHasCrossSiteAncestor ?? true;
  return isOfSite(frames.at(-1) ?? url) && crossSite !== [url, ...frames].every(isOfSite);
}

function split(text) {
  const at = text.indexOf("=");
  const parts = at < 0 ? [text] : [text.slice(0, at), text.slice(at + 1)];
  // `trim` would also take the byte 0xA0.
  return parts.map((part) => part.replace(/^[ \t]+|(?<![ \t])[ \t]+$/g, ""));
}

// In seconds, or NaN. The parts may come in any order, and a time zone is ignored.
function parseDate(text = "") {
  let day, month, year, time;
  for (const word of text.split(/[\t -/;-@[-`{-~]+/)) {
    if (!/^\d/.test(word)) {
      const found = MONTHS.indexOf(word.slice(0, 3).toLowerCase());
      if (found >= 0) month ??= found;
    } else if (word.includes(":"))
      time ??= /^(\d\d?):(\d\d?):(\d\d?)/.exec(word)?.slice(1).map(Number);
    else if (day === undefined && word.length <= 2) day = parseInt(word);
    else if (word.length <= 5) year ??= parseInt(word);
  }
  if (!time || time[1] > 59 || time[2] > 59) return NaN;
  if (year < 100) year += year < 70 ? 2000 : 1900;
  const date = new Date(Date.UTC(year, month, day, ...time));
  return date.getUTCDate() === day ? date / 1000 : NaN;
}

function expiryOf(given, serverDate) {
  const now = Date.now() / 1000;
  const maxAge = given.get("max-age") ?? "";
  // `Expires` is on the site's clock, which may differ from ours.
  const life = /^[+-]?\d+$/.test(maxAge)
    ? Number(maxAge)
    : parseDate(given.get("expires")) - (parseDate(serverDate) || now);
  if (Number.isNaN(life)) return -1;
  return life > 0 ? now + Math.min(life, LONGEST_LIFE) : 1;
}

function domainOf(given = "", host) {
  if (!given) return host;
  const domain = /^[!-$&-~]+$/.test(given) && domainToASCII(bare(given));
  if (!domain) return null;
  if (isAddress(host) || !domain.includes(".")) return domain === host ? host : null;
  return within(host, domain) ? `.${domain}` : null;
}

// `line` has a character for each byte, as Node gives a header. Null if Chromium would refuse it.
function parseCookie(line, request, serverDate) {
  const { url, frames } = request;
  const [pair, ...attributes] = line.split(";").map(split);
  const [name, value] = pair.length === 2 ? pair : ["", pair[0]];
  const size = name.length + value.length;
  if (!size || size > LONGEST_COOKIE || /[\0-\b\n-\x1f\x7f]/.test(line)) return null;
  if ((name + value).includes("\t") || (!name && value.includes("="))) return null;
  const given = new Map(
    attributes
      .map(([key, text = ""]) => [key.toLowerCase(), text])
      .filter(([, text]) => text.length <= LONGEST_ATTRIBUTE),
  );
  const text = (bytes) => toText(Buffer.from(bytes, "latin1"));
  const folder = pathOf(url).replace(/\/[^/]*$/, "") || "/";
  const cookie = {
    name: text(name),
    value: text(value),
    domain: domainOf(given.get("domain"), url.hostname),
    path: given.get("path")?.startsWith("/") ? text(given.get("path")) : folder,
    expires: expiryOf(given, serverDate),
    httpOnly: given.has("httponly"),
    secure: given.has("secure"),
    sameSite: SAME_SITE.get(given.get("samesite")?.toLowerCase()),
  };
  const crossSite = isCrossSite(request);
  const needsSecure = cookie.sameSite === "None" || given.has("partitioned");
  if (!cookie.domain || (cookie.secure ? !isSecure(url) : needsSecure)) return null;
  if (crossSite && cookie.sameSite !== "None") return null;
  // No request has such a path, and DevTools would respell it as one that some request has.
  if (pathOf(new URL(url.origin + cookie.path)) !== cookie.path) return null;
  for (const [prefix, allows] of Object.entries(PREFIXES))
    if ((name || value).toLowerCase().startsWith(prefix) && !(name && allows(cookie, given)))
      return null;
  if (given.has("partitioned")) {
    // Chromium cuts the host down to its site.
    const top = crossSite
      ? frames.at(-1)
      : { protocol: url.protocol, hostname: bare(cookie.domain) };
    cookie.partitionKey = `${top.protocol}//${top.hostname}`;
    cookie._crHasCrossSiteAncestor = crossSite;
  }
  return cookie;
}

function isSame(a, b) {
  const fields = ["name", "domain", "path", "partitionKey", "_crHasCrossSiteAncestor"];
  return fields.every((field) => a[field] === b[field]);
}

// What to store of the cookies that an answer has. Reading a large jar is slow, and seldom needed.
async function toStore(cookies, readJar, request) {
  if (isSecure(request.url) && !cookies.some((cookie) => cookie.partitionKey)) return cookies;
  const jar = await readJar();
  const partitioned = jar.filter((old) => old.partitionKey && isInPartition(old, request));
  const guarded = isSecure(request.url) ? [] : jar.filter((old) => old.secure && !old.partitionKey);
  const shadows = (cookie, old) =>
    old.name === cookie.name &&
    (within(bare(cookie.domain), old.domain) || within(bare(old.domain), cookie.domain)) &&
    isOnPath(cookie.path, old.path);
  const inKnownPartition = (cookie) =>
    partitioned
      .map(({ partitionKey, _crHasCrossSiteAncestor }) => ({
        ...cookie,
        partitionKey,
        _crHasCrossSiteAncestor,
      }))
      .find((moved, n) => isSame(moved, partitioned[n]));
  return cookies
    .filter((cookie) => !guarded.some((old) => shadows(cookie, old)))
    .map((cookie) => (cookie.partitionKey && inKnownPartition(cookie)) || cookie);
}

// The Cookie header, with a character for each byte. `jar` has the older of two cookies first.
//
// `shown` is the header of a page's request that was intercepted. There Chromium has applied its
// rules, but has left out the partitioned cookies and may have lost bytes.
function cookieHeader(jar, request, shown) {
  const { url } = request;
  const crossSite = isCrossSite(request);
  const nameIn = (pair) => pair.replace(/=.*|[^!-~]/gs, "");
  const names = new Set(shown?.split(";").map(nameIn));
  const matching = jar.filter(
    (cookie) =>
      (cookie.domain.startsWith(".")
        ? within(url.hostname, cookie.domain)
        : url.hostname === cookie.domain) &&
      isOnPath(pathOf(url), cookie.path) &&
      (!cookie.secure || isSecure(url)) &&
      (!crossSite || cookie.sameSite === "None") &&
      (!cookie.partitionKey || isInPartition(cookie, request)),
  );
  // The page asked for no credentials.
  if (shown === "" && !crossSite && matching.some((cookie) => !cookie.partitionKey)) return "";
  const pairs = matching
    .filter(
      (cookie) => shown === undefined || cookie.partitionKey || names.has(nameIn(pairOf(cookie))),
    )
    .sort((a, b) => b.path.length - a.path.length)
    .map(pairOf);
  return toBytes(pairs.join("; ")).toString("latin1");
}

module.exports = { cookieHeader, isExpired, isSame, parseCookie, toStore };
