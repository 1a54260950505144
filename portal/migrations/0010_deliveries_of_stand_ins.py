import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('approvals', '0012_policies_and_stand_ins'),
        ('portal', '0009_deliveries_of_questions'),
        ('workflows', '0012_govern_permission'),
    ]

    operations = [
        migrations.AddField(
            model_name='delivery',
            name='stand_in',
            field=models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='approvals.standin'),
        ),
        migrations.AlterField(
            model_name='delivery',
            name='event',
            field=models.CharField(choices=[('filed', 'Filed'), ('blocked', 'Blocked'), ('decided', 'Decided'), ('expired', 'Expired'), ('withdrawn', 'Withdrawn'), ('wanted', 'Wanted'), ('delegated', 'Delegated'), ('commented', 'Commented'), ('escalated', 'Escalated'), ('stalled', 'Stalled'), ('asked', 'Asked'), ('answered', 'Answered'), ('waiting', 'Waiting'), ('wait_ended', 'Wait Ended'), ('set_aside', 'Set Aside'), ('stuck', 'Stuck'), ('revised', 'Revised'), ('stand_in_named', 'Stand In Named'), ('stand_in_ended', 'Stand In Ended')], max_length=16),
        ),
        migrations.AlterField(
            model_name='delivery',
            name='run',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='deliveries', to='workflows.run'),
        ),
    ]
