from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('workflows', '0010_kinds_of_wait'),
    ]

    operations = [
        migrations.AlterField(
            model_name='run',
            name='journal_format',
            field=models.SmallIntegerField(default=3),
        ),
    ]
