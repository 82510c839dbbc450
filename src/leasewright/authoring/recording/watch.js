// Tells `Activity` what the recorder's script leaves out: when each step began, and on what.
(hook) => {
  const send = window.__leasewrightSaw, now = Date.now.bind(Date), loaded = now();
  const NAMING = ["aria-label", "placeholder", "name", "id"];
  const BUTTON = "button, [role=button], input[type=submit], input[type=button]";
  const FIELD = "input, textarea, select, [contenteditable]";
  const isTop = window === top;
  const ids = new WeakMap(), added = new WeakMap(), recorded = new WeakMap();
  const files = (window.__leasewrightFiles = []);
  let began = 0, target, wrapped, looking;

  const parent = (node) => node.parentNode ?? node.host;
  const idOf = (node) => ids.get(node) ?? ids.set(node, Math.random()).get(node);
  const appeared = (node) => (node ? Math.max(added.get(node) ?? 0, appeared(parent(node))) : loaded);
  const wordsOn = (button) => (button?.innerText || button?.value || button?.ariaLabel || "").slice(0, 80);
  const inSight = (root, selector) =>
    [...root.querySelectorAll(selector)].filter((each) => each.checkVisibility({ visibilityProperty: true }));
  const fieldsAround = (node) =>
    inSight(node.isConnected ? node.getRootNode() : document, FIELD).map((each) => each.name || each.type);
  const report = (name, more) =>
    send("action", {
      name,
      at: began,
      ended: now(),
      url: isTop ? location.href : "",
      element: idOf(target),
      appeared: appeared(target),
      loaded,
      names: [target.labels?.[0]?.innerText, ...NAMING.map((each) => target.getAttribute?.(each))]
        .filter(Boolean)
        .map((each) => each.trim().split("\n")[0]),
      link: target.closest?.("a[href]")?.getAttribute("href") ?? "",
      button: wordsOn(target.closest?.(BUTTON)),
      fields: name === "fill" ? "" : fieldsAround(target).join(),
      ...more,
    });
  // A control that opens or is replaced as the button goes down never gets its click.
  const describe = (node) => {
    if (!isTop || node.closest?.("select, input, label")) return {};
    const control = node.closest?.("button, a, [role], [aria-label]") ?? node;
    const [label, words] = [control.ariaLabel, control.innerText?.trim()];
    if (label) return { finder: ["get_by_label", label] };
    return words?.length < 80 && !words.includes("\n") ? { finder: ["get_by_text", words] } : {};
  };
  const keep = (list) => {
    files.splice(0, files.length, ...list);
    return files.map((file) => file.name);
  };

  // Only the recorder knows which events became steps, so we listen to what it sends.
  const wrap = () => {
    const original = window[hook];
    if (!original || original === wrapped) return;
    window[hook] = wrapped = (action, ...rest) => {
      const { name, selector, text } = action;
      if (name === "fill") recorded.set(target, text);
      report(name, { selector, text, files: name === "setInputFiles" ? keep(target.files) : [] });
      lookSoon();
      return original(action, ...rest);
    };
  };

  // Some editors take text with no input event. This one reaches the recorder and not the editor.
  const recordText = (editor) => {
    if (!editor.isContentEditable || editor.innerText === recorded.get(editor)) return;
    if (!editor.innerText.trim()) return;
    const stop = (event) => event.stopImmediatePropagation();
    document.addEventListener("input", stop, true);
    editor.dispatchEvent(new Event("input", { composed: true }));
    document.removeEventListener("input", stop, true);
  };

  const checkText = (node) => {
    recordText(node);
    // The recorder is paused, or the page has set the value itself.
    if (node === target && node.value && !recorded.has(node)) report("missedText");
  };

  const onEvent = (event) => {
    if (event.composedPath().some((node) => node.localName === "x-pw-glass")) return;
    const { type } = event, [node] = event.composedPath();
    wrap();
    if (type === "click" && !event.isTrusted) return;
    target = node;
    // A site may act as soon as the button goes down.
    if (type !== "click") began = now();
    // Enter in a field clicks its form's first button.
    if (type === "click" && !event.detail) report("implied");
    if (type === "pointerdown") report("gesture", describe(node));
    if (type === "keydown" && event.key === "Enter") {
      const held = [event.ctrlKey || event.metaKey ? "ControlOrMeta+" : "", event.shiftKey ? "Shift+" : ""];
      report("gesture", { text: `${held.join("")}Enter` });
    }
    const given = (event.dataTransfer ?? event.clipboardData)?.files;
    if (given?.length) report("dropFiles", { files: keep(given) });
    else if (type === "beforeinput" || type === "paste") setTimeout(checkText, 20, node);
  };

  // No event of an input that is outside the page reaches the recorder.
  for (const method of ["click", "showPicker"]) {
    const original = HTMLInputElement.prototype[method];
    HTMLInputElement.prototype[method] = function () {
      if (this.type === "file" && target) {
        const chosen = () => this.isConnected || report("chooseFiles", { files: keep(this.files) });
        this.addEventListener("change", chosen, { once: true, capture: true });
      }
      return original.call(this);
    };
  }

  const look = () => {
    looking = null;
    const text = document.body?.innerText.slice(0, 200_000) ?? "";
    send("text", { at: now(), text, buttons: inSight(document, BUTTON).slice(0, 500).map(wordsOn) });
  };
  const lookSoon = () => isTop && (looking ??= setTimeout(look, 150));
  const events = ["pointerdown", "click", "keydown", "beforeinput", "input", "paste", "drop"];
  const listen = () => events.forEach((type) => addEventListener(type, onEvent, true));
  listen();
  new MutationObserver((changes) => {
    for (const change of changes) for (const node of change.addedNodes) added.set(node, now());
    lookSoon();
    listen(); // document.open() removes listeners.
  }).observe(document, { subtree: true, childList: true, characterData: true });

  if (!isTop) return;
  // The new page tells of Back, because the old one's last words can be lost.
  const arrive = ({ navigationType, from }, at) => {
    if (navigationType !== "traverse" || !from) return;
    const name = navigation.currentEntry.index < from.index ? "go_back" : "go_forward";
    send("action", { name, at, url: from.url ?? "", link: location.href });
  };
  const how = navigation.activation?.navigationType;
  const typed = how === "traverse" || (how !== "reload" && !document.referrer);
  arrive(navigation.activation ?? {}, loaded);
  send("visit", { at: loaded, url: location.href, loads: true, typed });
  navigation.addEventListener("currententrychange", (event) => {
    const at = now();
    arrive(event, at);
    send("visit", { at, url: location.href, typed: event.navigationType === "traverse" });
  });
}
