"""A key has one label, whether a form, an answer or a request shows it."""

from datetime import UTC

import pydantic

from portal.pages.readable import labels
from portal.schemaform import SchemaForm
from portal.schemaform.display import ValueFormatter
from workflows.inputs.typed import Shape


class Coding(pydantic.BaseModel):
    cost_centre: str
    ship_to: str = pydantic.Field(alias="shipTo")
    owner: str = pydantic.Field(title="Budget Holder")


def test_a_title_that_pydantic_made_reads_as_its_key_does():
    schema = Shape(Coding).schema
    expected = [*labels(["cost_centre", "shipTo"]), "Budget Holder"]
    assert expected[:2] == ["Cost centre", "Ship to"]
    answer = dict.fromkeys(schema["properties"], "x")
    assert list(ValueFormatter(schema, UTC).format([schema], answer)) == expected
    form = str(SchemaForm(schema))
    assert [label for label in expected if label in form] == expected
