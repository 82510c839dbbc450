"""The types of what `lease` gives. The objects are Playwright's own, with one attribute added."""

from playwright import async_api, sync_api

from leasewright.tasks.job import Profile, SyncProfile


class LeasedContext(sync_api.BrowserContext):
    """`Client.lease` gives this. It is for annotations, and `isinstance` does not know it."""

    profile: SyncProfile


class AsyncLeasedContext(async_api.BrowserContext):
    """`AsyncClient.lease` gives this. It is for annotations, and `isinstance` does not know it."""

    profile: Profile
