import workflows.fields
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('workflows', '0007_workers'),
    ]

    operations = [
        migrations.AddField(
            model_name='run',
            name='checkpoint',
            field=workflows.fields.JSONText(default=None, editable=False),
        ),
        migrations.AddField(
            model_name='run',
            name='checkpoint_seq',
            field=models.IntegerField(default=0, editable=False),
        ),
    ]
