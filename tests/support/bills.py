"""Models for the tests of typed values."""

from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import Enum, StrEnum
from uuid import UUID, uuid4

from pydantic import BaseModel, Field, field_validator, model_validator


class Currency(StrEnum):
    EUR = "EUR"
    USD = "USD"


class Terms(Enum):
    NOW = 0
    NET_30 = 30


@dataclass(frozen=True)
class Line:
    sku: str
    amount: Decimal


class Bill(BaseModel):
    id: UUID = Field(default_factory=uuid4)
    lines: list[Line]
    due: date | None = None
    currency: Currency = Currency.EUR
    tags: set[str] = set()


@dataclass
class Receipt:
    amount: Decimal
    terms: Terms = Terms.NOW
    notes: list[str] = field(default_factory=list)


class Payment(BaseModel):
    """An answer with rules that its JSON Schema cannot state."""

    amount: Decimal = Field(gt=0, decimal_places=2)
    iban: str = "DE02"
    fee: Decimal = Decimal("0.00")
    reference: UUID = Field(default_factory=uuid4)

    @field_validator("iban")
    @classmethod
    def in_germany(cls, iban):
        if not iban.upper().startswith("DE"):
            raise ValueError("We pay only within Germany.")
        return iban.upper()

    @model_validator(mode="after")
    def covers_its_fee(self):
        if self.fee > self.amount:
            raise ValueError("The fee is more than the amount.")
        return self


def bill(*amounts, **fields):
    lines = [Line(f"sku-{n}", Decimal(amount)) for n, amount in enumerate(amounts)]
    return Bill(id=UUID(int=7), lines=lines, **fields)
