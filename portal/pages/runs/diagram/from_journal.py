"""A native run's diagram. It reads the journal's positions, and none of the values kept there."""

import json

from django.db.models import Case, TextField, When
from django.db.models.functions import Cast

from workflows import positions
from workflows.models import Event, Run
from workflows.validation.values import Json

from .nodes import Diagram, Fork, Lane, Node, State, state_of_suspension

Type = Event.Type

_STRUCTURAL = (
    Type.PARALLEL_STARTED,
    Type.BRANCH_ENDED,
    Type.PARALLEL_JOINED,
    Type.RUN_STALLED,
    Type.RUN_RETRIED,
)
# What a worker said of a call once the run no longer waited to hear it.
_AFTERWORDS = (Type.CALL_UNKNOWN, Type.CALL_ENDED_LATE, Type.CALL_CONTRADICTED)
_NODES: dict[str, tuple[str, State]] = {
    Type.STEP_COMPLETED: ("step", State.DONE),
    Type.STEP_FAILED: ("step", State.FAILED),
    Type.CALL_HELD: ("call", State.FAILED),
    Type.CALL_RELEASED: ("call", State.WAITING),
    Type.CALL_STARTED: ("call", State.UNDER_WAY),
    Type.CALL_REPEATED: ("call", State.UNDER_WAY),
    Type.CALL_COMPLETED: ("call", State.DONE),
    Type.CALL_FAILED: ("call", State.FAILED),
    Type.GRANT_DENIED: ("denial", State.FAILED),
    Type.CLOCK_READ: ("clock", State.DONE),
    Type.SUSPENSION_REFUSED: ("refusal", State.FAILED),
}


def from_journal(run: Run) -> Diagram:
    reader = _Reader(run)
    structure = Case(When(type__in=_STRUCTURAL, then=Cast("data", TextField())))
    # No further than the run row says, so that its status and its journal agree.
    events = run.events.filter(seq__lte=run.event_count).order_by("seq")
    for row in events.values_list("seq", "type", "position", structure):
        reader.read(*row)
    return reader.finish()


class _Reader:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.diagram = Diagram()
        self.lanes = {"": self.diagram.main}
        self.nodes: dict[str, Node] = {}
        self.forks: dict[str, Fork] = {}
        self.joins: dict[Fork, dict[str, list[str]]] = {}
        self.joined_at: dict[str, Fork] = {}
        self.ends: dict[Lane, dict[str, Json]] = {}
        self.denials: list[Node] = []
        self.stalled_at = ""
        self.stalled: set[Lane] = set()
        waits = run.suspensions.values_list("position", "id", "state", "kind")
        self.waits = {row[0]: row[1:] for row in waits}

    def read(self, seq: int, type: str, position: str, text: str) -> None:
        if not position:
            if type == Type.GRANT_DENIED:  # Inside a step or a call, whose own event comes next.
                self.denials.append(Node("denial", State.FAILED, [seq]))
            elif type == Type.RUN_STALLED:
                self.stalled_at = json.loads(text)["at"]
            elif type == Type.RUN_RETRIED:
                self._reopen(json.loads(text)["reopened"])
            return
        at = positions.parse(position)
        lane, call = self.lanes[at.branch], at.call
        if type in _AFTERWORDS:
            if type == Type.CALL_CONTRADICTED:
                self.nodes[call].state = State.FAILED
                self.nodes[call].events.append(seq)
            return
        self.ends.pop(lane, None)  # It went on, under new code.
        if self.denials:
            lane.members += self.denials
            self.denials = []

        if type in _NODES:
            kind, state = _NODES[type]
            node = self._node(lane, positions.reopened(call, at.reopenings), kind)
            node.state, node.suspension_id = state, ""
            node.events.append(seq)
        elif type == Type.SUSPENSION_REQUEST:
            self._wait(lane, call, position, seq, is_backoff=at.part == "backoff")
        elif type == Type.SUSPENSION_ENDED:
            if at.part != "backoff":
                self.nodes[position].events.append(seq)
        elif type == Type.PATCH_APPLIED:
            lane.members.append(Node("patch", events=[seq]))
        elif type == Type.PARALLEL_STARTED:
            fork = self.forks[call] = self.diagram.fork(lane, json.loads(text)["branches"])
            self.lanes.update((positions.branch(call, b.name), b) for b in fork.members)
        elif type == Type.BRANCH_ENDED:
            self.ends[lane] = json.loads(text)
        elif type == Type.PARALLEL_JOINED:
            self.joined_at[position] = self.forks[call]
            self.joins[self.forks[call]] = json.loads(text)

    def finish(self) -> Diagram:
        if not self.run.has_worker:
            for node in self.nodes.values():
                if node.kind == "call" and node.state == State.UNDER_WAY:
                    node.state = State.FAILED
        if self.run.status == Run.Status.STALLED:
            lane = self.lanes.get(positions.branch_of(self.stalled_at), self.diagram.main)
            lane.members.append(Node("stall", State.FAILED, name="Stalled here"))
            while lane.parent:
                self.stalled.add(lane)
                lane = lane.parent.parent
        for fork in reversed(self.diagram.forks):
            self._set_states(fork)
        return self.diagram

    def _node(self, lane: Lane, key: str, kind: str) -> Node:
        if key not in self.nodes:
            self.nodes[key] = Node(kind)
            lane.members.append(self.nodes[key])
        return self.nodes[key]

    def _wait(self, lane: Lane, call: str, position: str, seq: int, is_backoff: bool) -> None:
        if position not in self.waits:
            if not is_backoff:
                self._node(lane, position, "unadmitted").events.append(seq)
                self.nodes[position].state = State.FAILED
            return
        suspension_id, ending, kind = self.waits[position]
        state = state_of_suspension(ending, kind, is_outside=False)
        if is_backoff:
            node = self.nodes[call]
            node.state = State.UNDER_WAY if state == State.DONE else state
            if node.state == State.UNDER_WAY and self.run.is_final:
                node.state = State.WITHDRAWN
        else:
            node = self._node(lane, position, kind)
            node.state, node.events = state, [seq]
        node.suspension_id = suspension_id

    def _reopen(self, positions: list[str]) -> None:
        for fork in filter(None, map(self.joined_at.get, positions)):
            self.joins.pop(fork, None)
            for lane in fork.members:
                if "error" in self.ends.get(lane, {}):
                    del self.ends[lane]

    def _set_states(self, fork: Fork) -> None:
        join = self.joins.get(fork)
        raised = set(join["raised"] if join else ())
        abandoned = set(join["abandoned"] if join else ())
        # Format 1 recorded nothing when a branch ended, only when it was joined.
        unended = State.UNKNOWN if self.run.journal_format == 1 else State.UNFINISHED
        for lane in fork.members:
            end = self.ends.get(lane)  # Empty if it returned.
            if lane in self.stalled or lane.name in raised or end:
                lane.state = State.FAILED
            elif lane.name in abandoned:
                lane.state = State.WITHDRAWN
            elif join or end is not None:
                lane.state = State.DONE
            else:
                lane.state = lane.state_without_end(unended)
            if end and not (lane.members and lane.members[-1].state == State.FAILED):
                lane.error = f"{end['error']['type']}: {end['error']['message']}"
        fork.state = fork.state_of_branches()
