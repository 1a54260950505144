
import approvals.models.gates
import django.db.models.deletion
import django.db.models.functions.text
import django.db.models.lookups
import django.utils.timezone
import workflows.fields
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('approvals', '0011_contradictions_by_connector'),
        ('workflows', '0012_govern_permission'),
    ]

    operations = [
        migrations.AlterField(
            model_name='notice',
            name='kind',
            field=models.CharField(choices=[('filed', 'Filed'), ('blocked', 'Blocked'), ('decided', 'Decided'), ('expired', 'Expired'), ('withdrawn', 'Withdrawn'), ('wanted', 'Wanted'), ('delegated', 'Delegated'), ('commented', 'Commented'), ('escalated', 'Escalated'), ('stalled', 'Stalled'), ('asked', 'Asked'), ('answered', 'Answered'), ('waiting', 'Waiting'), ('wait_ended', 'Wait Ended'), ('set_aside', 'Set Aside'), ('stuck', 'Stuck'), ('revised', 'Revised'), ('stand_in_named', 'Stand In Named'), ('stand_in_ended', 'Stand In Ended')], max_length=16),
        ),
        migrations.CreateModel(
            name='Charge',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('entry', models.IntegerField()),
                ('rule', models.TextField()),
                ('policy_version', models.PositiveIntegerField()),
                ('amount', models.TextField(help_text='A decimal. SQLite would round it as a number.')),
                ('at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name='Policy',
            fields=[
                ('id', models.UUIDField(default=approvals.models.gates.new_id, primary_key=True, serialize=False)),
                ('version', models.PositiveIntegerField()),
                ('rules', workflows.fields.JSONText(default=list)),
                ('at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                'verbose_name_plural': 'policies',
            },
        ),
        migrations.CreateModel(
            name='StandIn',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('starts_at', models.DateTimeField()),
                ('ends_at', models.DateTimeField()),
            ],
            options={
                'ordering': ['starts_at', 'id'],
            },
        ),
        migrations.RemoveConstraint(
            model_name='approval',
            name='decision_has_a_decider',
        ),
        migrations.AddField(
            model_name='approval',
            name='approvers',
            field=workflows.fields.JSONText(default=list, help_text='Who approved, and their groups at that moment.'),
        ),
        migrations.AddField(
            model_name='approval',
            name='is_proposal',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='approval',
            name='judge_at',
            field=models.DateTimeField(help_text='When the sweep is to judge it again.', null=True),
        ),
        migrations.AddField(
            model_name='approval',
            name='needs',
            field=workflows.fields.JSONText(default=None),
        ),
        migrations.AddField(
            model_name='approval',
            name='policy_version',
            field=models.PositiveIntegerField(default=0, help_text='0 if there was no policy.'),
        ),
        migrations.AddField(
            model_name='approval',
            name='rule',
            field=models.TextField(default='', help_text='The rule that closed it, if nobody decided.'),
        ),
        migrations.AddField(
            model_name='approval',
            name='wanted',
            field=models.TextField(default='', help_text='Groups with an open place, if the inbox is not to go by `groups`.'),
        ),
        migrations.AddField(
            model_name='vote',
            name='stands_for',
            field=models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddIndex(
            model_name='approval',
            index=models.Index(condition=models.Q(('status', 'pending'), ('judge_at__isnull', False)), fields=['judge_at'], name='approval_to_judge'),
        ),
        migrations.AddIndex(
            model_name='approval',
            index=models.Index(condition=models.Q(('rule', ''), _negated=True), fields=['workflow', 'closed_at'], name='approval_by_rule'),
        ),
        migrations.AddIndex(
            model_name='approval',
            index=models.Index(condition=models.Q(('is_proposal', True)), fields=['workflow', 'id'], name='approval_proposals'),
        ),
        migrations.AddIndex(
            model_name='approval',
            index=models.Index(condition=models.Q(('status', 'pending'), django.db.models.lookups.LessThanOrEqual(django.db.models.functions.text.Length('wanted'), 500)), fields=['wanted', 'workflow', 'id'], name='approval_wanting'),
        ),
        migrations.AddIndex(
            model_name='approval',
            index=models.Index(condition=models.Q(('status', 'pending'), models.Q(django.db.models.lookups.LessThanOrEqual(django.db.models.functions.text.Length('wanted'), 500), _negated=True)), fields=['workflow'], name='approval_wanting_many'),
        ),
        migrations.AddIndex(
            model_name='approval',
            index=models.Index(condition=models.Q(('status', 'pending'), ('is_distinct', True)), fields=['workflow'], name='approval_distinct'),
        ),
        migrations.AddConstraint(
            model_name='approval',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(('status__in', ['approved', 'rejected', 'changes_requested']), _negated=True), models.Q(('blocked', ''), models.Q(('decided_by__isnull', False), models.Q(('rule', ''), _negated=True), _connector='XOR')), _connector='OR'), name='decision_has_a_decider'),
        ),
        migrations.AddConstraint(
            model_name='vote',
            constraint=models.UniqueConstraint(condition=models.Q(('stands_for__isnull', False), ('void', False)), fields=('stands_for', 'approval'), name='one_vote_for_a_person'),
        ),
        migrations.AddField(
            model_name='charge',
            name='approval',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='charges', to='approvals.approval'),
        ),
        migrations.AddField(
            model_name='charge',
            name='workflow',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='workflows.workflow'),
        ),
        migrations.AddField(
            model_name='policy',
            name='approved_by',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='policy',
            name='proposal',
            field=models.OneToOneField(on_delete=django.db.models.deletion.PROTECT, related_name='enacted', to='approvals.approval'),
        ),
        migrations.AddField(
            model_name='policy',
            name='proposed_by',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='policy',
            name='workflow',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='policies', to='workflows.workflow'),
        ),
        migrations.AddField(
            model_name='standin',
            name='named_by',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='standin',
            name='person',
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='stand_ins', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='standin',
            name='stand_in',
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='stands_in_for', to=settings.AUTH_USER_MODEL),
        ),
        migrations.RemoveIndex(
            model_name='approval',
            name='approval_open_in',
        ),
        migrations.AddIndex(
            model_name='approval',
            index=models.Index(condition=models.Q(('status', 'pending')), fields=['workflow', 'policy_version'], name='approval_open_in'),
        ),
        migrations.AddIndex(
            model_name='charge',
            index=models.Index(fields=['workflow', 'at'], name='charge_in_window'),
        ),
        migrations.AddConstraint(
            model_name='charge',
            constraint=models.UniqueConstraint(fields=('approval', 'entry', 'rule'), name='one_charge_a_call'),
        ),
        migrations.AddConstraint(
            model_name='policy',
            constraint=models.UniqueConstraint(fields=('workflow', 'version'), name='policy_version_once'),
        ),
        migrations.AddConstraint(
            model_name='policy',
            constraint=models.CheckConstraint(condition=models.Q(('proposed_by', models.F('approved_by')), _negated=True), name='policy_has_two_signers'),
        ),
        migrations.AddConstraint(
            model_name='standin',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(('stand_in', models.F('person')), _negated=True), models.Q(('stand_in', models.F('named_by')), _negated=True)), name='stand_in_is_named_by_another'),
        ),
    ]
