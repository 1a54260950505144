import django.db.models.deletion
import django.utils.timezone
import workflows.fields
import workflows.models
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='Run',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('run_id', models.CharField(max_length=200, verbose_name='run ID')),
                ('version', models.IntegerField(help_text='Empty for an outside run.', null=True)),
                ('status', models.CharField(choices=[('pending', 'Pending'), ('running', 'Running'), ('suspended', 'Suspended'), ('stalled', 'Stalled'), ('completed', 'Completed'), ('failed', 'Failed'), ('rejected', 'Rejected'), ('expired', 'Expired'), ('cancelled', 'Cancelled')], default='pending', max_length=16)),
                ('input', workflows.fields.JSONText(default=dict)),
                ('result', workflows.fields.JSONText(default=None)),
                ('error', models.TextField(default='')),
                ('cause', models.CharField(choices=[('diverged', 'Diverged'), ('outcome_unknown', 'Outcome Unknown'), ('crashing', 'Crashing'), ('refused', 'Refused'), ('grant_denied', 'Grant Denied')], default='', max_length=24)),
                ('started_by', models.TextField(default='')),
                ('on_behalf_of', models.TextField(default='')),
                ('starters', workflows.fields.JSONText(default=list, help_text='Everyone an outside run was ever reported as started by or for.')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('updated_at', models.DateTimeField(default=django.utils.timezone.now, help_text='When its status changed.')),
                ('reported_at', models.DateTimeField(help_text="An outside run's own `updatedAt`.", null=True)),
                ('purged_at', models.DateTimeField(help_text='When retention removed its content.', null=True)),
                ('key', models.CharField(default=workflows.models.new_key, editable=False, max_length=64)),
                ('event_count', models.IntegerField(default=0)),
                ('workspace_root', models.CharField(default='e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', max_length=64)),
                ('workspace_version', models.IntegerField(default=0)),
                ('lease_token', models.CharField(default='', editable=False, max_length=32)),
                ('due_at', models.DateTimeField(null=True)),
                ('crashes', models.SmallIntegerField(default=0)),
                ('woken', models.BooleanField(default=False)),
                ('unreconciled', models.BooleanField(default=False)),
                ('audit_length', models.IntegerField(default=0)),
                ('audit_head', models.CharField(default='', max_length=64)),
            ],
        ),
        migrations.CreateModel(
            name='Workflow',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=200, unique=True)),
                ('outside', models.BooleanField(default=False, help_text='Another engine runs it and reports.')),
            ],
            options={
                'ordering': ['name'],
                'permissions': [('start_workflow', 'Can start runs'), ('review_workflow', 'Can decide gates'), ('manage_workflow', 'Can cancel, resume and settle runs'), ('report_workflow', 'Can report summaries and redeem grants')],
            },
        ),
        migrations.CreateModel(
            name='Suspension',
            fields=[
                ('id', models.CharField(max_length=64, primary_key=True, serialize=False)),
                ('position', models.TextField(default='', help_text='Empty for a reported wait.')),
                ('step_path', workflows.fields.JSONText()),
                ('step_key', models.TextField()),
                ('is_timer', models.BooleanField(default=False)),
                ('state', models.CharField(choices=[('open', 'Open'), ('answered', 'Answered'), ('rejected', 'Rejected'), ('fired', 'Fired'), ('expired', 'Expired'), ('withdrawn', 'Withdrawn')], default='open', max_length=16)),
                ('suspended_at', models.BigIntegerField(help_text='Epoch milliseconds.', null=True)),
                ('resume_count', models.IntegerField(default=0)),
                ('due_at', models.DateTimeField(help_text='When a timer fires or a gate times out.', null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('ended_at', models.DateTimeField(null=True)),
                ('title', models.TextField(default='')),
                ('request', workflows.fields.JSONText(default=None)),
                ('response_schema', workflows.fields.JSONText(default=dict)),
                ('connectors', workflows.fields.JSONText(default=list)),
                ('review', workflows.fields.JSONText(default=dict)),
                ('refusal', models.TextField(default='', help_text='Why reported content could not be kept.')),
                ('workspace_root', models.CharField(default='e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', max_length=64)),
                ('workspace_version', models.IntegerField(default=0)),
                ('requested_by', models.TextField(default='')),
                ('requested_by_kind', models.CharField(default='human', max_length=32)),
                ('advanced_by', workflows.fields.JSONText(default=list, help_text='Everyone who advanced the run to this wait.')),
                ('superseded', models.BooleanField(default=False)),
                ('reported', workflows.fields.JSONText(default=None)),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='suspensions', to='workflows.run')),
            ],
        ),
        migrations.AddField(
            model_name='run',
            name='workflow',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='runs', to='workflows.workflow'),
        ),
        migrations.CreateModel(
            name='WorkspaceFile',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('path', models.CharField(max_length=255)),
                ('version', models.IntegerField()),
                ('digest', models.CharField(max_length=64)),
                ('size', models.IntegerField()),
                ('is_text', models.BooleanField(default=False, help_text='It was written, and is read, as str.')),
                ('attached_to', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='attachments', to='workflows.suspension')),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='files', to='workflows.run')),
            ],
        ),
        migrations.CreateModel(
            name='Event',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('seq', models.IntegerField()),
                ('type', models.CharField(choices=[('run_started', 'Run Started'), ('step_completed', 'Step Completed'), ('step_failed', 'Step Failed'), ('clock_read', 'Clock Read'), ('suspension_request', 'Suspension Request'), ('suspension_refused', 'Suspension Refused'), ('suspension_ended', 'Suspension Ended'), ('parallel_started', 'Parallel Started'), ('parallel_joined', 'Parallel Joined'), ('call_started', 'Call Started'), ('call_completed', 'Call Completed'), ('call_failed', 'Call Failed'), ('grant_denied', 'Grant Denied'), ('lease_recovered', 'Lease Recovered'), ('run_stalled', 'Run Stalled'), ('run_resumed', 'Run Resumed'), ('run_retried', 'Run Retried'), ('run_ended', 'Run Ended')], max_length=24)),
                ('position', models.TextField(default='', help_text='Empty where replay does not read it.')),
                ('step_path', workflows.fields.JSONText(default=list)),
                ('data', workflows.fields.JSONText(default=dict)),
                ('workspace_root', models.CharField(max_length=64)),
                ('at', models.DateTimeField(default=django.utils.timezone.now)),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='events', to='workflows.run')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('run', 'seq'), name='event_seq_once_a_run')],
            },
        ),
        migrations.CreateModel(
            name='Blob',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.CharField(max_length=64)),
                ('content', models.BinaryField()),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='blobs', to='workflows.run')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('run', 'digest'), name='blob_once_a_run')],
            },
        ),
        migrations.AddIndex(
            model_name='suspension',
            index=models.Index(condition=models.Q(('due_at__isnull', False), ('state', 'open')), fields=['due_at'], name='suspension_due'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('due_at__isnull', False)), fields=['due_at'], name='run_due'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('unreconciled', True)), fields=['id'], name='run_unreconciled'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(fields=['status', '-id'], name='run_by_status'),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.UniqueConstraint(fields=('workflow', 'run_id'), name='run_id_once_a_workflow'),
        ),
        migrations.AddIndex(
            model_name='workspacefile',
            index=models.Index(fields=['run', 'path', '-version'], name='file_as_of'),
        ),
    ]
