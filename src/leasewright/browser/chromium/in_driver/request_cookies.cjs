// Has every request that the driver sends treat cookies by Chromium's rules, and not Playwright's.
//
// A lent or attached browser's requests pass through here too, since our driver has their context.
// The rules apply to a context whole or not at all.
const { subscribe } = require("node:diagnostics_channel");
const { once } = require("node:events");
const { createServer } = require("node:http");
const { text } = require("node:stream/consumers");
const { setTimeout } = require("node:timers/promises");
const { cookieHeader, isExpired, isSame, parseCookie, toStore } = require("./cookie_rules.cjs");
const { addCommand, follow, need, server } = require("./hooks.cjs");

// Names the frame for which `send_once` sends a request. It does not reach the site.
const FRAME_HEADER = "leasewright-frame";
// Node would refuse a whole answer for four cookies of full size, or one with a control character.
const PARSE_AS_CHROMIUM = { maxHeaderSize: 256 * 1024, httpValidation: "relaxed" };
// The domain of the cookie with which the worker asks for our jar.
const ASKS_FOR_JAR = "check.leasewright.invalid";
const TRIAL_MILLISECONDS = 20_000;

// Playwright hands over an answer's Set-Cookie lines without its Date.
const dates = new WeakMap();
subscribe("http.client.response.finish", ({ response: { headers } }) => {
  if (headers["set-cookie"]) dates.set(headers["set-cookie"], headers.date);
});

// The jar of a request context that has no browser. Playwright's has no partitions and no order.
class Jar {
  #cookies;

  constructor(cookies) {
    this.#cookies = cookies;
  }

  allCookies() {
    return (this.#cookies = this.#cookies.filter((cookie) => !isExpired(cookie)));
  }

  addCookies(cookies) {
    for (const given of cookies) {
      const cookie = { ...given, sameSite: given.sameSite ?? "Lax" };
      const all = this.allCookies();
      const at = all.findIndex((old) => isSame(old, cookie));
      // Only a cookie whose value stays keeps its age, and so its place in the header.
      if (all[at]?.value === cookie.value) all[at] = cookie;
      else this.#cookies = [...all.filter((_, n) => n !== at), cookie];
    }
  }

  removeCookies(matches) {
    this.#cookies = this.#cookies.filter((cookie) => !matches(cookie));
  }
}

const allCookies = (requests, progress = server.nullProgress) => requests.cookies(progress, []);
const valueIn = (headers, wanted) =>
  headers.find(({ name }) => name.toLowerCase() === wanted)?.value;

async function store(requests, cookies, request) {
  const kept = await toStore(cookies, () => allCookies(requests), request);
  // Each by itself, since a cookie that is refused must not cost the others.
  await Promise.allSettled(kept.map((cookie) => requests.addCookies([cookie])));
}

function framesFrom(frame, navigates) {
  const urls = [];
  for (frame = navigates ? frame?.parentFrame() : frame; frame; frame = frame.parentFrame()) {
    // A blank frame has no origin in its URL, and is of its parent's site.
    const origin = URL.parse(URL.parse(frame.url())?.origin);
    if (origin) urls.push(origin);
  }
  return urls;
}

function framesOf(context, { frameId, navigates }) {
  const frame = context
    .pages()
    .map((page) => page.frameManager.frame(frameId))
    .find(Boolean);
  return framesFrom(frame, navigates);
}

// For a call in place of a page's request: its `frames`, and the cookies that Chromium has `shown`.
function pageRequestOf(context, { url, headers = [] }) {
  const cookie = valueIn(headers, "cookie");
  const named = valueIn(headers, FRAME_HEADER);
  if (named) return { frames: framesOf(context, JSON.parse(named)), shown: cookie ?? "" };
  // `route.fetch` says nothing of its route, but passes on that request's headers.
  const routed = [...(context?._routesInFlight ?? [])]
    .map((route) => route.request())
    .filter((request) => headers.length && valueIn(request.headers(), "cookie") === cookie);
  const same = routed.find((request) => request.url() === url);
  const request = same ?? (cookie && routed[0]);
  if (!request) return undefined;
  const frames = framesFrom(request.frame(), request.isNavigationRequest());
  return { frames, shown: same && (cookie ?? "") };
}

const overlaid = (object, methods) =>
  new Proxy(object, {
    get: (target, key) => (Object.hasOwn(methods, key) ? methods[key] : target[key]),
  });

// What takes the place of the request context's `fetch`.
function fetchByOurRules(requests, context) {
  const { fetch, _sendRequest } = requests;
  return (progress, params) => {
    const ofPage = pageRequestOf(context, params);
    const frames = ofPage?.frames ?? [];
    const dropped = ofPage ? ["cookie", FRAME_HEADER] : [];
    const headers = params.headers?.filter(({ name }) => !dropped.includes(name.toLowerCase()));
    let first, request, ours;
    // These stand in for the context's methods in this call alone, as they know its frames.
    const methods = {
      _sendRequest(progress, log, url, options, body) {
        return _sendRequest.call(
          this,
          progress,
          log,
          url,
          { ...options, ...PARSE_AS_CHROMIUM },
          body,
        );
      },
      async _updateRequestCookieHeader(progress, url, headers) {
        request = { url, frames };
        first ??= url;
        // A second try has the headers of the first, whose answer may have changed a cookie.
        if (ours) delete headers.cookie;
        ours = !Object.keys(headers).some((name) => name.toLowerCase() === "cookie");
        if (!ours) return;
        const shown = url === first ? ofPage?.shown : undefined;
        const header = cookieHeader(await allCookies(requests, progress), request, shown);
        if (header) headers.cookie = header;
      },
      _parseSetCookieHeader: (_, lines = []) =>
        lines.map((line) => parseCookie(line, request, dates.get(lines))).filter(Boolean),
      addCookies: (cookies) => store(requests, cookies, request),
    };
    return fetch.call(overlaid(requests, methods), progress, { ...params, headers });
  };
}

// A release may keep the names and change what they do. So a redirect that sets a cookie is
// followed on a server of our own, with another jar and no proxy.
async function tryOut(requests) {
  need(requests, "_defaultOptions");
  const [jar, seen] = [new Jar([]), []];
  const site = createServer(async (request, response) => {
    seen.push(`${request.headers.cookie ?? ""} ${await text(request).catch(String)}`);
    const moved = { location: "/next", "set-cookie": "a=\xf6" };
    response.writeHead(...(request.url === "/" ? [307, moved] : [200])).end();
  });
  const twin = overlaid(requests, {
    _defaultOptions: () => ({ userAgent: "Leasewright" }),
    cookies: async () => jar.allCookies(),
    addCookies: async (cookies) => jar.addCookies(cookies),
  });
  // What goes wrong in one of Playwright's callbacks would end the driver.
  let fail;
  const crashed = new Promise((resolve) => (fail = () => resolve({})));
  process.on("uncaughtException", fail);
  try {
    await once(site.listen(0, "127.0.0.1"), "listening");
    const url = `http://127.0.0.1:${site.address().port}/`;
    const call = { url, method: "POST", postData: Buffer.from("body") };
    const { status } = await Promise.race([
      fetchByOurRules(twin)(server.nullProgress, call),
      crashed,
      setTimeout(TRIAL_MILLISECONDS, {}, { ref: false }),
    ]);
    const found = JSON.stringify([status, seen, jar.allCookies().map(({ value }) => value)]);
    if (found !== JSON.stringify([200, [" body", "a=\xf6 body"], ["\udcf6"]]))
      throw new Error("Playwright sends requests in another way.");
  } finally {
    site.close().closeAllConnections();
    process.off("uncaughtException", fail);
  }
}

let trial;
async function needFetch(requests, tested) {
  need(server, "nullProgress");
  need(requests, "fetch", "cookies", "addCookies");
  need(requests, "_sendRequest", "_updateRequestCookieHeader", "_parseSetCookieHeader");
  need(await allCookies(requests), "filter");
  if (!tested) await (trial ??= tryOut(requests));
}

addCommand("takeOverCookies", async (context, { tested }) => {
  need(context, "fetchRequest", "_routesInFlight");
  need(server.Request?.prototype, "url", "headers", "frame", "isNavigationRequest");
  for (const page of context.pages()) {
    need(page.frameManager, "frame");
    need(page.mainFrame(), "url", "parentFrame");
  }
  await needFetch(context.fetchRequest, tested);
  if (!Object.hasOwn(context.fetchRequest, "fetch"))
    context.fetchRequest.fetch = fetchByOurRules(context.fetchRequest, context);
  return {};
});

// For a request that `send_once` has another process send.
const requestOf = (context, params) => ({
  url: new URL(params.url),
  frames: framesOf(context, params),
});
addCommand("getCookieHeader", async (context, params) => {
  const cookies = await allCookies(context.fetchRequest);
  return { header: cookieHeader(cookies, requestOf(context, params), params.shown) };
});
addCommand("storeCookies", async (context, params) => {
  const request = requestOf(context, params);
  const cookies = params.lines.map((line) => parseCookie(line, request, params.date));
  await store(context.fetchRequest, cookies.filter(Boolean), request);
  return {};
});

follow(server?.PlaywrightDispatcher?.prototype, "newRequest", async ({ request }, params) => {
  const [requests, cookies] = [request._object, params.storageState.cookies];
  const asking = cookies.find(({ domain }) => domain === ASKS_FOR_JAR);
  if (!asking) return;
  need(requests._cookieStore, "allCookies", "addCookies", "removeCookies");
  await needFetch(requests, asking.value === "tested");
  requests._cookieStore = new Jar(cookies.filter((cookie) => cookie !== asking));
  requests.fetch = fetchByOurRules(requests);
});
