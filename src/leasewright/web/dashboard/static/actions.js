// Sends each form that has data-api="METHOD /path" to the HTTP API as JSON.
"use strict";

(() => {
  const toast = document.getElementById("toast");
  let toastTimer;

  function announce(text, failed = false) {
    toast.textContent = text;
    toast.classList.toggle("failed", failed);
    clearTimeout(toastTimer);
    toastTimer = setTimeout(() => (toast.textContent = ""), failed ? 15_000 : 5_000);
  }

  function parse(text, field) {
    try {
      // A number too long for JavaScript is passed on digit for digit.
      return JSON.parse(text, (_, value, context) =>
        typeof value === "number" && context ? JSON.rawJSON(context.source) : value);
    } catch {
      field.focus();
      throw new Error(`${field.dataset.argument ?? field.name} is not valid JSON.`);
    }
  }

  const readers = {
    choice: parse,
    json: parse,
    integer: (text) => (Number.isSafeInteger(Number(text)) ? Number(text) : text),
    number: Number,
    list: (text) => text.split(/[\s,]+/).filter(Boolean),
    time: (text) => new Date(text).toISOString(),
    receipt: (text, field) => (/^\s*[[{"]/.test(text) ? parse(text, field) : text.trim()),
    secret(text) {
      if (text.includes(":***@")) throw new Error("Type the proxy's password again in place of ***.");
      return text;
    },
  };

  function unchanged(field) {
    return field.options ? field.selectedOptions[0].defaultSelected : field.value === field.defaultValue;
  }

  // A PATCH carries what was changed, with null for a field that was emptied. Others carry
  // what was filled in.
  function read(form, method) {
    const values = {};
    const args = [];
    const files = [];
    for (const field of form.querySelectorAll("[name], [data-argument]")) {
      const { argument, kind } = field.dataset;
      if (field.files) {
        files.push(...[...field.files].map((file) => [argument, file]));
      } else if (method === "PATCH" ? !unchanged(field) : field.value !== "") {
        const empty = field.value === "" && kind !== "list";
        const value = empty ? null : (readers[kind] ?? String)(field.value, field);
        if (argument === undefined) values[field.name] = value;
        else args.push([argument, value]);
      }
    }
    if (args.length) values.args = Object.fromEntries(args);
    return { values, files };
  }

  async function send(form) {
    const [method, path] = form.dataset.api.split(" ");
    const { values, files } = read(form, method);
    const request = { method };
    if (files.length) {
      request.body = new FormData();
      request.body.append("job", JSON.stringify(values));
      for (const [name, file] of files) request.body.append(name, file);
    } else if (method !== "DELETE") {
      request.body = JSON.stringify(values);
      request.headers = { "Content-Type": "application/json" };
    }
    const response = await fetch(`/api/v1${path}${files.length ? "/upload" : ""}`, request).catch(() => {
      throw new Error("The server did not answer. See whether this took effect before you try again.");
    });
    const answer = await response.json().catch(() => ({}));
    if (response.status === 401) throw new Error("You are signed out. Reload to sign in again.");
    if (!response.ok) throw new Error(answer.detail ?? `The server answered ${response.status}.`);
    return answer;
  }

  document.addEventListener("submit", async (event) => {
    const form = event.target;
    const { api, confirm: question, done = "", then } = form.dataset;
    if (!api) return;
    event.preventDefault();
    if (form.hasAttribute("aria-busy") || (question && !confirm(question))) return;
    const problem = form.querySelector(".problem");
    if (problem) problem.textContent = "";
    form.setAttribute("aria-busy", "true");
    try {
      const answer = await send(form);
      if (then) {
        sessionStorage.setItem("done", done);
        // The form stays busy, so that a second click cannot send it again.
        return location.assign(then.replace(/{(\w+)}/, (_, key) => encodeURIComponent(answer[key])));
      }
      form.reset();
      announce(done);
    } catch (error) {
      if (problem) problem.textContent = error.message;
      else announce(error.message, true);
    }
    form.removeAttribute("aria-busy");
    live.refresh({ always: true });
  });

  // A list with data-names chooses the name that another field is sent under.
  function nameFields() {
    for (const list of document.querySelectorAll("[data-names]")) {
      const field = document.getElementById(list.dataset.names);
      field.name = list.value;
      field.setAttribute("list", `${list.value}-names`);
    }
  }

  // A browser that is signed in already skips the page that takes the token out of a link.
  function dropToken() {
    if (location.hash.startsWith("#token=")) history.replaceState(null, "", location.pathname + location.search);
  }

  document.addEventListener("change", nameFields);
  addEventListener("hashchange", dropToken);
  addEventListener("pageshow", () => {
    dropToken();
    nameFields();
    for (const form of document.forms) form.removeAttribute("aria-busy");
    announce(sessionStorage.getItem("done") ?? "");
    sessionStorage.removeItem("done");
  });
})();
