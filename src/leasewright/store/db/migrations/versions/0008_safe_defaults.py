"""Learned identities, whose a job is once it has run, whole results, and unconfirmed tokens."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def upgrade() -> None:
    op.add_column("leasewright_profiles", _flag("identity_learned"))
    op.add_column("leasewright_profiles", sa.Column("site", sa.Text))
    op.add_column("leasewright_profiles", _flag("twin_reviewed"))
    op.add_column("leasewright_jobs", sa.Column("ran_tags", sa.Text))
    op.add_column("leasewright_jobs", sa.Column("result_sealed", sa.LargeBinary))
    op.add_column("leasewright_access_tokens", _flag("unconfirmed"))
