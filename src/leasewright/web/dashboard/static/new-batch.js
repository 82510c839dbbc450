// The form for a new batch. Its preview is the server's dry run, and holds the options to send.
"use strict";

(() => {
  const TYPING_PAUSE = 600;
  const part = (id) => document.getElementById(id);
  const form = part("new-batch");
  if (!form) return;
  const { batch, trial } = form.elements;
  const [preview, route] = ["preview", "route"].map(part);
  const routeKind = form.querySelector("[data-names]");
  const problem = form.querySelector(".problem");
  const startButton = form.querySelector(".primary");
  const files = chosenFiles(() => look());
  // What the person has set is kept here, since a preview may come back with no columns in it.
  // The name, the route and the trial follow the preview until the person sets them.
  const choices = { columns: new Map(), key: null, name: batch.value !== "", route: false, trial: false };
  // Under a name that the person gives it, the sheet keeps the columns and the route that this batch gave it.
  let like = batch.value || null;
  // The last preview that was asked for, and what the last one that allowed a start foretold.
  let latest = Promise.resolve(null);
  let foretold;
  let typing;

  const columnsShown = () => JSON.stringify([...preview.querySelectorAll("select")].map((list) => [list.dataset.column, list.value]));

  // A new value ends the field's selection, so what the person then types would be added to it.
  function suggest(field, value) {
    if (field.value === value) return;
    field.value = value;
    if (field === document.activeElement) field.select();
  }

  function show(checked) {
    const focused = preview.contains(document.activeElement) && document.activeElement.id;
    const scrolled = preview.querySelector(".sheet")?.scrollLeft ?? 0;
    // A part that is the same stays, so that a list does not close under the person's hand.
    for (const [index, fresh] of [...checked.cloneNode(true).children].entries()) {
      const old = preview.children[index];
      if (!old) preview.append(fresh);
      else if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
    }
    preview.querySelector(".sheet")?.scrollTo(scrolled, 0);
    if (focused) part(focused)?.focus({ preventScroll: true });
    const { name, exists, asks, outcome } = checked.dataset;
    if (!choices.name) {
      suggest(batch, name);
      like = exists ? name : null;
    }
    route.placeholder = checked.dataset.route && `${checked.dataset.routeKind} ${checked.dataset.route}`;
    if (!choices.route) {
      route.name = routeKind.value = checked.dataset.routeKind;
      suggest(route, checked.dataset.route);
      route.setAttribute("list", `${route.name}-names`);
    }
    // A trial would pause the rows that the batch has already.
    if (!choices.trial) suggest(trial, exists ? "" : trial.dataset.usual);
    for (const field of part("reading").querySelectorAll("[name]")) {
      field.ariaInvalid = asks.split(" ").includes(field.name) || null;
      if (field.ariaInvalid) part("reading").open = true;
    }
    startButton.textContent = checked.dataset.start ?? "Start";
    foretold = outcome ?? foretold;
  }

  async function check() {
    const { sheet, inputs, described } = await files.read();
    if (!sheet) return null;
    const options = { ...forms.read(form).values, trial: null };
    options.batch = choices.name ? batch.value : null;
    if (!choices.route) delete options[route.name];
    const draft = { options, columns: Object.fromEntries(choices.columns), key_column: choices.key, like: choices.name ? like : null, files: described };
    const response = await forms.call("POST", "/new-batch/preview", [["draft", JSON.stringify(draft)], ["batch", sheet]]);
    const checked = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("checked");
    return { checked, sheet, inputs };
  }

  function look() {
    clearTimeout(typing);
    typing = null;
    preview.ariaBusy = true;
    // One at a time, and none that is out of date before it starts: a large sheet is slow to check.
    const mine = latest.catch(() => {}).then(() => mine === latest && check()).then((answer) => {
      if (mine !== latest) return null;
      if (answer) show(answer.checked);
      else [preview.textContent, startButton.textContent] = ["", "Start"];
      if (!form.ariaBusy) problem.replaceChildren();
      preview.ariaBusy = typing ? true : null;
      return answer;
    });
    latest = mine;
    mine.catch((error) => {
      if (mine !== latest) return;
      preview.ariaBusy = null;
      for (const id of ["checks", "outcome"]) part(id)?.replaceChildren();
      if (error.status === 401) forms.signedOut(problem);
      else problem.replaceChildren(error.message);
    });
  }

  // The preview of the form as it is now, however often that changes meanwhile.
  async function current() {
    for (;;) {
      if (typing) look();
      const awaited = latest;
      await awaited.catch(() => {});
      if (awaited === latest && !typing) return awaited;
    }
  }

  async function start() {
    const seen = [foretold, columnsShown()].join();
    // What kept the last preview from starting may have been mended elsewhere, as by adding a profile.
    if (!preview.ariaBusy && !preview.querySelector("#verdict.good")) look();
    const answer = await current();
    if (!answer) throw new Error("Choose a sheet first.");
    const { checked, sheet, inputs } = answer;
    if (!checked.dataset.options) throw new Error(checked.dataset.refusal);
    if (seen !== [checked.dataset.outcome, columnsShown()].join()) {
      throw new Error("Nothing was sent yet, since the preview has just changed. Look at it, then choose Start.");
    }
    if (checked.dataset.pays && !confirm(checked.dataset.pays)) return null;
    const options = { ...JSON.parse(checked.dataset.options), trial: forms.read(form).values.trial };
    const parts = [["options", JSON.stringify(options)], ["batch", sheet], ...inputs.map((file) => ["files", file])];
    const response = await forms.call("POST", "/api/v1/jobs/batch/upload?check=true", parts).catch(async (error) => {
      if (!error.unanswered) await (look(), current()).catch(() => {});
      throw error;
    });
    const rows = await response.json();
    const count = (test) => rows.filter(test).length.toLocaleString("en");
    const said = `New rows: ${count((row) => row.new)}. Replaced: ${count((row) => row.replaced)}. ` +
      `Sent before: ${count((row) => !row.new && !row.replaced)}.` +
      (options.resubmit ? ` Paid for again: ${count((row) => row.resubmitted)}.` : "");
    return { said, onward: `/batches/${encodeURIComponent(options.batch)}` };
  }

  form.addEventListener("input", ({ target }) => {
    if (target === batch) choices.name = true;
    if (target === route || target === routeKind) choices.route = true;
    if (target === trial) choices.trial = true;
    if (!target.matches("input[name]") || target === trial) return;
    preview.ariaBusy = true;
    clearTimeout(typing);
    typing = setTimeout(look, TYPING_PAUSE);
  });
  form.addEventListener("change", ({ target }) => {
    if (target.dataset.column) choices.columns.set(target.dataset.column, target.value);
    if (target.id === "key-column") choices.key = target.value;
    if (typing || target.matches("select")) look();
  });
  form.addEventListener("click", (event) => {
    // The second click of a double click has not seen what the first brought up.
    if (event.detail > 1 && event.target.matches(".primary")) event.preventDefault();
    const name = event.target.closest("[data-batch]")?.dataset.batch;
    if (!name) return;
    batch.value = name;
    choices.name = true;
    startButton.focus({ preventScroll: true });
    look();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    actions.perform(form, start, { repeatable: true });
  });
})();
