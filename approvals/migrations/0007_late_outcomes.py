from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('approvals', '0006_notice_kinds_and_last_sso_login'),
    ]

    operations = [
        migrations.AddField(
            model_name='grant',
            name='contradicted_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddIndex(
            model_name='grant',
            index=models.Index(condition=models.Q(('contradicted_at__isnull', False)), fields=['digest'], name='grant_contradicted'),
        ),
    ]
