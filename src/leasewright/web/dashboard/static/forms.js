// Reads forms, and talks to the server for them.
"use strict";

const forms = (() => {
  const labelOf = (field) => field.dataset.argument ?? field.labels?.[0]?.textContent ?? `The ${field.name}`;

  function refuse(field, why) {
    field.focus();
    throw new Error(`${labelOf(field)}: ${why}`);
  }

  function parse(text, field) {
    try {
      // A number too long for JavaScript is passed on digit for digit.
      return JSON.parse(text, (_, value, context) =>
        typeof value === "number" && context ? JSON.rawJSON(context.source) : value);
    } catch {
      return refuse(field, "this is not valid JSON.");
    }
  }

  const zoneOf = (field) => field.parentElement.querySelector(`[data-zone-of="${CSS.escape(field.id)}"]`);

  function withZone(text, field) {
    const zone = zoneOf(field)?.value ?? "";
    if (zone !== "local") return text + zone;
    const moment = new Date(text);
    const clock = (...parts) => parts.map((part) => String(part).padStart(2, "0")).join(":");
    if (clock(moment.getHours(), moment.getMinutes()) !== text.slice(11, 16)) {
      refuse(field, `the clocks skip ${text.slice(11, 16)} on that day. Give a time such as ${clock(moment.getHours(), moment.getMinutes())}.`);
    }
    const ahead = -Math.round(moment.getTimezoneOffset());
    return text + (ahead < 0 ? "-" : "+") + clock(Math.floor(Math.abs(ahead) / 60), Math.abs(ahead) % 60);
  }

  const readers = {
    choice: parse,
    json: parse,
    object: (text, field) =>
      text.trim().startsWith("{") ? parse(text, field) : refuse(field, 'name each one, as in {"prompt": "a fox"}.'),
    integer: (text) => (Number.isSafeInteger(Number(text)) ? Number(text) : text),
    number: Number,
    list: (text) => text.split(/[\s,]+/).filter(Boolean),
    integers: (text) => readers.list(text).map(readers.integer),
    "date-time": withZone,
    receipt: (text, field) => (/^\s*[[{"]/.test(text) ? parse(text, field) : text.trim()),
    secret: (text, field) => (text.includes(":***@") ? refuse(field, "type its password again in place of ***.") : text),
  };

  // A password field makes one line of a pasted key, so the lines are kept beside it.
  const pasted = new WeakMap();
  document.addEventListener("paste", (event) => {
    const field = event.target;
    if (!field.matches?.("[type=password]:is([name], [data-argument])")) return;
    const text = event.clipboardData.getData("text").replace(/^\ufeff+/, "").replace(/\r\n?/g, "\n");
    const value = text.replace(/^\s*\n|\n\s*$/g, "");
    if (value === event.clipboardData.getData("text") && !value.includes("\n")) return;
    event.preventDefault();
    if (value.includes("\n")) pasted.set(field, { value, shown: (field.value = value.replaceAll("\n", " ")) });
    else field.setRangeText(value, field.selectionStart, field.selectionEnd, "end");
    field.dispatchEvent(new Event("input", { bubbles: true }));
  });
  const textOf = (field) => (pasted.get(field)?.shown === field.value ? pasted.get(field).value : field.value);

  function unchanged(field) {
    const namer = document.querySelector(`[data-names="${CSS.escape(field.id)}"]`);
    if ([namer, zoneOf(field)].some((list) => list && !unchanged(list))) return false;
    return field.options ? field.selectedOptions[0].defaultSelected : field.value === field.defaultValue;
  }

  // With `changes`, what was changed, and null for a field that was emptied. Else what was filled in.
  // Fields with data-entry are the entries of one object, which has their common name.
  function read(form, { changes = false } = {}) {
    const values = {};
    const args = [];
    const files = [];
    for (const field of form.querySelectorAll("[name], [data-argument]")) {
      const { argument, entry, kind } = field.dataset;
      if (field.files) {
        files.push(...[...field.files].map((file) => [argument, file]));
      } else if (changes ? !unchanged(field) : field.value !== "") {
        const empty = field.value === "" && kind !== "list";
        const value = empty ? null : (readers[kind] ?? String)(textOf(field), field);
        if (entry !== undefined) values[field.name] = { ...values[field.name], [entry]: value };
        else if (argument === undefined) values[field.name] = value;
        else args.push([argument, value]);
      }
    }
    if (args.length) values.args = Object.fromEntries(args);
    return { values, files };
  }

  // A browser reads a chosen file only for as long as it stays as it was.
  const troubleWith = (file) => file.slice(0, 1).arrayBuffer().then(() => null, ({ name }) =>
    `${file.name} was ${name === "NotFoundError" ? "moved, renamed or deleted" : "saved again"} after you chose it. ` +
    "Choose it again. All else stays as you set it.");

  // A value goes as JSON, and a list of named parts as an upload.
  async function call(method, address, body, signal) {
    const request = { method, signal, headers: { "X-Leasewright-Page": "1" } };
    if (Array.isArray(body)) {
      request.body = new FormData();
      for (const [name, part] of body) request.body.append(name, part);
    } else if (body) {
      request.body = JSON.stringify(body);
      request.headers["Content-Type"] = "application/json";
    }
    const response = await fetch(address, request).catch(async () => {
      signal?.throwIfAborted();
      for (const [, part] of Array.isArray(body) ? body : []) {
        const trouble = part instanceof File && (await troubleWith(part));
        if (trouble) throw new Error(trouble);
      }
      throw Object.assign(new Error("The server did not answer."), { unanswered: method !== "GET" });
    });
    if (response.ok) return response;
    const { status } = response;
    const { detail = `The server answered ${status}.` } = await response.json().catch(() => ({}));
    throw Object.assign(new Error(detail), { status, unanswered: status === 502 || status === 504 });
  }

  // In another tab, so that this one keeps what was typed and the files that were chosen.
  function signedOut(place) {
    const link = Object.assign(document.createElement("a"), { href: "/", target: "_blank", textContent: "Sign in again" });
    place.replaceChildren("You are signed out. ", link, " in a new tab, and then go on here.");
  }

  // A list with data-names chooses the name that another field is sent under.
  function nameFields() {
    for (const list of document.querySelectorAll("[data-names]")) {
      const field = document.getElementById(list.dataset.names);
      field.name = list.value;
      field.setAttribute("list", `${list.value}-names`);
    }
  }

  // An option that stands for this device's time zone says which that is.
  function nameZones() {
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    for (const option of document.querySelectorAll("[data-zone-of] [value=local]")) option.text = `${timeZone} (this device)`;
  }

  // The browser refuses a half-filled date before the form is sent, in words that give no example.
  document.addEventListener("invalid", ({ target: field }) => {
    if (!field.dataset.example) return;
    const why = field.validity.rangeOverflow ? "give a date whose year has four digits" : `fill in every part, as in ${field.dataset.example}`;
    field.form.querySelector(".problem").replaceChildren(`${labelOf(field)}: ${why}.`);
  }, true);
  document.addEventListener("change", nameFields, true);
  addEventListener("pageshow", () => {
    // After Back, a browser shows the filter that was chosen above the rows from before it.
    for (const filter of document.querySelectorAll("form[role=search]")) filter.reset();
    nameFields();
    nameZones();
  });
  return { read, call, signedOut, troubleWith, zoneOf, nameZones };
})();
