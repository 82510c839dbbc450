# Build from the root of the checkout: docker build -f deploy/Dockerfile .
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        chromium-headless-shell fonts-liberation fonts-noto-cjk tini \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /opt/leasewright/
COPY src /opt/leasewright/src
RUN pip install --no-cache-dir --constraint /opt/leasewright/constraints.txt "/opt/leasewright[all]" \
    && useradd --create-home leasewright

USER leasewright
ENV LEASEWRIGHT_HOME=/home/leasewright/state
WORKDIR /app

# tini reaps the browsers' orphans, and passes SIGTERM to the worker alone.
ENTRYPOINT ["tini", "--", "leasewright"]
CMD ["worker", "tasks.py", "--log-format", "json"]
