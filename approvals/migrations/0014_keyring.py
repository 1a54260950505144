from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('approvals', '0013_record_approvers'),
    ]

    operations = [
        migrations.CreateModel(
            name='Keyring',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('encrypted', models.TextField()),
            ],
        ),
    ]
