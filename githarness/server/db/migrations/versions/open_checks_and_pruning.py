"""Checks that are still to be finished, and the dates and indexes that pruning needs."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "open_checks",
        sa.Column("lane", sa.String(), primary_key=True),
        sa.Column("head", sa.String(), primary_key=True),
        sa.Column("run_id", sa.String(), sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("held_until", sa.DateTime()),
    )
    # A vector of unknown age is pruned, and computed again when it is asked for.
    op.add_column(
        "embeddings",
        sa.Column("created_at", sa.DateTime(), nullable=False, server_default="1970-01-01 00:00:00"),
    )
    for table, column in (
        ("deliveries", "run_id"),
        ("embeddings", "created_at"),
        ("findings", "created_at"),
        ("runs", "finished_at"),
        ("spend", "run_id"),
    ):
        op.create_index(f"ix_{table}_{column}", table, [column])
