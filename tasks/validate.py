"""Validate the parts, and settle their schema."""

from corpusmill.dedup.plan import check_plans
from corpusmill.tasks import Task, log, task
from corpusmill.validate import rejects
from corpusmill.validate import resolve as settling
from corpusmill.validate.keeping import validate_or_recall
from corpusmill.validate.part import PartSummary
from corpusmill.validate.settings import ValidationRules
from corpusmill.validate.spelling import check_curated_columns, check_names, unify_spellings

validate = Task("validate", validate_or_recall)
spell = Task("validate: names", unify_spellings)


@task("settle")
def settle(parts: list[PartSummary], rules: ValidationRules) -> settling.CorpusSchema:
    settled = settling.settle(parts, rules)
    if not settled.stale:
        columns = settled.schema.columns
        check_names(parts, rules, list(columns))
        if any(each.rows.any() for each in parts):
            check_plans(rules.dedup, settled.plans.values(), columns)
        if any(each.rows.any() or each.filtered.any() for each in parts):
            check_curated_columns(rules.curation, settled)
    return settled


def log_counts(parts: list[PartSummary]) -> None:
    good, bad = sum(p.rows.sum() for p in parts), sum(p.rejected.sum() for p in parts)
    left_out = sum(each.filtered.sum() for each in parts)
    others = f"{bad:,} rejected" + f", {left_out:,} filtered" * bool(left_out)
    log.info("Validated: %s good rows, %s.", f"{good:,}", others)


admit = Task("validate: limits", rejects.admit)
