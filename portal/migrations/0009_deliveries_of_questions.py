import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0010_record_call_keys"),
        ("portal", "0008_uploads"),
    ]

    operations = [
        migrations.AddField(
            model_name="delivery",
            name="question",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="approvals.question",
            ),
        ),
        migrations.AlterField(
            model_name="delivery",
            name="event",
            field=models.CharField(
                choices=[
                    ("filed", "Filed"),
                    ("blocked", "Blocked"),
                    ("decided", "Decided"),
                    ("expired", "Expired"),
                    ("withdrawn", "Withdrawn"),
                    ("delegated", "Delegated"),
                    ("commented", "Commented"),
                    ("escalated", "Escalated"),
                    ("stalled", "Stalled"),
                    ("asked", "Asked"),
                    ("answered", "Answered"),
                    ("waiting", "Waiting"),
                    ("wait_ended", "Wait Ended"),
                    ("set_aside", "Set Aside"),
                    ("stuck", "Stuck"),
                    ("revised", "Revised"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="delivery",
            name="payload",
            field=models.TextField(
                default="",
                help_text="A webhook's body, why a run is stuck, who commented, or a callback.",
            ),
        ),
    ]
