"""What a large sheet needs to be stored in parts."""

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    pass
