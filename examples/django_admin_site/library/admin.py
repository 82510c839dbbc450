from django.contrib import admin

from .models import Document

admin.site.register(Document, search_fields=["reference"])
