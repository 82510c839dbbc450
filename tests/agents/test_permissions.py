"""Who is admitted to a tab's connection, and which paths an agent may name."""

import asyncio
import contextlib

import pytest

from leasewright import InvalidInput
from leasewright.agents.in_worker.channel import HOST, Channel, Closed
from leasewright.agents.permissions import Permissions
from leasewright.blobs.cipher import Cipher
from leasewright.client.client import backend_of
from tests.agents.agents import agent
from tests.support.waiting import until_async

KEY = Cipher("k" * 32)


@contextlib.asynccontextmanager
async def listening(serve):
    async with await asyncio.start_server(serve, HOST, 0) as server:
        yield server.sockets[0].getsockname()[1]


async def test_only_who_has_the_key_can_pass_for_the_tab(fleet, site):
    other_job, other_key = backend_of(fleet.client).cipher, KEY
    checking = site.hold("/account")
    async with agent(fleet) as someone:
        opening = asyncio.create_task(someone.open(f"{site.url}/billing"))
        await checking.wait_async()
        (job,) = await until_async(fleet.client.jobs.list)
        for cipher, id in [(other_key, job.id), (other_job, job.id + 1)]:
            with pytest.raises(Closed):
                await Channel.dial(job.args["port"], cipher, id)
        checking.release()
        assert "10000.00" in (await opening).seen["snapshot"]
        with pytest.raises(OSError):
            await asyncio.open_connection(HOST, job.args["port"])


async def test_a_worker_takes_orders_from_nobody_without_the_key():
    heard = []

    async def with_another_key(reader, writer):
        with contextlib.suppress(Closed):
            await Channel(reader, writer, Cipher("x" * 32)).greet(1, listening=True)

    async def mirror(reader, writer):
        writer.write(b"leasewright tab 1\n" + bytes(16))
        await reader.readexactly(34)
        writer.write(await reader.read(1_000))
        writer.close()

    async def another_service(reader, writer):
        writer.write(b"220 some other service is ready\r\n")
        heard.append(await reader.read())
        writer.close()

    for impostor in (with_another_key, mirror, another_service):
        async with listening(impostor) as port:
            with pytest.raises(Closed):
                await Channel.dial(port, KEY, 1)
    assert await until_async(lambda: heard) == [b""]


def test_the_store_is_no_file_for_an_agent_even_inside_its_folder(client, tmp_path):
    client.profiles.add("studio")
    (tmp_path / "fox.png").touch()
    permissions = Permissions(["studio"], tmp_path, backend_of(client).own_places)

    assert permissions.file("fox.png") == tmp_path / "fox.png"
    for path in ("home/key", "home/leasewright.db", "home/new/file"):
        with pytest.raises(InvalidInput, match="part of the store"):
            permissions.path(path)
    for path, why in [
        ("gone.png", "no file"),
        (".", "no file"),
        (7, "not a path"),
        ("a\0", "not a path"),
    ]:
        with pytest.raises(InvalidInput, match=why):
            permissions.file(path)


def test_with_no_folder_or_profile_nothing_may_be_used():
    with pytest.raises(InvalidInput, match="--files DIR"):
        Permissions(["studio"], None, []).file("fox.png")
    for names in ([], ["a", "b"]):
        with pytest.raises(InvalidInput, match="Name a profile"):
            Permissions(names, None, []).profile(None)
