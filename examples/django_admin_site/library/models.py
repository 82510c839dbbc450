from django.db import models


class Document(models.Model):
    title = models.CharField(max_length=200)
    reference = models.CharField(max_length=64, blank=True)
    file = models.FileField()

    def __str__(self):
        return self.title
