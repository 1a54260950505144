
from django.db import migrations


class Migration(migrations.Migration):

    dependencies = [
        ('workflows', '0011_typed_values'),
    ]

    operations = [
        migrations.AlterModelOptions(
            name='workflow',
            options={'ordering': ['name'], 'permissions': [('start_workflow', 'Can start runs'), ('review_workflow', 'Can decide gates'), ('manage_workflow', 'Can cancel, resume and settle runs'), ('report_workflow', 'Can report summaries and redeem grants'), ('callback_workflow', 'Can send callbacks to runs'), ('govern_workflow', 'Can propose and decide changes of policy')]},
        ),
    ]
