# A Prefect server, a worker and MinIO, reachable from this machine alone.
#
#   export MINIO_ROOT_PASSWORD=$(openssl rand -hex 20)    # keep it: the data needs it again
#   docker compose -f infra/compose.yaml up --build
name: corpusmill

x-service: &service
  build:
    context: ..
    dockerfile: infra/Dockerfile
  restart: unless-stopped

x-health: &health
  interval: 5s
  start_period: 180s

services:
  minio:
    <<: *service
    command: [minio, server, /state/data, --address, ":9000"]
    environment:
      MINIO_ROOT_USER: corpusmill
      MINIO_ROOT_PASSWORD: ${MINIO_ROOT_PASSWORD:?choose a password}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["minio:/state"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9000/minio/health/cluster')"]

  prefect:
    <<: *service
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/state"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]

  worker:
    <<: *service
    command:
      - sh
      - -c
      - python infra/create_bucket.py corpora && exec prefect worker start --pool corpusmill --type process
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      AWS_ENDPOINT_URL: http://minio:9000
      AWS_ACCESS_KEY_ID: corpusmill
      AWS_SECRET_ACCESS_KEY: ${MINIO_ROOT_PASSWORD:?choose a password}
      AWS_DEFAULT_REGION: us-east-1
    # Mount your own recipes and data below /app.
    volumes: ["worker:/state"]
    depends_on:
      minio: {condition: service_healthy}
      prefect: {condition: service_healthy}

volumes:
  minio:
  prefect:
  worker:
