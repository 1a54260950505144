from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('workflows', '0008_checkpoints'),
    ]

    operations = [
        migrations.AlterField(
            model_name='event',
            name='type',
            field=models.CharField(choices=[('run_started', 'Run Started'), ('step_completed', 'Step Completed'), ('step_failed', 'Step Failed'), ('clock_read', 'Clock Read'), ('suspension_request', 'Suspension Request'), ('suspension_refused', 'Suspension Refused'), ('suspension_ended', 'Suspension Ended'), ('parallel_started', 'Parallel Started'), ('branch_ended', 'Branch Ended'), ('parallel_joined', 'Parallel Joined'), ('call_held', 'Call Held'), ('call_released', 'Call Released'), ('call_started', 'Call Started'), ('call_repeated', 'Call Repeated'), ('call_unknown', 'Call Unknown'), ('call_ended_late', 'Call Ended Late'), ('call_contradicted', 'Call Contradicted'), ('call_completed', 'Call Completed'), ('call_failed', 'Call Failed'), ('grant_denied', 'Grant Denied'), ('lease_recovered', 'Lease Recovered'), ('run_stalled', 'Run Stalled'), ('run_resumed', 'Run Resumed'), ('run_retried', 'Run Retried'), ('run_ended', 'Run Ended')], max_length=24),
        ),
        migrations.AlterField(
            model_name='run',
            name='cause',
            field=models.CharField(choices=[('diverged', 'Diverged'), ('outcome_unknown', 'Outcome Unknown'), ('crashing', 'Crashing'), ('looping', 'Looping'), ('refused', 'Refused'), ('grant_denied', 'Grant Denied'), ('call_held', 'Call Held'), ('repeat_held', 'Repeat Held'), ('retryable', 'Retryable')], default='', max_length=24),
        ),
    ]
