"""Tasks whose names and types no client would take as they are."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from leasewright import App, File, Flow

LONG = "export_every_invoice_of_the_last_quarter_as_one_spreadsheet_for_the_accountant"

app = App()


class 品物(BaseModel):
    名前: Annotated[str, Field(pattern=r"^\p{L}+$")]
    部品: list["品物"] = []


@app.task
async def 注文(item: 品物):
    return ["ordered", item.model_dump()]


@app.task
async def 取消():
    return "cancelled"


@app.task
async def resize(größe: tuple[int, int], vorlagen_für: tuple[File, File], scale: Literal[1, 2] = 1):
    return [repr(größe), [each.read_text() for each in vorlagen_für], scale]


@app.task(name="3d.render")
async def render(key: str, rest: list, anything=None, most: float = math.inf):
    return repr([key, rest, anything, most])


@app.task(name=LONG)
async def export(post: Annotated[int, Field(le=2**63 - 1)], page_id: int = 0):
    return f"{post!r} {page_id!r}"


@app.task(name="paint", cost=7)
class Paint(Flow):
    __doc__ = "Paint a picture. " + "🎨 More about it. " * 200 + "The last words."

    async def submit(self):
        return "receipt"
