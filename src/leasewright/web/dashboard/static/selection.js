// The ticked rows of a list, and the box that is ticked only while all of them are.
"use strict";

const selection = (() => {
  const boxes = () => [...document.querySelectorAll("[data-select]")];
  const ids = () => boxes().filter((box) => box.checked).map((box) => box.value);

  function show() {
    const all = document.querySelector("[data-select-all]");
    if (!all) return;
    const ticked = ids().length;
    all.checked = ticked > 0 && ticked === boxes().length;
    all.indeterminate = ticked > 0 && !all.checked;
  }

  function untick(done) {
    for (const box of boxes()) if (done.includes(box.value)) box.checked = false;
    show();
  }

  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-select-all]")) for (const box of boxes()) box.checked = target.checked;
    show();
  });
  document.addEventListener("refreshed", show, true);
  addEventListener("pageshow", show);
  return { ids, untick };
})();
