// Sends the answer to a question, on whichever page it is shown. Its form then gets the event
// "ended", with what was taken as its detail, or with none if the question had already ended.
"use strict";

(() => {
  async function send(form, choice) {
    const field = form.querySelector("input, textarea");
    const answer = field ? { value: field.value } : { choice: Number(choice.value) };
    const detail = await forms.call("POST", `/api/v1/questions/${form.dataset.answers}/answer`, answer).then(
      (response) => response.json(),
      (error) => {
        if (error.status !== 409) throw error;
        actions.announce(error.message, { failed: true });
      },
    );
    // What came too late is kept, in case it took long to write.
    if (detail || "secret" in (field?.dataset ?? {})) form.reset();
    const unheard = form.dispatchEvent(new CustomEvent("ended", { bubbles: true, cancelable: true, detail }));
    return unheard && detail ? { said: "Your answer was taken." } : null;
  }

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!form.dataset.answers || event.defaultPrevented) return;
    event.preventDefault();
    actions.perform(form, () => send(form, event.submitter), { repeatable: true });
  });

  // Shift and Enter begins a new line, and so does Enter on a touch screen, which has no Shift.
  document.addEventListener("keydown", (event) => {
    const sends = event.key === "Enter" && !event.shiftKey && !event.isComposing && !matchMedia("(pointer: coarse)").matches;
    if (!sends || !event.target.matches("[data-answers] textarea")) return;
    event.preventDefault();
    if (!event.repeat) event.target.form.requestSubmit();
  });

  // A browser would give a half-typed code back after Back or a reload.
  for (const type of ["beforeunload", "pagehide"]) {
    addEventListener(type, () => document.querySelectorAll("[data-secret]").forEach((field) => field.form.reset()));
  }
})();
