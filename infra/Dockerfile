# One image for the Prefect server, the worker and MinIO. Build it from the checkout's root.

# MinIO comes from conda-forge, as it does for the tests.
FROM mambaorg/micromamba:2 AS minio
RUN micromamba install --yes --name base --override-channels --channel conda-forge minio-server

FROM python:3.11-slim
COPY --from=minio /opt/conda/bin/minio /usr/local/bin/minio
RUN pip install --no-cache-dir uv && useradd --create-home corpusmill \
    && install -d -o corpusmill /app /state
USER corpusmill
WORKDIR /app
COPY --chown=corpusmill . .
RUN uv sync --frozen --no-dev --no-cache
ENV PATH=/app/.venv/bin:$PATH CORPUSMILL_HOME=/app PREFECT_HOME=/state XDG_CACHE_HOME=/state \
    DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false AWS_EC2_METADATA_DISABLED=true
