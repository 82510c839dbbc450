// Runs in the page before a click, and follows the work that the click causes.
//
// A browser does not say which click began a download. So each callback and promise carries the
// click in whose work it was made, and each address that is opened is noted with that click. It
// stays until the page is left, since a click's second file may come long after its first.
(clickedHere) => {
  // A page may have variables of its own by such names as URL, navigation or print.
  const URL = window.webkitURL;
  const now = () => performance.now() / 1000;
  const sleep = seconds => new Promise(done => setTimeout(done, seconds * 1000));
  const isLocal = url => /^(blob|data):/.test(url);
  const key = url => {
    if (url.startsWith("data:")) return `${url.length} ${url.slice(0, 500)} ${url.slice(-500)}`;
    const base = document.baseURI;
    return URL.canParse(url, base) ? new URL(url, base).href.split("#")[0] : "";
  };

  function install() {
    const later = setTimeout.bind(window);
    const opened = new Map(), made = new Map(), timers = new Map(), posted = new Map();
    const owners = new WeakMap(), earlier = {clicks: 0, took: null, gaveUp: false};
    let click = null, running = null, input = null, turn = 0, saves = [];

    const wrap = (owner, names, around) => {
      for (const name of names.split(" ")) {
        if (typeof owner?.[name] !== "function") continue;
        owner[name] = new Proxy(owner[name], {
          apply: (real, self, args) => around(() => real.apply(self, args), args, self, name),
        });
      }
    };

    // Whose work is running

    // A poll that one click began may bring the next click's file.
    const believed = work => work && !(work.polls && work !== click) ? work : null;
    const cause = () => {
      const event = window.event;
      const message = event?.type === "message" && posted.get(event.data);
      const clicking = input?.eventPhase && click;
      return believed(running || clicking || message || owners.get(event?.target));
    };
    const enter = async work => {
      const mine = ++turn;
      running = work;
      work.activeAt = now();
      // A native `await` cannot be wrapped, but it goes on within these microtasks.
      for (let hops = 0; hops < 200 && mine === turn; hops++) await null;
      if (mine === turn) running = null;
    };
    const hold = work => {
      work.waits++;
      return () => { work.waits--; work.answeredAt = now(); };
    };
    const carry = call => {
      const work = cause(), promise = call();
      if (!work) return promise;
      const release = hold(work);
      const resume = () => { release(); enter(work); };
      Promise.resolve(promise).then(resume, resume);
      return promise;
    };
    const carryEvents = (call, args, self) => {
      const work = cause(), result = call();
      owners.set(self, work);
      if (work && self.readyState !== self.DONE)
        self.addEventListener("loadend", hold(work), {once: true});
      return result;
    };
    const ask = url => {
      const work = cause(), address = key(url?.url ?? String(url)), path = address.split("?")[0];
      if (!work) return;
      work.polls ||= work.asked.filter(each => each.split("?")[0] === path).length >= 2;
      work.asked = [...work.asked.slice(-199), address];
    };

    wrap(window, "fetch", (call, [url]) => (ask(url), carry(call)));
    wrap(Response.prototype, "arrayBuffer blob bytes formData json text", carry);
    wrap(Blob.prototype, "arrayBuffer bytes text", carry);
    wrap(ReadableStream.prototype, "pipeTo", carry);
    wrap(ReadableStreamDefaultReader.prototype, "read", carry);
    wrap(window.SubtleCrypto?.prototype, "decrypt digest importKey sign", carry);
    wrap(XMLHttpRequest.prototype, "open", (call, [, url]) => (ask(url), call()));
    wrap(XMLHttpRequest.prototype, "send", carryEvents);
    wrap(FileReader.prototype, "readAsArrayBuffer readAsDataURL readAsText", carryEvents);
    const carryCallback = (call, args, self, name) => {
      const work = cause(), [callback, delay] = args;
      if (!work || typeof callback !== "function") return call();
      const wind = () => timers.set(id, {work, due: now() + (Number(delay) || 0) / 1000});
      args[0] = function (...given) {
        if (name === "setTimeout") timers.delete(id);
        if (name === "setInterval") wind();
        enter(work);
        return callback.apply(this, given);
      };
      const id = call();
      if (name.startsWith("set")) wind();
      return id;
    };
    wrap(window, "setTimeout setInterval requestAnimationFrame requestIdleCallback", carryCallback);
    wrap(HTMLCanvasElement.prototype, "toBlob", carryCallback);
    wrap(window, "clearTimeout clearInterval", (call, [id]) => (timers.delete(id), call()));

    // What answers a socket or a worker cannot be traced, and may take any time.
    const handOff = call => {
      if (click && [click, null].includes(cause())) click.handedOff = true;
      return call();
    };
    for (const kind of [window.Worker, window.ServiceWorker, window.BroadcastChannel])
      wrap(kind?.prototype, "postMessage", handOff);
    for (const kind of [WebSocket, window.RTCDataChannel]) wrap(kind?.prototype, "send", handOff);
    wrap(window.MediaRecorder?.prototype, "start", handOff);
    // React sends itself a plain value. A wrapper on the window's own would change `event.source`.
    wrap(MessagePort.prototype, "postMessage", (call, [data]) => {
      if (data === Object(data)) return handOff(call);
      if (posted.size > 1000) posted.clear();
      posted.set(data, cause());
      return call();
    });
    addEventListener("message", () => click && (click.changedAt = now()));

    // What it opens

    const expectMore = work => earlier.took = Math.max(earlier.took, work.took);
    const note = (url, work = cause()) => {
      if (opened.size > 1000) opened.delete(opened.keys().next().value);
      opened.set(key(url), click && !click.began ? "before" : work);
      work?.opened.add(key(url));
      if (work?.ended) expectMore(work);
    };
    const save = (href, download = "", work = cause()) => {
      const link = Object.assign(document.createElement("a"), {href, download});
      const before = running;
      running = work;
      link.click();
      running = before;
    };
    wrap(HTMLAnchorElement.prototype, "click dispatchEvent", (call, [event], link) => {
      if (event && event.type !== "click") return call();
      if (click && link.hasAttribute("download")) {
        // Chromium silently drops a page's downloads beyond ten a second.
        saves = saves.filter(at => at > now() - 1.1);
        if (saves.length >= 9) return void setTimeout(save, 250, link.href, link.download);
        saves.push(now());
      }
      note(link.href);
      return call();
    });
    // A GET puts its fields in place of the address's query.
    const actionOf = form => key(form.getAttribute("action") ?? "").split("?")[0];
    wrap(HTMLFormElement.prototype, "submit", (call, args, form) => (note(actionOf(form)), call()));
    wrap(window, "open", (call, [url]) => {
      if (url) note(String(url));
      const tab = call();
      try { wrap(tab, "print", refusePrint); } catch {}
      return tab;
    });
    window.navigation?.addEventListener?.("navigate", event => {
      const {url, sameDocument} = event.destination;
      if (sameDocument || event.formData || event.sourceElement?.closest("form, [form]")) return;
      const work = cause() ?? (event.userInitiated ? click : null);
      if (click && isLocal(url) && event.downloadRequest === null && event.cancelable) {
        event.preventDefault();
        later(() => save(url, "", work));
      } else note(url, work);
    });
    for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click", "submit"]) {
      addEventListener(type, event => {
        if (click && event.isTrusted && type !== "submit") click.began = true;
        if (click && event.isTrusted && (type !== "submit" || event.submitter)) input = event;
        const link = event.composedPath().find(each => each instanceof HTMLAnchorElement);
        if (type === "click" && link && event.isTrusted) click?.links.push(link);
        if (type === "submit") opened.set(actionOf(event.target), cause());
      }, true);
    }
    const changes = new MutationObserver(records => {
      click.changedAt = now();
      for (const {target, attributeName, addedNodes} of records)
        for (const node of attributeName === "src" ? [target] : addedNodes)
          if (node instanceof HTMLIFrameElement && node.src) note(node.src);
    });
    wrap(URL, "createObjectURL", call => {
      const url = call();
      if (click) made.set(url, cause());
      return url;
    });
    // Pages revoke a blob's address as soon as they have shown it.
    wrap(URL, "revokeObjectURL", call => click ? void click.held.push(call) : call());

    // A PDF that the click fetched and never looked into was meant for the person as it is.
    const fetched = (work, blob, url) => {
      const isPdf = blob instanceof Blob && blob.type === "application/pdf";
      if (isPdf && work && work === click) work.pdfs.push({blob, url});
    };
    const read = new WeakSet();
    wrap(Response.prototype, "blob", (call, args, {url}) => {
      const work = cause(), promise = call();
      if (work) promise.then(blob => fetched(work, blob, url), () => {});
      return promise;
    });
    wrap(XMLHttpRequest.prototype, "send", (call, args, xhr) => {
      const work = cause();
      const loaded = () => fetched(work, xhr.response, xhr.responseURL);
      if (work) xhr.addEventListener("load", loaded, {once: true});
      return call();
    });
    const noteRead = (call, blob) => (read.add(Object(blob)), call());
    wrap(Blob.prototype, "arrayBuffer bytes slice stream", (call, _, blob) => noteRead(call, blob));
    wrap(FileReader.prototype, "readAsArrayBuffer readAsDataURL", (call, [b]) => noteRead(call, b));
    const unreadPdf = ({pdfs}) => pdfs.length === 1 && !read.has(pdfs[0].blob) ? pdfs[0].url : null;

    // What asks a person

    const refusePrint = call => click ? void (click.dialog = {kind: "print"}) : call();
    if (String(window.print).includes("[native code]")) wrap(window, "print", refusePrint);
    wrap(window, "alert confirm prompt", (call, [text], self, kind) => {
      const answer = call();
      if (click && !answer) click.dialog = {kind, text: String(text ?? "").slice(0, 200)};
      return answer;
    });

    // A save dialog gives the page a real file, in a storage bucket apart from the site's own.
    const stamp = file => `${file.size} ${file.lastModified}`;
    wrap(window, "showSaveFilePicker showDirectoryPicker", (call, [options], self, name) => {
      if (!click) return call();
      const work = click, accepted = Object.values(options?.types?.[0]?.accept ?? {}).flat();
      const wanted = options?.suggestedName || `download${accepted[0] ?? ""}`;
      work.dialog = {kind: "save"};
      return carry(async () => {
        const bucket = `leasewright-${crypto.randomUUID()}`, expires = Date.now() + 86_400_000;
        work.buckets.push(bucket);
        const storage = await navigator.storageBuckets.open(bucket, {expires});
        const folder = await storage.getDirectory();
        saveWritten(folder, work);
        if (name === "showDirectoryPicker") return folder;
        return folder.getFileHandle(wanted.replace(/[/\\]/g, "_"), {create: true});
      });
    });
    wrap(window.FileSystemFileHandle?.prototype, "createWritable", (call, args, handle) => {
      const work = click;
      if (!work?.buckets.length) return call();
      return carry(async () => {
        work.writers.push({handle, before: stamp(await handle.getFile())});
        // A file's time counts in milliseconds, and has to change when the page closes it.
        await sleep(0.002);
        return call();
      });
    });
    wrap(window.FileSystemWritableFileStream?.prototype, "write seek truncate", carry);
    wrap(window.FileSystemDirectoryHandle?.prototype, "getDirectoryHandle getFileHandle", carry);
    wrap(window.FileSystemFileHandle?.prototype, "getFile", carry);
    for (const kind of [WritableStream, WritableStreamDefaultWriter])
      wrap(kind.prototype, "close write", carry);
    async function* filesIn(folder) {
      for await (const entry of folder.values()) {
        if (entry.kind === "directory") yield* filesIn(entry);
        else if (!entry.name.endsWith(".crswap")) yield await entry.getFile();
      }
    }
    async function saveWritten(folder, work) {
      // Nothing tells of a stream's end, but the file changes only then.
      for (let seen = "", since = now(); click === work; await new Promise(go => later(go, 100))) {
        const files = [];
        try {
          for await (const file of filesIn(folder)) files.push(file);
          for (const writer of work.writers.filter(each => !each.closed))
            writer.closed = stamp(await writer.handle.getFile()) !== writer.before;
        } catch { continue; }  // The page has just changed it.
        const state = files.map(stamp).join();
        if (state !== seen) {
          [seen, since] = [state, now()];
          continue;
        }
        const written = work.writers.length ? work.writers.every(each => each.closed)
          : files.length && files.every(file => file.size);
        // A page may add to its file again and again.
        if (!written || now() < since + 0.5 || isBusy(work, since, 3)) continue;
        return files.forEach(file => save(URL.createObjectURL(file), file.name, work));
      }
    }

    const dues = work => [...timers.values()].filter(t => t.work === work).map(t => t.due);
    const isBusy = (work, since, horizon) => {
      const until = Math.max(since, work.answeredAt) + horizon;
      const stirs = now() < work.activeAt + 0.1 || dues(work).some(due => due < until);
      return work.waits > 0 || (stirs && now() < until);
    };

    return clicked => {
      const work = click = {
        began: !clicked, handedOff: false, dialog: null, polls: false,
        waits: 0, activeAt: 0, answeredAt: 0, changedAt: 0,
        asked: [], links: [], pdfs: [], opened: new Set(), held: [], buckets: [], writers: [],
      };
      const everything = {subtree: true, childList: true, attributes: true, characterData: true};
      changes.observe(document, everything);
      const whose = url => {
        const found = opened.has(url) ? opened.get(url) : opened.get(url.split("?")[0]);
        if (found !== undefined) return found && found === work;
        const leadsThere = link => key(String(link.href)) === url;
        if (work.links.some(leadsThere)) return true;
        // The job may have clicked that link by itself, before anything was traced.
        return [...document.querySelectorAll("a[download]")].some(leadsThere) ? false : null;
      };
      return {
        look: ({urls, waited, horizon}) => ({
          ours: urls.map(url => whose(key(url))),
          busy: isBusy(work, now() - waited, horizon),
          waiting: work.waits > 0 || dues(work).length > 0 || now() < work.activeAt + 0.5,
          moving: now() < work.changedAt + 0.5
            || document.getAnimations().some(each => each.playState === "running"),
          handed_off: work.handedOff,
          asked: work.asked,
          opened: [...work.opened],
          dialog: work.dialog,
          unsaved_pdf: unreadPdf(work),
          earlier_clicks: earlier.clicks,
          earlier_took: earlier.took,
          earlier_given_up: earlier.gaveUp,
        }),
        save: url => save(url, "", made.get(url) ?? null),
        savePdf: name => save(URL.createObjectURL(work.pdfs.pop().blob), name, work),
        end: ({givenUp, files, took, traced}) => {
          if (click !== work) return false;
          click = input = null;
          changes.disconnect();
          made.clear();
          work.held.forEach(revoke => revoke());
          earlier.clicks++;
          Object.assign(work, {ended: true, took, pdfs: [], held: [], links: []});
          if (files && (work.handedOff || !traced || work.opened.size > files)) expectMore(work);
          const acted = work.handedOff || work.asked.length + work.opened.size > 0;
          earlier.gaveUp ||= givenUp && acted;
          return work.buckets.length > 0;
        },
        tidy: () => Promise.all(work.buckets.map(name => navigator.storageBuckets.delete(name))),
      };
    };
  }

  const KEY = Symbol.for("leasewright.clicks");
  if (!window[KEY]) Object.defineProperty(window, KEY, {value: install()});
  return window[KEY](Boolean(clickedHere));
}
