import workflows.fields
from django.apps.registry import Apps
from django.db import migrations, models

from approvals.audit.trail import seal_afresh


def seal(apps: Apps, _: object) -> None:
    """A new installation is sealed with its first account change, when its key is surely the real one."""
    if any(apps.get_model("approvals", name).objects.exists() for name in ("Account", "AccountsChain")):
        chain, _ = apps.get_model("approvals", "AccountsChain").objects.get_or_create(pk=1)
        seal_afresh(chain, apps)


class Migration(migrations.Migration):

    dependencies = [
        ('approvals', '0015_passkeys'),
    ]

    operations = [
        migrations.CreateModel(
            name='Tally',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('total', models.BigIntegerField()),
                ('runs', models.BigIntegerField(default=0, help_text="Only for a finding's wording.")),
            ],
            options={
                'verbose_name_plural': 'tallies',
            },
        ),
        migrations.AddField(
            model_name='accountschain',
            name='counted_key_id',
            field=models.CharField(default='', max_length=16),
        ),
        migrations.AddField(
            model_name='accountschain',
            name='counted_to',
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='accountschain',
            name='policies',
            field=workflows.fields.JSONText(default=dict),
        ),
        migrations.AddField(
            model_name='accountschain',
            name='policies_seal',
            field=models.TextField(default=''),
        ),
        migrations.RunPython(seal, migrations.RunPython.noop),
    ]
