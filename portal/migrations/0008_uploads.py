from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('portal', '0007_pause_destinations'),
    ]

    operations = [
        migrations.CreateModel(
            name='Upload',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('account_id', models.BigIntegerField()),
                ('path', models.CharField(max_length=255)),
                ('size', models.PositiveIntegerField()),
                ('expires_at', models.DateTimeField(db_index=True)),
                ('content', models.BinaryField()),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('account_id', 'path'), name='upload_once_an_account')],
            },
        ),
    ]
