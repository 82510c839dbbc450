"""Whatever a task declares, clients accept its tool, and a call reaches it as it was meant."""

import enum
import json
import math
import random
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple

import jsonschema
import pytest
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    Json,
    NaiveDatetime,
    SecretStr,
    StrictInt,
    WithJsonSchema,
    create_model,
)
from typing_extensions import TypeAliasType

from leasewright import App, File, Flow, InvalidInput
from leasewright.agents.names import tool_names
from leasewright.agents.permissions import Permissions
from leasewright.agents.publishing import published
from leasewright.agents.task_schemas import arguments_of, task_tool
from leasewright.agents.tool import Call
from leasewright.tasks.app import registry_of
from tests.agents.client_rules import published_names, refusals

pytestmark = pytest.mark.quick

BIG = 1234567890123456789
BUILT_IN = {"click", "read", "get_job"}


class Offered:
    """One task's tool, whose calls return the arguments as the task would get them."""

    def __init__(self, target, name="work", files=None, profiles=("studio",)):
        app, permissions = App(), Permissions(profiles, files, [])
        app.task(name=name)(target)
        self.spec = spec = registry_of(app).tasks[name]

        async def run(call):
            given = {k: v for k, v in call.arguments.items() if k not in ("key", "profile")}
            validated = spec.arguments.validate(arguments_of(spec, given, permissions))
            return spec.arguments.keywords(validated)

        outward = tool_names([name], BUILT_IN)[name]
        self.tool = published(task_tool(spec, outward, ["The terms."], permissions, run))
        self.schema = self.tool.schema
        self.names = published_names(self.schema)
        listed = {"name": outward, "description": self.tool.description, "inputSchema": self.schema}
        assert refusals([listed]) == []

    async def call(self, /, **arguments):
        """As an agent that follows the schema does, in a client that is written in JavaScript."""
        jsonschema.validate(arguments, self.schema, jsonschema.Draft202012Validator)
        return await self.send(**json.loads(json.dumps(arguments), parse_int=as_javascript))

    async def send(self, /, **arguments):
        return await self.tool.run(Call(arguments, "test"))


def as_javascript(digits):
    return int(Decimal(repr(float(digits))))


def taking(kind, *default):
    def work(x): ...

    work.__annotations__, work.__defaults__ = {"x": kind}, default
    return work


class Point(NamedTuple):
    x: int
    label: str = ""


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
Colour = enum.Enum("Colour", {"RED": "red", "NONE": ""})
Account = enum.IntEnum("Account", {"MAIN": BIG, "OTHER": 2})
Nested = TypeAliasType("Nested", "int | list[Nested]")

# A type, what an agent sends for it, and what the task must get.
KINDS = [
    (int, 2**53 - 1, 2**53 - 1),
    (float, 1e20, 1e20),
    (str, str(BIG), str(BIG)),
    (bytes, "abc", b"abc"),
    (date, "2030-01-31", date(2030, 1, 31)),
    (Decimal, "0.12345678901234567891", Decimal("0.12345678901234567891")),
    (Annotated[StrictInt, Field(ge=-(2**63), le=2**63 - 1)], str(-BIG), -BIG),
    (Annotated[float, Field(gt=0, le=1e300, multiple_of=0.5)], 1.5, 1.5),
    (Annotated[str, Field(pattern=r"(?i)^(?P<word>\p{L}+)$", max_length=2**63)], "Öl", "Öl"),
    (Account, str(BIG), Account.MAIN),
    (Colour, "", Colour.NONE),
    (Literal[BIG, "auto"], str(BIG), BIG),
    (Literal[0.5, 2, None], 2, 2),
    (Literal[True], True, True),
    (Any, {"größe": [1, None]}, {"größe": [1, None]}),
    (list, [1, "a", [{}]], [1, "a", [{}]]),
    (set, ["a"], {"a"}),
    (dict, {"a b": [[[[1]]]]}, {"a b": [[[[1]]]]}),
    (tuple, [1], (1,)),
    (tuple[()], [], ()),
    (Point, [1, "a"], Point(1, "a")),
    (Pet, {"kind": "dog"}, Dog()),
    (Nested, [1, [2, [3]]], [1, [2, [3]]]),
    (Json[list[Cat]], "[{}]", [Cat()]),
    (dict[Colour, int], {"red": 1}, {Colour.RED: 1}),
    (dict[Annotated[str, Field(pattern="^a")], tuple[int, str]], {"a": [1, ""]}, {"a": (1, "")}),
    (Annotated[Any, WithJsonSchema({"type": ["array", "null"], "items": [True]})], [1], [1]),
    (Annotated[int, WithJsonSchema({"allOf": [{"type": "integer"}, {"not": {"const": 1}}]})], 2, 2),
]
NAMES = ["a", "b-c", "größe", "grosse", "色", "形", "x" * 65, "x" * 66, "$a b", "__proto__"]


@pytest.mark.parametrize(("kind", "sent", "meant"), KINDS)
async def test_a_type_is_accepted_and_its_value_arrives(kind, sent, meant):
    assert repr((await Offered(taking(kind)).call(x=sent))["x"]) == repr(meant)


def some_type(dice, depth):
    """A type, a function from the published names to a value for it, and the value meant."""
    shape = dice.choice(["list", "tuple", "dict", "optional", "model", "model"]) if depth else None
    if shape is None:
        kind, sent, meant = dice.choice(KINDS)
        return kind, lambda names: sent, meant
    if shape == "model":
        model, send, meant = some_model(dice, depth, [*NAMES, "key"], BaseModel)
        return model, send, model.model_construct(**meant)
    kind, send, meant = some_type(dice, dice.randrange(depth))
    if shape == "list":
        return list[kind], lambda names: [send(names)] * 2, [meant] * 2
    if shape == "tuple":
        return tuple[bool, kind], lambda names: [True, send(names)], (True, meant)
    if shape == "dict":
        return dict[str, kind], lambda names: {"色": send(names)}, {"色": meant}
    return kind | None, send, meant


def some_model(dice, depth, names, base):
    parts = {name: some_type(dice, dice.randrange(depth)) for name in dice.sample(names, 3)}
    fields = {
        f"field_{index}": (kind, Field(alias=name, description="\ud800" * dice.randrange(2)))
        for index, (name, (kind, _, _)) in enumerate(parts.items())
    }

    def send(outward):
        outward = outward if base is not BaseModel else outward | {"key": "key"}
        return {outward.get(name, name): part(outward) for name, (_, part, _) in parts.items()}

    model = create_model(dice.choice(["Part", "部品"]), __base__=base, **fields)
    return model, send, {name: meant for name, (_, _, meant) in parts.items()}


class Submits(Flow):
    def submit(self): ...


async def test_any_signature_is_accepted_and_its_values_arrive():
    for seed in range(100):
        dice = random.Random(seed)
        flow, send, meant = some_model(dice, 4, [*NAMES, "key", "profile"], Submits)
        offered = Offered(flow, dice.choice(["work", "click", "注文", "9", "y" * 100]))
        assert await offered.call(**send(offered.names), key="k") == meant, seed


@pytest.mark.parametrize(
    ("kind", "default", "words"),
    [
        (float, math.inf, "The default is Infinity."),
        (float, math.nan, "The default is NaN."),
        (int, BIG, f"The default is {BIG}."),
        (dict, {"a": BIG}, f'The default is {{"a": {BIG}}}.'),
        (Literal[1, 2], 1, "One of: 1, 2."),
        (enum.Enum("Empty", {}), None, "No value is allowed."),
        (Annotated[int, Field(gt=0)], 1, "exclusiveMinimum: 0."),
        (Annotated[str, Field(pattern=r"^\w$")], "a", r"regular expression ^\w$"),
        (NaiveDatetime, None, "without a time zone"),
        (Point, None, "in this order: integer (X), string (Label)."),
        (File, None, "A file's path"),
    ],
)
def test_what_a_client_would_refuse_is_said_in_words(kind, default, words):
    described = Offered(taking(kind, default)).schema["properties"]["x"]
    assert words in described.get("anyOf", [described])[0]["description"]


async def test_an_argument_that_may_be_left_out_keeps_its_one_type():
    offered = Offered(taking(list[str] | None, None))
    assert offered.schema["properties"]["x"] == {"type": "array", "items": {"type": "string"}}
    assert await offered.send(x=None) == {"x": None}
    assert await Offered(taking(int | None, 5)).call(x=None) == {"x": None}


def test_the_tag_that_picks_a_model_is_required():
    models = Offered(taking(Pet)).schema["properties"]["x"]["anyOf"]
    assert [each["required"] for each in models] == [["kind"], ["kind"]]


def test_the_default_of_a_secret_is_not_published():
    assert "hunter2" not in json.dumps(Offered(taking(SecretStr, "hunter2")).schema)


@pytest.mark.parametrize("profiles", [(), ("スタジオ", "2")])
def test_any_profiles_are_accepted(profiles):
    described = Offered(taking(int), profiles=profiles).schema["properties"]["profile"]
    assert described.get("enum", []) == list(profiles)


@pytest.mark.parametrize("kind", [int, Any, int | float, Decimal, int | str])
async def test_a_number_that_javascript_may_have_rounded_is_refused(kind):
    offered = Offered(taking(dict[str, list[kind]]))
    for number in (2**53 + 1, -BIG, 10**22 + 1):
        with pytest.raises(InvalidInput, match=r"x\.a\.0 has too many digits"):
            await offered.call(x={"a": [number]})
    assert await offered.send(x={"a": [BIG]}) == {"x": {"a": [BIG]}}


async def test_a_decimal_that_has_lost_digits_is_refused():
    offered = Offered(taking(Decimal))
    assert await offered.call(x=19.99) == {"x": Decimal("19.99")}
    with pytest.raises(InvalidInput, match="x has too many digits"):
        await offered.call(x=0.12345678901234567891)


class Size(BaseModel):
    größe: int


async def test_an_error_gives_the_name_that_the_agent_knows():
    def work(key: int, size: Size): ...

    offered = Offered(work)
    name = offered.names["größe"]
    with pytest.raises(InvalidInput, match=r"key is missing.* key as key_argument"):
        await offered.send(key="k", size={name: 1})
    with pytest.raises(InvalidInput, match=f"größe as {name}"):
        await offered.send(key_argument=1, size={name: "big"})
    with pytest.raises(InvalidInput, match=f"once, as {name}"):
        await offered.send(key_argument=1, size={name: 1, "größe": 2})


async def test_a_real_name_and_an_object_as_text_are_understood():
    offered = Offered(taking(Size))
    for sent in ({"größe": 1}, json.dumps({offered.names["größe"]: 1})):
        assert await offered.send(x=sent) == {"x": Size(größe=1)}


async def test_an_argument_makes_room_for_ours_without_taking_the_name_of_another():
    def work(key: str, key_argument: str): ...

    got = await Offered(work).call(key_argument_argument="a", key_argument="b", key="c")
    assert got == {"key": "a", "key_argument": "b"}


async def test_a_file_may_have_alternatives(tmp_path):
    (fox := tmp_path.resolve() / "fox.png").touch()
    offered = Offered(taking(File | list[File] | int | HttpUrl | Literal["none"]), files=tmp_path)
    for sent, meant in [("fox.png", fox), (["fox.png"], [fox]), (3, 3), ("none", "none")]:
        assert await offered.call(x=sent) == {"x": meant}
    assert str((await offered.call(x="https://a.test/b"))["x"]) == "https://a.test/b"
    with pytest.raises(InvalidInput, match="There is no file"):
        await Offered(taking(File | str), files=tmp_path).call(x="fix.png")


@pytest.mark.parametrize("kind", [tuple[File, int], dict[str, File]])
def test_a_file_that_no_job_can_carry_is_not_offered_as_a_path(kind):
    said = json.dumps(Offered(taking(kind)).schema)
    assert "cannot be given" in said and "A file's path" not in said


class Chain(Submits):
    model_config = ConfigDict(json_schema_extra={"oneOf": [{"maxProperties": 9}]})

    picture: File | None = None
    password: SecretStr | None = None
    nächste: "Chain | None" = None


async def test_a_flow_that_contains_itself_has_its_arguments(tmp_path):
    (fox := tmp_path.resolve() / "fox.png").touch()
    offered = Offered(Chain, files=tmp_path)
    name = offered.names["nächste"]
    got = await offered.call(picture="fox.png", key="k", **{name: {name: {name: {}}}})
    assert got["picture"] == fox and got["nächste"].nächste.nächste == Chain()
    assert "password" in offered.spec.arguments.secrets


async def test_models_that_share_their_parts_give_a_schema_of_a_modest_size():
    model, sent = Size, {"größe": 1}
    for level in range(18):
        model = create_model(f"Level{level}", a=(model | None, ...), b=(model | None, None))
        sent = {"a": sent}
    offered = Offered(taking(model))
    assert len(json.dumps(offered.schema)) < 30_000
    assert (await offered.call(x=sent))["x"].model_dump(exclude_none=True) == sent


def test_a_tool_keeps_its_name_whatever_other_tasks_there_are():
    tasks = ["注文", "取消", "click", "task_click", "a.b", "a_b", "3d", "task_3d", "é", "É"]
    tasks += ["n" * 46, "n" * 47, "n" * 48]
    tasks += {*tool_names(tasks, BUILT_IN).values()} - {*tasks}
    names = tool_names(tasks, BUILT_IN)

    assert len({*names.values(), *BUILT_IN}) == len(tasks) + len(BUILT_IN)
    assert names == {task: tool_names([task], BUILT_IN)[task] for task in tasks}
    assert all(names[task] == task for task in ("a_b", "task_3d", "n" * 46))
    # Users' lists of allowed tools hold these.
    assert (names["click"], names["注文"]) == ("task_click", "task_x266125dd")


def test_two_tasks_with_one_digest_are_refused():
    with pytest.raises(InvalidInput, match="would both be tool"):
        tool_names(["n" * 47 + digits for digits in ("21909", "125703")], BUILT_IN)


def test_a_name_that_could_be_another_tools_calls_no_task():
    for task in ("click", "task_click"):
        assert task not in Offered(taking(int), task).tool.names


def test_the_rules_refuse_what_pydantic_writes():
    def work(größe: tuple[int, int], id: Annotated[int, Field(le=2**63 - 1)]): ...

    schema = Offered(work).spec.arguments.schema()
    found = str(refusals([{"name": "n" * 47, "description": "", "inputSchema": schema}]))
    for words in ("needs items", "/größe", "cannot pass on", "name is too long", "description"):
        assert words in found
