from typing import Any

from django.db.models import Count, Q

from portal.management import base
from portal.models import Destination


class Command(base.Command):
    help = "List webhooks and channels, with how many deliveries wait for each and how many failed."

    def handle(self, *args: Any, **options: Any) -> None:
        counted = Destination.objects.select_related("workflow").annotate(
            pending=Count("deliveries", filter=Q(deliveries__status="pending")),
            failed=Count("deliveries", filter=Q(deliveries__status="failed")),
        )
        lines = [
            f"{one.workflow or 'Every workflow'}: {one}, {one.pending} pending, {one.failed} failed"
            for one in counted.order_by("pk")
        ]
        self.stdout.write("\n".join(lines) or "There are no webhooks or channels.")
