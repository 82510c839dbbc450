"""A site's drop-downs and pickers in the sign-in view, and that view on a phone."""

import pytest
from playwright.sync_api import expect

from leasewright.demo.site.server import Response, Server
from leasewright.web.remote import popups
from tests.support.waiting import until
from tests.web.control_room import PHONE, control_room, press

# Each page has its control at the top left, and is green once that can be clicked.
SCRIPT = """
const tell = (what) => fetch("/told?what=" + encodeURIComponent(what));
document.body.style.margin = 0;
let root = document;
if (window.host) (root = host.attachShadow({ mode: host.title })).append(host.firstChild.content);
const control = root.querySelector("select, input, iframe");
const framed = control.localName === "iframe";
const [width, height] = framed ? ["400px", "200px"] : ["200px", "50px"];
Object.assign(control.style, { display: "block", width, height, border: 0 });
control.addEventListener("change", () => tell(`${location.pathname} ${control.value}`));
onload = () => {
  control.scrollIntoView();
  if (!framed) document.documentElement.style.background = "lime";
};
"""
LIST = "<select><option>text<option>call</select>"
SHADOW = "<div id=host title={}><template>" + LIST + "</template></div>"
PAGES = {
    "/plain": LIST,
    "/strict": LIST,
    "/scrolled": f"<p style='height: 3000px'></p>{LIST}<p style='height: 3000px'></p>",
    "/frame": "<iframe src=/plain></iframe>",
    "/foreign-frame": "<iframe src=http://localhost:PORT/closed></iframe>",
    "/open": SHADOW.format("open"),
    "/closed": SHADOW.format("closed"),
    "/groups": """<select><option hidden selected>Pick one
        <optgroup label='<b>"Phone"'><option disabled>fax<option value=ring>call</optgroup>
        <optgroup label=Post disabled><option>letter</optgroup><option>none</select>""",
    "/long": f"<select>{''.join(f'<option>town {n}' for n in range(3000))}</select>",
    "/date": "<input type=date value=2020-01-02 max=2030-01-01>",
    "/color": "<input type=color>",
}
IS_GREEN = """(green) => {
  const [picture, screen] = ["picture", "screen"].map((id) => document.getElementById(id));
  const [red, , , opaque] = picture.getContext("2d").getImageData(300, 100, 1, 1).data;
  const fits = picture.width === screen.clientWidth && picture.height === screen.clientHeight;
  return fits && opaque && red < 128 === green;
}"""


class Site:
    """None of its pages has a doctype."""

    def __init__(self):
        self.told = []
        self.server = Server(0, self._respond)
        self.url = f"http://127.0.0.1:{self.server.port}"

    def _respond(self, request):
        if request.path == "/script":
            return Response(SCRIPT.encode(), content_type="text/javascript")
        if what := request.query.get("what"):
            self.told.append(what)
        if request.path not in PAGES:
            return Response(b"<p>Nothing</p>")
        html = PAGES[request.path].replace("PORT", str(self.server.port))
        policy = "default-src 'none'; script-src 'self'; connect-src 'self'"
        headers = {"Content-Security-Policy": policy} if request.path == "/strict" else {}
        return Response(f"<body>{html}<script src=/script></script>".encode(), headers=headers)

    def hears(self, what):
        until(lambda: self.told, what=what)
        assert self.told == [what]
        self.told.clear()


@pytest.fixture
def forms(client):
    client.profiles.add("studio")
    site = Site()
    yield site
    site.server.stop()


def open_view(page, site):
    page.goto(f"/profiles/studio/sign-in?url={site.url}/plain")
    press(page, "Open the browser")
    page.wait_for_function(IS_GREEN, arg=True)


def visit(page, site, path):
    for address, green in [(site.url, False), (site.url + path, True)]:
        page.locator("#address").fill(address)
        page.locator("#address").press("Enter")
        page.wait_for_function(IS_GREEN, arg=green)


def click(page, x=100):
    page.locator("#picture").click(position={"x": x, "y": 25})


def choose(page, label):
    page.locator("#list-options").select_option(label=label)
    press(page, "Choose")


def test_a_drop_down_works_wherever_it_is(browser, client, forms):
    with control_room(browser, client) as page:
        open_view(page, forms)
        for path in [
            "/plain",
            "/strict",
            "/scrolled",
            "/frame",
            "/open",
            "/closed",
            "/foreign-frame",
        ]:
            visit(page, forms, path)
            click(page)
            choose(page, "call")
            inner = {"/frame": "/plain", "/foreign-frame": "/closed"}.get(path, path)
            forms.hears(f"{inner} call")

        visit(page, forms, "/plain")
        page.keyboard.press("Tab")
        page.keyboard.press("Space")
        expect(page.locator("#list-options")).to_be_focused()
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
        forms.hears("/plain call")


def test_a_list_is_offered_as_the_site_has_it_and_so_is_a_picker(
    browser, client, forms, monkeypatch
):
    monkeypatch.setattr(popups, "MOST_OPTIONS", 2900)
    with control_room(browser, client) as page:
        open_view(page, forms)
        options = page.locator("#list-options")

        visit(page, forms, "/groups")
        click(page)
        expect(options.locator("option")).to_have_text(["fax", "call", "letter", "none"])
        expect(options.locator("option:disabled")).to_have_text(["fax", "letter"])
        expect(options.locator("optgroup").first).to_have_attribute("label", '<b>"Phone"')
        choose(page, "call")
        forms.hears("/groups ring")

        visit(page, forms, "/long")
        click(page)
        expect(page.locator("#list-note")).to_contain_text("The last 100 options are not shown")
        page.get_by_label("Find in the list").fill("TOWN 2777")
        expect(options.locator("option")).to_have_text(["town 2777"])
        page.keyboard.press("Enter")
        forms.hears("/long town 2777")

        for path, x, value in [("/date", 190, "1990-05-17"), ("/color", 100, "#336699")]:
            visit(page, forms, path)
            click(page, x)
            page.locator("#picker-value").fill(value)
            press(page, "Choose")
            forms.hears(f"{path} {value}")


@pytest.mark.parametrize("width, height", [(375, 740), (740, 340)])
def test_on_a_phone_the_site_takes_the_screen_from_the_top(browser, client, forms, width, height):
    phone = PHONE | {"viewport": {"width": width, "height": height}}
    with control_room(browser, client, **phone) as page:
        open_view(page, forms)
        picture = page.locator("#picture").bounding_box()
        assert (picture["x"], picture["y"]) == (0, 0)
        assert picture["width"] * picture["height"] > 0.7 * width * height
        for name in ("Back", "Reload", "Keys", "Close", "Hand back"):
            expect(page.get_by_role("button", name=name, exact=True)).to_be_in_viewport(ratio=1)
        expect(page.locator("#address")).to_be_in_viewport(ratio=1)

        page.touchscreen.tap(100, 25)
        choose(page, "call")
        forms.hears("/plain call")
        page.get_by_role("button", name="Close").tap()
        expect(page.get_by_role("navigation", name="Main")).to_be_visible()
