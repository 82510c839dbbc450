// Sends each form that has data-api="METHOD /path" to the HTTP API. Its other data- attributes:
//   confirm, ask   a question to put first, or the address that gives one
//   selection      it acts on the ticked jobs
//   key            the job's key, unless one is typed, so that sending it twice makes one job
//   done, replayed what to announce; then, where to go
// A {name} in the path is a field's value. In the others it is a part of the answer.
"use strict";

const actions = (() => {
  const toast = document.getElementById("toast");
  let toastTimer;

  function announce(text, { failed = false, lasting = false } = {}) {
    toast.textContent = text;
    toast.classList.toggle("failed", failed);
    clearTimeout(toastTimer);
    if (!lasting) toastTimer = setTimeout(() => (toast.textContent = ""), failed ? 15_000 : 8_000);
  }

  const filled = (text, facts, spell = (value) => value.toLocaleString("en")) =>
    text.replace(/{(\w+)}/g, (whole, name) => (name in facts ? spell(facts[name]) : whole));

  function ticked(form) {
    if (!("selection" in form.dataset)) return [];
    if (!selection.ids().length) throw new Error("Select some jobs first.");
    return selection.ids().map((id) => ["id", id]);
  }

  function address(path, query) {
    const made = new URL(path, location.origin);
    for (const [name, value] of query) made.searchParams.append(name, value);
    return made;
  }

  // The server gives up a wait for a lease when its request ends.
  function offerCancel(words, waiting) {
    const cancel = Object.assign(document.createElement("button"), { type: "button", textContent: "Cancel" });
    const stop = () => waiting.abort(Object.assign(new Error("You cancelled the wait."), { cancelled: true }));
    cancel.addEventListener("click", stop);
    addEventListener("pagehide", stop, { signal: waiting.signal });
    announce(words ?? "Taking the lease.", { lasting: true });
    toast.append(cancel);
    cancel.focus({ preventScroll: true });
  }

  // What to add to the action's address, or null if the person has said no.
  async function confirmed(form, waiting) {
    const query = ticked(form);
    let question = { words: form.dataset.confirm, query: {} };
    if (form.dataset.ask) {
      const changes = form.dataset.api.startsWith("PATCH") && forms.read(form, { changes: true }).values;
      question = await (await forms.call(changes ? "POST" : "GET", address(form.dataset.ask, query), changes)).json();
    }
    // While the server counted, a row may have left the page or been ticked.
    if (String(ticked(form)) !== String(query)) return confirmed(form, waiting);
    if (question.words && !confirm(question.words)) return null;
    if (question.waits) offerCancel(question.meanwhile, waiting);
    else if (question.meanwhile) announce(question.meanwhile, { lasting: true });
    return [...query, ...Object.entries(question.query)];
  }

  async function send(form) {
    const [method, pattern] = form.dataset.api.split(" ");
    const { values, files } = forms.read(form, { changes: method === "PATCH" });
    const waiting = new AbortController();
    const query = await confirmed(form, waiting);
    if (!query) return null;
    const target = address(`/api/v1${filled(pattern, values, encodeURIComponent)}`, query);
    for (const [, name] of pattern.matchAll(/{(\w+)}/g)) delete values[name];
    const ownKey = form.dataset.key && !values.key;
    if (ownKey) values.key = form.dataset.key;
    if (files.length) target.pathname += "/upload";
    const body = files.length ? [["job", JSON.stringify(values)], ...files] : method !== "DELETE" && values;
    const response = await forms.call(method, target, body, waiting.signal).catch((error) => {
      if (ownKey && error.status === 409) {
        const [earlier = "another job"] = error.message.match(/job \d+/) ?? [];
        error.message = `This form was already sent, as ${earlier}, before you changed it. Press again to add a second job.`;
        form.dataset.key += "+";
      }
      throw error;
    });
    if ("selection" in form.dataset) selection.untick(target.searchParams.getAll("id"));
    const { done = "", replayed, then } = form.dataset;
    const answer = await response.json().catch(() => ({}));
    const said = filled(response.headers.has("Idempotent-Replayed") ? replayed : done, answer);
    return { said, onward: then && filled(then, answer, encodeURIComponent) };
  }

  function finish(form, { said, onward }) {
    if (onward) {
      sessionStorage.setItem("done", said);
      return location.assign(onward);
    }
    for (const each of form.closest(".resolve")?.querySelectorAll("form") ?? [form]) each.reset();
    announce(said);
  }

  // `work` gives what to announce and where to go, or null if nothing was sent.
  async function perform(form, work, { repeatable = false } = {}) {
    if (form.hasAttribute("aria-busy")) return;
    const problem = form.querySelector(".problem");
    problem?.replaceChildren();
    form.setAttribute("aria-busy", "true");
    try {
      const outcome = await work();
      if (outcome) finish(form, outcome);
      // The form stays busy, so that a second click cannot send it again.
      if (outcome?.onward) return;
    } catch (error) {
      const advice = repeatable ? "Try again: it will not be sent twice." : "See whether this took effect before you try again.";
      const text = error.unanswered ? `${error.message} ${advice}` : error.message;
      announce(problem ? "" : text, { failed: !error.cancelled });
      if (error.cancelled) form.querySelector("button").focus({ preventScroll: true });
      if (error.status === 401) forms.signedOut(problem ?? toast);
      else problem?.replaceChildren(text);
    }
    form.removeAttribute("aria-busy");
    live.refresh({ always: true });
  }

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!form.dataset.api) return;
    event.preventDefault();
    perform(form, () => send(form), { repeatable: "key" in form.dataset });
  });

  // A browser that is signed in already skips the page that takes the token out of a link.
  function dropToken() {
    if (location.hash.startsWith("#token=")) history.replaceState(null, "", location.pathname + location.search);
  }

  addEventListener("hashchange", dropToken);
  addEventListener("pageshow", () => {
    dropToken();
    for (const form of document.forms) form.removeAttribute("aria-busy");
    announce(sessionStorage.getItem("done") ?? "");
    sessionStorage.removeItem("done");
  });
  return { perform, announce };
})();
