"""Reading and answering the questions that runs ask."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import FileResponse
from rest_framework.generics import ListAPIView, RetrieveAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from approvals import questions
from approvals.models import Question
from approvals.questions.uploads import uploads_of
from portal.api import inputs, serializers
from portal.api.exceptions import not_found, one_code_for_answers
from workflows.models import Workflow

from .base import BYTES, BaseView, download


class QuestionView(BaseView):
    serializer_class: Any = serializers.QuestionSerializer

    def visible(self) -> QuerySet[Question]:
        return Question.objects.filter(questions.visible_to(self.access))

    def get_object(self) -> Question:
        with suppress(ValueError, Question.DoesNotExist):
            return self.visible().get(pk=UUID(self.kwargs["id"].strip()))
        raise not_found("question")


class QuestionList(QuestionView, ListAPIView):
    operation = "listQuestions", "List questions, newest first"
    description = "Those that are put to you, and all of the workflows that you may view."
    query_class = inputs.QuestionFilters

    def get_queryset(self) -> QuerySet:
        own = Question.objects.filter(questions.asked_of(self.access))
        return self.filtered(own if self.query.mine else self.visible(), Workflow.objects.all())


class QuestionDetail(QuestionView, RetrieveAPIView):
    operation = "getQuestion", "Read a question"


class FileDownload(QuestionView):
    operation = "getQuestionFile", "Download an upload that a question holds"
    serializer_class = None
    media_type = BYTES

    def get(self, request: Request, id: str, path: str) -> FileResponse:
        """`path` is that of a file in its `request`, `initial` or `answer`."""
        return download(uploads_of(self.get_object()).get(path))


class Answer(QuestionView):
    operation = "answerQuestion", "Answer a question"
    body_class = inputs.Answer
    takes_uploads = True
    refusals = {
        400: "`invalid_answer` or `secret_detected`.",
        403: "`not_eligible`: it is not put to you.",
        409: "`already_closed`",
    }

    @one_code_for_answers()
    def post(self, request: Request, id: str) -> Response:
        """For a person who is asked. It needs no permission, and bars you from later gates."""
        question, body = self.get_object(), self.read_body()
        return self.reply(questions.answer(question, actor=self.actor, answer=body.answer))
