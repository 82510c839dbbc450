import html

from leasewright.browser.downloads.download import download

PDF = "%PDF-1.4 statement %%EOF"
# `url` is a file that holds its own name. With `gated`, the site waits for the gate of that name.
HELPERS = """<script>
  const make = (tag, facts) => Object.assign(document.createElement(tag), facts);
  const add = (tag, facts) => document.body.appendChild(make(tag, facts));
  const sleep = ms => new Promise(done => setTimeout(done, ms));
  const url = (name, gated) => `/${name}.txt?` + new URLSearchParams({
    type: "text/plain", body: name, content_disposition: "attachment", ...gated && {wait: name}});
  const answer = facts => "/api?" + new URLSearchParams({type: "application/json", ...facts});
  const save = (data, name) => make("a", {
    href: URL.createObjectURL(new Blob([data])), download: name + ".txt"}).click();
  const get = async (name, gated) => save(await (await fetch(url(name, gated))).blob(), name);
</script>"""


async def fetch_all(browser, page, source, timeout=60, **options):
    files = await download(browser, page, source, timeout, **{"count": None, **options})
    try:
        return [(file.read_text("latin-1"), name) for file, name in files]
    finally:
        for file, _ in files:
            file.unlink()


async def fetch(browser, page, source, timeout=60, **options):
    [one] = await fetch_all(browser, page, source, timeout, count=1, **options)
    return one


async def button(page, site, on_click, setup=""):
    """Opens a page whose button runs `on_click`, in which `n` counts the clicks."""
    script = f"let n = 0; {setup}; b.addEventListener('click', async () => {{ n++; {on_click} }})"
    await page.goto(site.url(body=f"{HELPERS}<button id=b>Get</button><script>{script}</script>"))
    return page.locator("#b")


async def links_to(page, site, *urls, attribute=""):
    await page.goto(site.url("/links"))
    await page.set_content(
        "".join(f'<a {attribute} href="{html.escape(u)}">get</a> ' for u in urls)
    )
    return [page.locator("a").nth(index) for index in range(len(urls))]
