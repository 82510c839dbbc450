// The remote view: its socket, its picture, and the site's tabs and dialogs.
"use strict";

(() => {
  const ENDED = ["new", "handed_back", "released", "refused"];
  const RECONNECT_AFTER = 1000;
  const LONG_LIST = 20;
  const REFUSALS = {
    401: "You are signed out of the control room. Reload to sign in again.",
    403: "Your token may no longer sign in to profiles.",
    404: "This profile is gone.",
  };
  const part = (id) => document.getElementById(id);
  const [remote, picture, keys, address] = ["remote", "picture", "keys", "address"].map(part);
  const viewer = crypto.getRandomValues(new Uint32Array(4)).join("-");
  let socket;
  let shown = {};

  const ended = () => ENDED.includes(remote.dataset.stage);

  function send(message) {
    if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
  }

  function size() {
    const fit = (pixels) => Math.max(200, Math.min(4000, pixels));
    return { type: "size", width: fit(part("screen").clientWidth), height: fit(part("screen").clientHeight) };
  }

  function connect(start) {
    const mine = new WebSocket(location.origin.replace(/^http/, "ws") + remote.dataset.socket);
    socket = mine;
    mine.onopen = () => send({ type: "hello", viewer, start, url: part("first-address").value, size: size() });
    mine.onmessage = ({ data }) => (data instanceof Blob ? paint(data) : update(JSON.parse(data)));
    mine.onclose = async () => {
      if (ended() || mine !== socket) return;
      update({ stage: "waiting", words: "The connection is lost. Trying again; if this lasts, reload." });
      // A socket does not say why it was refused.
      const { status } = await fetch(location.href, { signal: AbortSignal.timeout(5000) }).catch(() => ({}));
      if (REFUSALS[status]) return update({ stage: "refused", words: `${REFUSALS[status]} Nothing was approved.` });
      setTimeout(() => connect(false), RECONNECT_AFTER);
    };
  }

  async function paint(jpeg) {
    try {
      const image = await createImageBitmap(jpeg);
      // Clicks are aimed in the page's pixels, and a new tab's first frames come at another scale.
      const { width, height } = size();
      if (picture.width !== width || picture.height !== height) Object.assign(picture, { width, height });
      picture.getContext("2d").drawImage(image, 0, 0, width, height);
      image.close();
    } finally {
      send({ type: "shown" });
    }
  }

  function update(state) {
    const before = shown;
    const changed = (name) => JSON.stringify(state[name] ?? null) !== JSON.stringify(before[name] ?? null);
    shown = state;
    remote.dataset.stage = state.stage;
    part("words").classList.toggle("good", Boolean(state.good));
    part("hand-back").disabled = state.stage !== "open";
    if (changed("words")) part("words").textContent = state.words;
    if (changed("notice")) part("notice").textContent = state.notice ?? "";
    if (changed("tabs")) showTabs(state.tabs ?? []);
    if (changed("dialog")) showDialog(state.dialog);
    if (changed("popup")) showPopup(state.popup);
    if (changed("waiter")) {
      part("waiter").textContent = state.waiter ? `Someone is waiting for you to hand back or close: ${state.waiter}.` : "";
    }
    if (changed("stage") && state.stage === "handed_back") part("onward").focus();
    if (changed("stage") && state.stage === "open" && !before.tabs) keys.focus({ preventScroll: true });
  }

  function button(label, message) {
    const made = Object.assign(document.createElement("button"), { textContent: label });
    made.addEventListener("click", () => send(message));
    return made;
  }

  function showTabs(tabs) {
    const current = tabs.find((tab) => tab.shown);
    if (document.activeElement !== address) address.value = current?.url.replace("about:blank", "") ?? "";
    const buttons = tabs.map((tab, index) => {
      const made = button(index ? `Pop-up ${index}` : "First tab", { type: "show_tab", tab: tab.id });
      if (tab.shown) made.setAttribute("aria-current", "true");
      return made;
    });
    if (current) buttons.push(button("Close this tab", { type: "close_tab", tab: current.id }));
    part("tabs").replaceChildren(...(tabs.length > 1 ? buttons : []));
  }

  // Only a person's answer is sent on. A box that the server took away closes without one.
  function ask(box, open, answer) {
    box.close();
    if (!open) return;
    box.querySelector("form").onsubmit = (event) => answer(event.submitter?.value !== "dismiss");
    box.oncancel = () => answer(false);
    box.showModal();
  }

  function showDialog(dialog) {
    const leaving = dialog?.kind === "beforeunload";
    part("dialog-message").textContent = leaving ? "Leave this page?" : (dialog?.message ?? "");
    Object.assign(part("dialog-text"), { hidden: dialog?.kind !== "prompt", value: dialog?.text ?? "" });
    part("dialog-dismiss").hidden = dialog?.kind === "alert";
    ask(part("site-dialog"), dialog, (accept) => send({ type: "answer", accept, text: part("dialog-text").value }));
  }

  // Lists the options that have the text, each with its place in the site's list as its value.
  function listOptions({ options, selected }, text) {
    const all = document.createDocumentFragment();
    options.forEach(({ label, group, disabled }, index) => {
      if (!`${group} ${label}`.toLowerCase().includes(text.trim().toLowerCase())) return;
      if (group && !all.lastChild?.matches(`optgroup[label="${CSS.escape(group)}"]`)) {
        all.append(Object.assign(document.createElement("optgroup"), { label: group }));
      }
      (group ? all.lastChild : all).append(Object.assign(new Option(label, index), { disabled }));
    });
    const list = part("list-options");
    list.replaceChildren(all);
    list.value = text ? list.querySelector("option:enabled")?.value : selected;
  }

  function showPopup(popup) {
    const [options, filter, field] = ["list-options", "list-filter", "picker-value"].map(part);
    if (popup?.options) {
      listOptions(popup, "");
      Object.assign(filter, { value: "", hidden: popup.options.length <= LONG_LIST, oninput: () => listOptions(popup, filter.value) });
      part("list-note").textContent = popup.left_out
        ? `The last ${popup.left_out.toLocaleString("en")} options are not shown. To reach one, cancel and type its first letters.`
        : "";
    } else if (popup) {
      const { kind: type, min, max, step, value } = popup;
      Object.assign(field, { type, min, max, step, defaultValue: value, value });
    }
    ask(part("site-list"), popup?.options, (accept) => {
      send({ type: "choice", index: accept && options.value ? Number(options.value) : null });
    });
    ask(part("site-picker"), popup?.kind, (accept) => send({ type: "choice", value: accept ? field.value : null }));
  }

  part("start").addEventListener("submit", (event) => {
    event.preventDefault();
    picture.getContext("2d").clearRect(0, 0, picture.width, picture.height);
    update({ stage: "waiting", words: "Taking the lease." });
    connect(true);
  });
  part("toolbar").addEventListener("submit", (event) => {
    event.preventDefault();
    send({ type: "go", url: address.value.slice(0, 100_000) });
    keys.focus({ preventScroll: true });
  });
  for (const step of document.querySelectorAll("[data-step]")) {
    step.addEventListener("click", () => send({ type: step.dataset.step }));
  }
  part("hand-back").addEventListener("click", () => send({ type: "hand_back" }));
  part("leave").addEventListener("click", () => send({ type: "leave" }));
  part("show-keyboard").addEventListener("click", () => keys.focus({ preventScroll: true }));
  new ResizeObserver(() => ended() || send(size())).observe(part("screen"));
  forwardPointer(picture, keys, send);
  forwardKeys(keys, send, () => part("hand-back").focus());
  if (!ended()) connect(false);
})();
