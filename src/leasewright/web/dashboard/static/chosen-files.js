// The files that were chosen for a batch: which is the sheet, what they hold, and their list.
"use strict";

// `changed` is called when the sheet or its files are no longer what they were.
function chosenFiles(changed) {
  const SHEET = /\.(csv|tsv|txt|xlsx|xlsm|xls|ods|jsonl|ndjson)$/i;
  const [picker, which, list, have] = ["chosen", "the-sheet", "files", "have"].map((id) => document.getElementById(id));
  const invitation = have.textContent;
  const digests = new WeakMap();
  const troubles = new WeakMap();
  let files = [];
  let sheet;
  let adding = Promise.resolve();

  const folded = (file) => file.name.normalize("NFC").toUpperCase().toLowerCase();
  const inputs = () => files.filter((file) => file !== sheet);
  const twins = () => [...Map.groupBy(files, folded).values()].filter((alike) => alike.length > 1).flat();
  const sheets = () => files.filter((file) => SHEET.test(file.name));
  const element = (name, properties, ...children) => {
    const made = Object.assign(document.createElement(name), properties);
    made.append(...children);
    return made;
  };

  function size({ size: bytes }) {
    const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
    return `${(bytes / 1024 ** power).toFixed(power === 3 ? 1 : 0)} ${["bytes", "KB", "MB", "GB"][power]}`;
  }

  function item(file, twin) {
    const saved = new Date(file.lastModified).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const trouble = troubles.get(file) ?? (twin && "Another file has this name too.");
    const about = element("div", {}, element("bdi", {}, file.name), " ",
      element("span", { className: "note" }, `${file === sheet ? "the sheet, " : ""}${size(file)}, saved ${saved}`),
      element("p", { className: "trouble" }, trouble || ""));
    const button = element("button", { type: "button", className: "quiet", ariaLabel: `Remove ${file.name}`, onclick: () => remove(file) }, "Remove");
    return { rank: trouble ? 0 : file === sheet ? 1 : 2, node: element("li", {}, about, button) };
  }

  function show(news = "") {
    const alike = twins();
    const items = files.map((file) => item(file, alike.includes(file)));
    list.replaceChildren(...items.sort((one, other) => one.rank - other.rank).map(({ node }) => node));
    which.replaceChildren(...sheets().map((file) => new Option(file.name, file.name, false, file === sheet)));
    which.closest(".field").hidden = which.length < 2;
    const others = `${inputs().length.toLocaleString("en")} other file${inputs().length === 1 ? "" : "s"}`;
    have.textContent = !files.length ? invitation : `${sheet ? `${sheet.name}, and ${others}` : `${others}, and no sheet yet`}.${news}`;
  }

  // Gives the files that a browser will no longer read, and marks them in the list.
  async function unreadable() {
    const known = files.filter((file) => troubles.has(file)).length;
    await Promise.all(files.map(async (file) => {
      const trouble = troubles.get(file) ?? (await forms.troubleWith(file));
      if (trouble) troubles.set(file, trouble);
    }));
    const found = files.filter((file) => troubles.has(file));
    if (found.length > known) show();
    return found;
  }

  // A file takes the place of one with its name only if that is the sheet, is gone, or holds the same.
  async function take(added) {
    await unreadable();
    const earlier = [...files];
    const replaced = [];
    for (const [index, file] of added.entries()) {
      have.textContent = `Reading file ${index + 1} of ${added.length}.`;
      await sha256(file).then(
        (digest) => digests.set(file, digest),
        () => troubles.set(file, `${file.name} cannot be read. If it is a folder, remove it and choose the files in it.`));
      const alike = files.filter((other) => folded(other) === folded(file));
      const same = alike.find((other) => other.name === file.name && digests.get(other) === digests.get(file));
      const old = same ?? alike.find((other) => earlier.includes(other) && (other === sheet || troubles.has(other)));
      if (old && !same) replaced.push(file.name);
      if (old && old === sheet) sheet = file;
      files = old ? files.with(files.indexOf(old), file) : [...files, file];
    }
    // A text file is more likely an input than the sheet.
    const likely = sheets().filter((file) => added.includes(file) && !/txt$/i.test(file.name));
    if (!likely.includes(sheet)) sheet = likely[0] ?? sheet ?? sheets()[0];
    show(replaced.length ? ` The new ${replaced.join(", ")} took the place of the old.` : "");
  }

  function add(added) {
    adding = adding.then(() => take(added));
    changed();
  }

  function remove(file) {
    files = files.filter((other) => other !== file);
    if (file === sheet) sheet = sheets().findLast((other) => !/txt$/i.test(other.name));
    const scrolled = list.scrollTop;
    show();
    list.scrollTop = scrolled;
    (files.length ? list : picker).focus({ preventScroll: true });
    changed();
  }

  // The sheet and its files, once all are read. It fails if it is unclear what would be sent.
  async function read() {
    await adding;
    const [first, ...more] = await unreadable();
    if (first) throw new Error(troubles.get(first) + (more.length ? ` The list of files marks ${more.length} more.` : ""));
    const [twin] = twins();
    if (twin) throw new Error(`Two files are called ${twin.name}. Remove one of them, or rename it and choose it again.`);
    const described = inputs().map((file) => ({ name: file.name, size: file.size, sha256: digests.get(file) }));
    return { sheet, inputs: inputs(), described };
  }

  picker.addEventListener("change", (event) => {
    event.stopPropagation();
    add([...picker.files]);
    picker.value = "";
  });
  which.addEventListener("change", () => {
    sheet = sheets()[which.selectedIndex];
    show();
  });
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    add([...event.dataTransfer.files]);
  });
  // A person who comes back from Excel learns at once that the page has the sheet as it was.
  addEventListener("focus", async () => (await unreadable()).length && changed());
  return { read };
}
