# PostgreSQL, S3, two workers and the control room. docs/several-machines.md says how to start it.
name: leasewright

x-s3-credentials: &s3-credentials
  AWS_ACCESS_KEY_ID: leasewright
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it in deploy/.env}

x-leasewright: &leasewright
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    <<: *s3-credentials
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_REGION: us-east-1
    LEASEWRIGHT_BLOBS: s3://leasewright/blobs
    LEASEWRIGHT_DB: postgresql://leasewright:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/leasewright
    LEASEWRIGHT_KEY: ${LEASEWRIGHT_KEY:?set it in deploy/.env}
    LEASEWRIGHT_NOTIFY: ${LEASEWRIGHT_NOTIFY:-}
    LEASEWRIGHT_PUBLIC_URL: ${LEASEWRIGHT_PUBLIC_URL:-}
    LEASEWRIGHT_TOKEN: ${LEASEWRIGHT_TOKEN:?set it in deploy/.env}
    LEASEWRIGHT_WEBHOOK_SECRET: ${LEASEWRIGHT_WEBHOOK_SECRET:-}
    LEASEWRIGHT_WEBHOOK_URL: ${LEASEWRIGHT_WEBHOOK_URL:-}
  volumes:
    - ${TASKS_DIR:?set it to the folder of your tasks.py}:/app:ro
  depends_on:
    postgres:
      condition: service_healthy
    s3:
      condition: service_healthy
  shm_size: 1gb
  restart: unless-stopped

services:
  worker:
    <<: *leasewright
    command: [worker, tasks.py, --log-format, json]
    # Your longest submit, plus a minute to save. A task's default timeout is five minutes.
    stop_grace_period: 6m
    deploy:
      replicas: 2

  control-room:
    <<: *leasewright
    command: [serve, --host, 0.0.0.0, --allow-host, localhost, --app, tasks.py, --log-format, json]
    # A remote sign-in saves its login on the way out.
    stop_grace_period: 1m
    ports:
      - 127.0.0.1:8000:8000

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: leasewright
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, leasewright]
      interval: 2s
      retries: 60
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs:4.18
    entrypoint: weed
    # Only the S3 port asks for credentials, so the others stay on the container's loopback.
    # The first write makes the bucket.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *s3-credentials
    volumes:
      - s3:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, http://127.0.0.1:8333/healthz]
      interval: 2s
      retries: 60
    restart: unless-stopped

volumes:
  postgres:
  s3:
