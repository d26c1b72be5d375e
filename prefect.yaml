# Deploys the flows to a work pool:  prefect deploy --all
# A worker needs corpusmill installed, and CORPUSMILL_HOME set to the folder in which recipes' paths start.
name: corpusmill

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $CORPUSMILL_HOME }}"

deployments:
  - name: build-corpus
    entrypoint: corpusmill.flows.deployment.build_corpus_flow
    parameters:
      recipe: examples/quickstart/recipe.toml
      store: s3://corpora
    schedules: [] # such as [{cron: "0 3 * * *"}]
    work_pool:
      name: corpusmill

  - name: train-model # its worker needs the extra cpu or gpu
    entrypoint: corpusmill.flows.deployment.train_model_flow
    parameters:
      corpus: s3://corpora/quickstart
      out: models
    triggers:
      - enabled: false # true trains on each new version
        expect: [corpusmill.version.published]
        match:
          prefect.resource.name: s3://corpora/quickstart
        parameters:
          corpus: "{{ event.payload.corpus }}"
    work_pool:
      name: corpusmill

  - name: gc-corpus
    entrypoint: corpusmill.flows.deployment.gc_corpus_flow
    parameters:
      corpus: s3://corpora/quickstart
      apply: true # clears orphans and stale work; add keep or keep_days to expire versions
    schedules: []
    work_pool:
      name: corpusmill
