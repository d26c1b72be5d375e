"""Validate the parts, and settle their schema."""

from corpusmill.dedup.plan import check_plan
from corpusmill.tasks import Task, log, task
from corpusmill.validate import settle as settling
from corpusmill.validate.part import Checked, validate_part
from corpusmill.validate.rejects import check_limits
from corpusmill.validate.settings import Rules
from corpusmill.work import Work

validate = Task("validate", validate_part)


@task("settle")
def settle(parts: list[Checked], rules: Rules, work: Work) -> settling.Settled:
    settled = settling.settle(parts, rules)
    if not settled.stale:
        check_limits(parts, rules.limits, work, settled.places)
        check_plan(rules.dedup, settled.agreed.plan, settled.agreed.schema.columns)
        good, bad = sum(p.rows.sum() for p in parts), sum(p.rejected.sum() for p in parts)
        log.info("Validated: %s good rows, %s rejected.", f"{good:,}", f"{bad:,}")
    return settled
