"""A Celery task that shares its accounts safely with other Celery and Leasewright workers.

cd examples && SITE=http://... REDIS_URL=redis://... celery --app celery_tasks worker
"""

import os

from celery import Celery

from leasewright import Client, LeaseLost, NeedsReview, TimedOut

app = Celery(broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
client = Client()  # It connects on first use, so each forked process has its own connection.


@app.task(bind=True, max_retries=10)
def balance(task, account: str, currency: str) -> str:
    try:
        with client.lease(account=account, timeout=120) as context:
            page = context.new_page()
            page.goto(f"{os.environ['SITE']}/billing?currency={currency}")
            if page.url.endswith("/login"):
                raise NeedsReview("signed out")
            return page.inner_text("#balance")
    except (TimedOut, LeaseLost) as error:  # LeaseLost is no Exception: Celery would not catch it.
        raise task.retry(exc=RuntimeError(str(error)), countdown=30) from None
