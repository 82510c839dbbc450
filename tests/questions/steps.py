from tests.support.stores import drain
from tests.support.waiting import until_async


async def asked(client, after=0):
    """The next question that is open."""
    return (await until_async(lambda: client.questions.list(after=after), what="a question"))[0]


async def answer_and_drain(client, app, value):
    (question,) = client.questions.list()
    client.questions.answer(question.id, value)
    await drain(app)
    return question


def standing(client, job):
    found = client.jobs.get(getattr(job, "id", job))
    return found.reason or found.state.value
