// Tells what an accessibility tree leaves out: forms, places, attributes and notices. It only reads.
// model/page_outline.py says what each answer means. The only words that it knows are class names,
// which do not change with the page's language.
() => {
  const MOST_ELEMENTS = 50_000, MOST_CONTROLS = 1_000, MOST_NOTICES = 5, LONGEST_TEXT = 2_000;
  const SHORT_PAGE = 600, SENTENCE = 20, OFF_THE_PAGE = 5_000;
  const roles = (names) => names.split(" ").map((name) => `[role=${name}]`).join();
  const FIELD = `input:not([type=hidden],[type=submit],[type=button],[type=reset],[type=image]),
    textarea, select, [contenteditable]:not([contenteditable=false]),
    ${roles("textbox searchbox combobox checkbox radio switch slider spinbutton")}`;
  const CONTROL = `${FIELD}, a[href], button, input:not([type=hidden]), summary, [onclick],
    ${roles("button link tab menuitem menuitemcheckbox menuitemradio option treeitem")}`;
  const DIALOG = `dialog, ${roles("dialog alertdialog")}`;
  const TOOLS = `search, ${roles("search toolbar menubar tablist")}`;
  const MARGIN = `nav, aside, ${roles("navigation banner contentinfo complementary")}`;
  const MARGIN_NAME = /(^| )((site|page|main|top)[-_]?)?(nav|navbar|header|footer|sidebar)( |$)/i;
  const TROUBLE = /(^|[ _-])(error(s|note|list|box|msg)?|danger|warning|alert)($|[ _-])/i;
  const GOOD_NEWS = /success|(^|[ _-])info($|[ _-])/i;
  const FILE = /^(blob|data):|^[^?#]*\/[^/?#]+\.(?!html?\b|php|aspx?\b|jsp\b)[a-z]\w{1,3}([?#]|$)/i;

  const remembered = (work) => {
    const known = new Map();
    return (key) => (known.has(key) ? known : known.set(key, work(key))).get(key);
  };
  const parent = (node) => node.assignedSlot ?? node.parentElement ?? node.parentNode?.host;
  const lineage = remembered((node) => (node ? [node, ...lineage(parent(node))] : []));
  const within = (node, selector) => lineage(node).find((each) => each.matches(selector));
  const holds = (outer, node) => lineage(node).includes(outer);
  const box = remembered((element) => element.getBoundingClientRect());
  const style = remembered((element) => getComputedStyle(element));
  // What only a screen reader gets is one pixel large, as a single-page app's title is.
  const shown = (element) =>
    box(element).width > 1 && box(element).height > 1 && style(element).visibility === "visible";
  // Not as properties, since a form's fields hide those by their names.
  const attributes = (element, ...names) =>
    names.map((name) => element.getAttribute(name)?.slice(0, 200) ?? "").join(" ").trim();
  const ownText = (element) =>
    [...element.childNodes].map((node) => (node.nodeType === 3 ? node.data.trim() : "")).join("");
  const colour = (text) => (text.startsWith("rgb") ? text.match(/[\d.]+/g).map(Number) : []);

  // Not `innerText`, whose changes of case would keep a secret from being known and masked.
  function text(node) {
    if (node.nodeType !== 1) return node.nodeType === 3 ? node.data : "";
    const { display, visibility } = style(node);
    if (display === "none" || visibility !== "visible" || node.matches(`${FIELD}, button`)) return "";
    const inner = [...(node.shadowRoot ?? node).childNodes, ...(node.assignedNodes?.() ?? [])];
    const gap = display === "inline" && node.localName !== "br" ? "" : " ";
    return gap + inner.map(text).join("") + gap;
  }
  // Whole or not at all, since a secret that is cut short is not known either.
  function whole(element) {
    const said = element && element.textContent.length <= LONGEST_TEXT ? text(element).trim() : "";
    return said.length <= 2 * LONGEST_TEXT ? said : "";
  }

  const elements = [];
  (function gather(root) {
    for (const element of root?.querySelectorAll("*") ?? []) {
      if (elements.length >= MOST_ELEMENTS) return;
      elements.push(element);
      gather(element.shadowRoot);
    }
  })(document.body);
  const every = elements.filter((each) => each.matches(CONTROL));
  const controls = every.filter(shown);
  const order = new Map(elements.map((each, index) => [each, index]));

  function isEdited(field) {
    if (field.options) {
      const preset = [...field.options].findLastIndex((option) => option.defaultSelected);
      return field.selectedIndex > 0 && field.selectedIndex !== preset;
    }
    if (["checkbox", "radio"].includes(field.type)) return field.checked !== field.defaultChecked;
    return field.matches(FIELD) && !["range", "color"].includes(field.type)
      && field.value !== field.defaultValue;
  }
  // React keeps a field's default equal to its value, so an edit cannot always be seen.
  const isFilled = (field) =>
    field.matches(FIELD) && Boolean(["checkbox", "radio"].includes(field.type) ? field.checked
      : field.isContentEditable ? field.textContent.trim() : !field.options && field.value);

  function coveringDialog() {
    const dialogs = elements.filter((each) => each.matches(DIALOG) && shown(each));
    const modal = dialogs.findLast((each) => each.matches(":modal, [aria-modal=true]"));
    if (modal) return modal;
    const fixed = (node) => lineage(node).find((each) => style(each).position === "fixed");
    const stack = document.elementsFromPoint(innerWidth / 2, innerHeight / 2).map(fixed);
    const veil = stack.find((each) =>
      each && box(each).width * box(each).height > 0.9 * innerWidth * innerHeight);
    // An app's own frame may be as large, but lies over none of its controls.
    const isUnder = (control) => {
      const { x, y, width, height } = box(control);
      return holds(veil, document.elementFromPoint(x + width / 2, y + height / 2));
    };
    const covers = veil && controls.filter((each) => !holds(veil, each)).slice(0, 50).some(isUnder);
    return covers ? dialogs.at(-1) ?? stack[0] ?? veil : undefined;
  }
  const cover = coveringDialog();

  const margin = remembered((node) => {
    if (!node || node === document.body) return undefined;
    const name = attributes(node, "id", "class");
    if (node.matches(TOOLS) || /tool[-_]*bar( |$)/i.test(name)) return node;
    if (node.matches(`main, [role=main], ${DIALOG}`)) return undefined;
    const outermost = () => !within(node, `form, main, article, section, [role=main], ${DIALOG}`);
    const named = node.matches("header, footer") || MARGIN_NAME.test(name);
    return node.matches(MARGIN) || (named && outermost()) ? node : margin(parent(node));
  });

  // Where the job last acted. A link that led here keeps the focus, and says nothing of this page.
  let focus = document.activeElement;
  while (focus?.shadowRoot?.activeElement) focus = focus.shadowRoot.activeElement;
  const edited = new Set(every.filter(isEdited));
  // A field that took the focus by itself has its caret at the start.
  const isTypedIn = (field) => isFilled(field) && field.selectionStart !== 0;
  const acted = focus?.matches(`${CONTROL}, iframe`) && !focus.matches("a")
    && (isTypedIn(focus) || !(margin(focus) || (edited.size && focus.matches(FIELD))));
  const anchor = acted ? focus
    : [...edited].findLast(shown) ?? controls.findLast((each) => isFilled(each) && !margin(each));
  const formOf = (element) => element.form ?? within(element, `form, [role=form], ${DIALOG}`);
  const submits = (element) => element.form && ["submit", "image"].includes(element.type);
  const defaults = new Map(controls.filter(submits).reverse().map((each) => [each.form, each]));
  const isSearch = remembered((form) => {
    const fields = controls.filter((each) => each.form === form && each.matches(FIELD));
    return fields.length === 1 && (fields[0].type === "search" || /^get$/i.test(attributes(form, "method")));
  });
  const isAside = (element) => {
    const place = margin(element) ?? (element.form && isSearch(element.form) && element.form);
    return place && !holds(place, anchor);
  };

  function standsOut(element) {
    const { backgroundColor } = style(element);
    const [red, green, blue, alpha = 1] = colour(backgroundColor);
    if (red === undefined) return /^oklch\((0\.[0-6]|[\d.]+ 0\.[1-9])/.test(backgroundColor);
    return alpha > 0.5 && Math.max(red, green, blue) - Math.min(red, green, blue) > 50;
  }

  const marksOf = remembered((element) => attributes(element, "id", "data-testid", "name", "role"));
  function describe(element) {
    const { x, y, width, height } = box(element);
    const outer = lineage(element).slice(1, 20), field = element.matches(FIELD);
    const path = element.getAttribute("href")?.replace(/^(\w+:)?\/\/[^/]*/, "") ?? "";
    const traits = {
      // In a menu, a toolbar or a search form, unless the job has been acting there.
      aside: isAside(element) || x + scrollX < -OFF_THE_PAGE,
      covered: cover && !holds(cover, element),
      in_cover: cover && holds(cover, element),
      in_form: anchor && formOf(anchor) && formOf(anchor) === formOf(element),
      submits: submits(element),
      default: defaults.get(element.form) === element,
      primary: standsOut(element) || /primary/i.test(attributes(element, "class")),
      // It undoes, opens or toggles something.
      minor: element.matches("[type=reset], [formnovalidate], [aria-haspopup], [aria-expanded], [aria-pressed]")
        && !field,
      icon: !field && !element.matches("input") && !element.textContent.trim(),
      download: element.matches("[download]") || FILE.test(path),
      // The job has found this one already.
      used: edited.has(element) || (acted && element === focus && (!field || isTypedIn(element))),
      filled: isFilled(element),
      readonly: element.readOnly === true,
    };
    const item = element.parentElement?.childElementCount === 1 ? element.parentElement : element;
    return {
      box: [x, y, width, height].map(Math.round).join(),
      kind: element.localName === "input" ? element.type : element.localName,
      id: attributes(element, "id"),
      marks: [
        marksOf(element), attributes(item, "class"),
        attributes(element, "class", "title", "placeholder", "href", "data-test", "data-cy", "data-action"),
        field ? "" : attributes(element, "value"),
      ].join(" "),
      around: [...outer.map(marksOf), ...outer.map((each) => `${each.localName} ${attributes(each, "class")}`)]
        .join(" ").slice(0, 600),
      steps: anchor ? lineage(anchor).findIndex((each) => holds(each, element)) : -1,
      offset: order.get(element) - (order.get(anchor) ?? 0),
      traits: Object.keys(traits).filter((name) => traits[name]),
    };
  }

  function isAlert(element) {
    const name = attributes(element, "class", "id");
    if (GOOD_NEWS.test(name)) return false;
    if (element.matches("[role=alert]")) return true;
    if (TROUBLE.test(name)) return !element.querySelector(FIELD);
    if (ownText(element).length < SENTENCE / 2) return false;
    const [red, green, blue] = colour(style(element).color);
    return red > 150 && Math.max(green, blue) < red / 2 && !within(element, "code, pre, label");
  }
  const alerts = [];
  for (const each of elements) {
    if (alerts.length < MOST_NOTICES && isAlert(each) && shown(each) && !within(each, CONTROL)
      && !alerts.some((outer) => holds(outer, each)) && whole(each)) alerts.push(each);
  }

  const main = elements.find((each) => each.matches("main, [role=main]") && shown(each));
  const content = elements.filter((each) => (!main || holds(main, each)) && !margin(each) && shown(each));
  const HEADING = "h1, h2, h3, [role=heading]";
  const headings = content.filter((each) => each.matches(HEADING));
  const lengths = content.filter((each) => !each.matches(`${HEADING}, ${CONTROL}`))
    .map((each) => ownText(each).length);
  const fields = content.filter((each) => each.matches(FIELD) && !each.readOnly && !each.disabled);
  const isPicture = (each) => each.matches("img, video, canvas, iframe") && box(each).height > 150;
  const hasWork = fields.length || content.some((each) => each.matches("table") || isPicture(each));
  const passwords = fields.filter((each) => each.type === "password");
  const signsIn = passwords.length === 1 && !passwords[0].value && fields.length <= 3;
  const status = performance.getEntriesByType("navigation")[0]?.responseStatus;
  const distance = (element) =>
    (element.matches("a") ? MOST_ELEMENTS : 0) + Math.abs(order.get(element) - (order.get(anchor) ?? 0));
  const hidden = every.filter((each) => !shown(each));

  return JSON.stringify({
    controls: [...controls, ...hidden.filter((each) => each.type === "file")]
      .sort((a, b) => distance(a) - distance(b)).slice(0, MOST_CONTROLS)
      .sort((a, b) => order.get(a) - order.get(b)).map(describe),
    hidden: hidden.filter((each) => !each.matches(FIELD)).slice(0, MOST_CONTROLS)
      .map((each) => (attributes(each, "aria-label") || each.textContent.trim() || attributes(each, "value")).slice(0, 200)),
    alerts: alerts.map(whole),
    dialog: cover ? whole(cover.querySelector(HEADING)) || whole(cover) : null,
    heading: whole(headings[0] ?? (status >= 400 && document.querySelector(HEADING))),
    refused: status >= 400 || signsIn,
    brief: !hasWork && !document.querySelector("link[rel=canonical], meta[property='og:title']")
      && headings.length < 3 && lengths.reduce((a, b) => a + b, 0) < SHORT_PAGE,
    explains: lengths.some((length) => length >= SENTENCE),
    address: (location.pathname + location.search + location.hash).slice(0, 500),
  });
}
