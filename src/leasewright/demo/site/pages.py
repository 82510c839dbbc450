"""The site's pages.

Flows find "Continue", "Generate", "Download" and "Sign out" by their text, so no page says one of
them twice, and a button comes before any text that a user wrote.
"""

from jinja2 import Environment, PackageLoader

from leasewright.demo.site.records import Account
from leasewright.demo.site.server import Response

_templates = Environment(
    loader=PackageLoader("leasewright.demo.site"), autoescape=True, auto_reload=False
)


def page(name: str, account: Account | None, status: int = 200, **values: object) -> Response:
    html = _templates.get_template(f"{name}.html").render(account=account, **values)
    return Response(html.encode(), status)
