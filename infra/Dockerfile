# One image for the Prefect server, the worker and MinIO, on x86-64 or ARM64.
# Build it from the checkout's root.

# MinIO comes from conda-forge, as it does for the tests.
FROM mambaorg/micromamba:2 AS minio
RUN micromamba install --yes --name base --override-channels --channel conda-forge minio-server

FROM python:3.11-slim AS base
RUN pip install --no-cache-dir uv && useradd --create-home corpusmill \
    && install -d -o corpusmill /app /state
WORKDIR /app

# pycld2 has no wheel for ARM64, so it is compiled here. The compiler stays out of the image.
FROM base AS build
RUN apt-get update && apt-get install --yes --no-install-recommends g++
USER corpusmill
# Dependencies come first, so that a change to the source compiles nothing again.
COPY --chown=corpusmill pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-cache --no-install-project
COPY --chown=corpusmill . .
RUN uv sync --frozen --no-dev --no-cache

FROM base
COPY --from=minio /opt/conda/bin/minio /usr/local/bin/minio
COPY --from=build --chown=corpusmill /app /app
USER corpusmill
ENV PATH=/app/.venv/bin:$PATH CORPUSMILL_HOME=/app PREFECT_HOME=/state XDG_CACHE_HOME=/state \
    DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false AWS_EC2_METADATA_DISABLED=true
