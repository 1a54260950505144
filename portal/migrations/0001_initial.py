import django.db.models.deletion
import django.utils.timezone
import uuid
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('approvals', '0001_initial'),
        ('workflows', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='CacheEntry',
            fields=[
                ('cache_key', models.CharField(max_length=255, primary_key=True, serialize=False)),
                ('value', models.TextField()),
                ('expires', models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name='Destination',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('mail', 'Mail'), ('chat', 'Chat'), ('webhook', 'Webhook')], max_length=8)),
                ('url', models.TextField(default='', editable=False)),
                ('secret', models.TextField(default='', editable=False)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('claim_token', models.CharField(default='', editable=False, max_length=32)),
                ('claimed_until', models.DateTimeField(editable=False, null=True)),
                ('workflow', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='destinations', to='workflows.workflow')),
            ],
            options={
                'ordering': ['id'],
            },
        ),
        migrations.CreateModel(
            name='Delivery',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('event', models.CharField(choices=[('filed', 'Filed'), ('blocked', 'Blocked'), ('decided', 'Decided'), ('expired', 'Expired'), ('withdrawn', 'Withdrawn'), ('delegated', 'Delegated'), ('escalated', 'Escalated'), ('stalled', 'Stalled'), ('stuck', 'Stuck')], max_length=16)),
                ('message_id', models.UUIDField(default=uuid.uuid4, help_text='The same on every attempt.')),
                ('payload', models.TextField(default='', help_text="A webhook's body, or why a run is stuck.")),
                ('status', models.CharField(choices=[('pending', 'Pending'), ('sent', 'Sent'), ('skipped', 'Skipped'), ('failed', 'Failed')], default='pending', max_length=8)),
                ('attempts', models.PositiveIntegerField(default=0)),
                ('error', models.TextField(default='', help_text='Why it last failed, or was skipped.')),
                ('queued_at', models.DateTimeField(default=django.utils.timezone.now, help_text='When written or resent.')),
                ('due_at', models.DateTimeField(default=django.utils.timezone.now, help_text='When to try next.')),
                ('finished_at', models.DateTimeField(null=True)),
                ('approval', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='approvals.approval')),
                ('recipient', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='deliveries', to='workflows.run')),
                ('destination', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='deliveries', to='portal.destination')),
            ],
            options={
                'verbose_name_plural': 'deliveries',
            },
        ),
        migrations.CreateModel(
            name='StuckAlert',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('reason', models.CharField(max_length=32)),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='workflows.run')),
            ],
        ),
        migrations.AddConstraint(
            model_name='destination',
            constraint=models.UniqueConstraint(condition=models.Q(('kind', 'mail')), fields=('kind',), name='one_mail_server'),
        ),
        migrations.AddConstraint(
            model_name='destination',
            constraint=models.UniqueConstraint(fields=('workflow', 'kind', 'url'), name='destination_once_a_workflow'),
        ),
        migrations.AddIndex(
            model_name='delivery',
            index=models.Index(condition=models.Q(('status', 'pending')), fields=['destination', 'due_at', 'id'], name='delivery_due'),
        ),
        migrations.AddIndex(
            model_name='delivery',
            index=models.Index(condition=models.Q(('recipient__isnull', False), ('status', 'pending')), fields=['recipient', 'id'], name='delivery_for_person'),
        ),
        migrations.AddIndex(
            model_name='delivery',
            index=models.Index(fields=['status', 'finished_at'], name='delivery_finished'),
        ),
        migrations.AddConstraint(
            model_name='stuckalert',
            constraint=models.UniqueConstraint(fields=('run', 'reason'), name='one_alert_a_run_and_reason'),
        ),
    ]
