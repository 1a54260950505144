"""Every size past which a policy is refused. docs/reference/policy.md lists them for users."""

RULES = 100
POLICY_CHARACTERS = 50_000  # Of all its conditions.
NAME_CHARACTERS = 100
REASON_CHARACTERS = 500
PLACES = 10
GROUPS = 20
PEOPLE = 100
WINDOW_DAYS = 366

CONDITION_CHARACTERS = 4_000
CONDITION_DEPTH = 20
LOOP_DEPTH = 2
PATTERN_CHARACTERS = 200
# Any two numbers of up to this many significant digits are different floats.
DIGITS = 15
# Of an amount or a budget, on each side of the point.
AMOUNT_DIGITS = 40

# See `language.cost` for what a step is.
CONDITION_STEPS = 1_000_000
POLICY_STEPS = 2_000_000  # For one call that holds only small values.
GATE_STEPS = 20_000_000
