from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('workflows', '0012_govern_permission'),
    ]

    operations = [
        migrations.AlterField(
            model_name='run',
            name='cause',
            field=models.CharField(choices=[('diverged', 'Diverged'), ('outcome_unknown', 'Outcome Unknown'), ('crashing', 'Crashing'), ('looping', 'Looping'), ('refused', 'Refused'), ('grant_denied', 'Grant Denied'), ('call_held', 'Call Held'), ('repeat_held', 'Repeat Held'), ('retryable', 'Retryable'), ('policy', 'Policy'), ('tampered', 'Tampered'), ('key_missing', 'Key Missing')], default='', max_length=24),
        ),
    ]
