import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import workflows.fields


class Migration(migrations.Migration):
    dependencies = [
        ("portal", "0010_deliveries_of_stand_ins"),
        ("workflows", "0012_govern_permission"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="PolicyDraft",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("base", workflows.fields.JSONText(default=list, help_text="The rules that it was edited from.")),
                ("rules", workflows.fields.JSONText(default=list)),
                ("clashes", workflows.fields.JSONText(default=list, help_text="Names of rules that a colleague has changed too.")),
                ("account", models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL)),
                ("workflow", models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="workflows.workflow")),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("account", "workflow"), name="one_draft_a_person")],
            },
        ),
    ]
