"""The page that a browser gets with its 401. It loads nothing, since nothing else is open."""

import base64
import hashlib

from starlette.responses import HTMLResponse

_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; }
body { margin: 0; min-height: 100dvh; display: grid; place-items: center;
  background: light-dark(#f5f6f8, #12151a); color: light-dark(#1b2028, #e6e9ee); }
main { box-sizing: border-box; width: min(26rem, 100vw - 2rem); padding: 2rem; border-radius: 12px;
  background: light-dark(#fff, #1b2028); border: 1px solid light-dark(#d9dde4, #323a46); }
h1 { margin: 0 0 1.25rem; font-size: 1.35rem; }
label { display: block; font-weight: 600; margin-bottom: .35rem; }
input, button { box-sizing: border-box; width: 100%; padding: .6rem .75rem; font: inherit;
  border-radius: 8px; border: 1px solid light-dark(#858e9c, #6a7585); }
input { background: transparent; }
button { border: 0; background: #2458d3; color: #fff; font-weight: 600; cursor: pointer; }
:focus-visible { outline: 2px solid light-dark(#2458d3, #8fb0ff); outline-offset: 2px; }
p { margin: .6rem 0 1.1rem; font-size: .875rem; color: light-dark(#545e6d, #a3adbb); }
#problem { margin: 1rem 0 0; color: light-dark(#b3261e, #ff9d94); }
#problem:empty { margin: 0; }
"""

_SCRIPT = """
const field = document.getElementById("token");
const problem = document.getElementById("problem");

async function signIn(token) {
  problem.textContent = "";
  try {
    const headers = { Authorization: "Bearer " + token.trim().replace(/[^!-~]/g, "?") };
    const response = await fetch("/api/v1/session", { method: "POST", headers });
    if (response.ok) return location.reload();
    problem.textContent = (await response.json()).detail;
  } catch {
    problem.textContent = "The server did not answer. Is it still running?";
  }
  field.select();
}

function signInFromLink() {
  const link = location.hash.match(/^#token=(.+)/);
  if (!link) return;
  history.replaceState(null, "", location.pathname + location.search);
  signIn(decodeURIComponent(link[1]));
}

document.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(field.value);
});
addEventListener("hashchange", signInFromLink);
signInFromLink();
"""

# The field has no name, so that no submission of the form can put the token in a URL.
_PAGE = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · Leasewright</title>
<link rel="icon" href="data:,">
<style>{_STYLE}</style>
<main>
  <h1>Sign in to Leasewright</h1>
  <form>
    <label for="token">Token</label>
    <input id="token" type="password" autocomplete="current-password" aria-describedby="hint"
      required autofocus>
    <p id="hint">An admin can give you one. The server's own is its <code>LEASEWRIGHT_TOKEN</code>,
      or else in the file <code>.leasewright/token</code>.</p>
    <button>Sign in</button>
    <p id="problem" role="alert"></p>
  </form>
  <noscript><p>The control room needs JavaScript.</p></noscript>
</main>
<script>{_SCRIPT}</script>
</html>
"""


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


_POLICY = (
    f"default-src 'none'; script-src {_hash(_SCRIPT)}; style-src {_hash(_STYLE)}; img-src data:; "
    "connect-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
)


def sign_in_page() -> HTMLResponse:
    headers = {"WWW-Authenticate": "Bearer", "Content-Security-Policy": _POLICY}
    return HTMLResponse(_PAGE, 401, headers)
