
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('workflows', '0011_typed_values'),
    ]

    operations = [
        migrations.AlterModelOptions(
            name='workflow',
            options={'ordering': ['name'], 'permissions': [('start_workflow', 'Can start runs'), ('review_workflow', 'Can decide gates'), ('manage_workflow', 'Can cancel, resume and settle runs'), ('report_workflow', 'Can report summaries and redeem grants'), ('callback_workflow', 'Can send callbacks to runs'), ('govern_workflow', 'Can propose and decide changes of policy')]},
        ),
        migrations.AlterField(
            model_name='run',
            name='cause',
            field=models.CharField(choices=[('diverged', 'Diverged'), ('outcome_unknown', 'Outcome Unknown'), ('crashing', 'Crashing'), ('looping', 'Looping'), ('refused', 'Refused'), ('grant_denied', 'Grant Denied'), ('call_held', 'Call Held'), ('repeat_held', 'Repeat Held'), ('retryable', 'Retryable'), ('policy', 'Policy')], default='', max_length=24),
        ),
    ]
