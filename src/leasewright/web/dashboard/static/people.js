// Adds a token, and shows it until the next one is asked for or the page is left.
"use strict";

(() => {
  const form = document.getElementById("add-token");
  const given = document.getElementById("given");
  const token = document.getElementById("given-token");

  function forget() {
    given.hidden = true;
    token.value = "";
  }

  async function add() {
    const { values } = forms.read(form);
    const asking = `/ask/tokens?${new URLSearchParams((values.tags ?? []).map((tag) => ["tag", tag]))}`;
    // Whatever comes of this one, the last person's token must not pass for it.
    forget();
    const { words } = await (await forms.call("GET", asking)).json();
    if (words && !confirm(words)) return null;
    const made = await (await forms.call("POST", "/api/v1/tokens", values)).json();
    token.labels[0].textContent = `The token of ${made.name}`;
    token.value = made.token;
    given.hidden = false;
    token.select();
    return { said: `Added the token ${made.name}.` };
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    actions.perform(form, add);
  });
  document.getElementById("copy").addEventListener("click", () => {
    token.select();
    // `navigator.clipboard` is missing from a page that comes over plain HTTP from another machine.
    const failed = !document.execCommand("copy");
    actions.announce(failed ? "The browser did not copy the token. It is selected, so copy it yourself." : "Copied the token.", { failed });
  });
  addEventListener("pagehide", forget);
})();
