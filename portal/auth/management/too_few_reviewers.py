"""Telling an operator of the gates and questions that a command has left with too few people."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.core.management.base import OutputWrapper

from approvals.gates.too_few_reviewers import Stranded, stranding
from approvals.models import Approval, Question
from portal.web import invisible_text, links


@contextmanager
def listing_stranded(output: OutputWrapper) -> Iterator[None]:
    with stranding() as stranded:
        yield
    list_stranded(output, stranded)


def list_stranded(output: OutputWrapper, stranded: Stranded) -> None:
    gates = {one: links.gate_path(one) for one in stranded if isinstance(one, Approval)}
    questions = {one: links.question_path(one) for one in stranded if isinstance(one, Question)}
    for heading, paths in (
        ("These gates are stranded, with too few people to decide them:", gates),
        ("These questions are stranded, with nobody to answer them:", questions),
    ):
        if paths:
            output.write(heading)
        for one, path in paths.items():
            title = invisible_text.reveal(" ".join(one.title.split()))
            output.write(f"  {one.workflow}, run {one.run.run_id}: {title}  {links.absolute(path)}")
