"""Commands that make a corpus."""

from corpusmill.training.settings import Training


def build(
    recipe_or_path: str,
    /,
    *,
    store: str | None = None,
    name: str | None = None,
    workers: int | None = None,
    memory: str | None = None,
    scratch: str | None = None,
    accept_changes: bool = False,
    ray: str | None = None,
    json: bool = False,
) -> None:
    """Build a corpus and publish it as a new version.

    Args:
        recipe_or_path: A TOML recipe, or a data file, folder or glob.
        store: A folder or s3://bucket/prefix. Default: the recipe's, else ./corpora.
        name: The corpus's name in the store. Default: the recipe's, else from the path.
        workers: Threads. Default: one for each core, within --memory.
        memory: A budget such as 4GB, which limits the workers. Default: 2GB.
        scratch: A folder with room for the unpacked inputs. Default: the user's cache folder.
        accept_changes: Publish even if a split halves, a column changes type or goes, or
            documents turn into records.
        ray: The address of a Ray cluster to build on. The store has to be on S3.
        json: Print the manifest instead of a summary.
    """
    from corpusmill import flows, reader
    from corpusmill.history.summary import print_summary
    from corpusmill.recipe.load import load_recipe

    corpus = load_recipe(recipe_or_path, store=store, name=name).corpus
    manifest = flows.build(
        recipe_or_path,
        store=store,
        name=name,
        workers=workers,
        memory=memory,
        scratch=scratch,
        accept_changes=accept_changes,
        ray=ray,
    )
    print_summary(reader.open(f"{corpus}@{manifest.version}"), json)


def serve(
    recipe: str,
    /,
    *,
    cron: str | None = None,
    store: str | None = None,
    name: str | None = None,
    ray: str | None = None,
    gc_cron: str | None = None,
    keep: int | None = None,
    keep_days: float | None = None,
    train_out: str | None = None,
    train_steps: int = Training.steps,
) -> None:
    """Serve the Prefect deployment build-corpus/build-corpus. Starts a server if none is set.

    Args:
        recipe: What a run builds, unless it is given another.
        cron: A schedule, such as "0 3 * * *".
        store: As for build.
        name: As for build.
        ray: As for build.
        gc_cron: A schedule for gc-corpus/gc-corpus, which then deletes as gc --apply does.
        keep: As for gc.
        keep_days: As for gc.
        train_out: Train on each new version, by train-model/train-model, in a folder below this.
        train_steps: For those jobs.
    """
    from corpusmill.flows import serving

    serving.serve(recipe, store, name, cron, gc_cron, keep, keep_days, train_out, train_steps, ray)
