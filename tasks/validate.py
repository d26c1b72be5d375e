"""Validate the parts, and settle their schema."""

from corpusmill.dedup.plan import check_plan
from corpusmill.tasks import Task, log, task
from corpusmill.validate import settle as settling
from corpusmill.validate.keeping import validate_or_recall
from corpusmill.validate.part import Checked, parse_again
from corpusmill.validate.rejects import check_limits
from corpusmill.validate.settings import Rules
from corpusmill.validate.spelling import check_names, unify_spellings

validate = Task("validate", validate_or_recall)
reparse = Task("validate: rows needed again", parse_again)
spell = Task("validate: names", unify_spellings)


@task("settle")
def settle(parts: list[Checked], rules: Rules) -> settling.Settled:
    settled = settling.settle(parts, rules)
    if not settled.stale:
        columns = settled.agreed.schema.columns
        check_names(parts, rules, list(columns))
        if any(each.rows.any() for each in parts):
            check_plan(rules.dedup, settled.agreed.plan, columns)
        good, bad = sum(p.rows.sum() for p in parts), sum(p.rejected.sum() for p in parts)
        log.info("Validated: %s good rows, %s rejected.", f"{good:,}", f"{bad:,}")
    return settled


admit = Task("validate: limits", check_limits)
