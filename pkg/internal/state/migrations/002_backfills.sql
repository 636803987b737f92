ALTER TABLE walrelay.pipelines
    -- Set until the tables have first been looked at: 'fresh' on a slot that the
    -- relay made, so that all are backfilled, and 'adopted' on one that it found.
    ADD first_look text DEFAULT 'adopted',
    -- Transactions that were streamed, and that no query had seen yet.
    ADD unseen jsonb;

-- The sinks that take the table's READ events, and whether each keeps documents.
ALTER TABLE walrelay.tables ADD readers jsonb;

CREATE TABLE walrelay.backfills (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    pipeline      text NOT NULL REFERENCES walrelay.pipelines ON DELETE CASCADE,
    table_id      oid NOT NULL,
    schema_name   text NOT NULL,
    table_name    text NOT NULL,
    sinks         text[] NOT NULL,
    condition     text NOT NULL,
    prune         text[] NOT NULL,
    closes_gap    boolean NOT NULL,
    await_writers boolean NOT NULL,
    state         text NOT NULL,
    error         text NOT NULL DEFAULT '',
    key_columns   text[],
    rows_copied   bigint NOT NULL DEFAULT 0,
    rows_estimate bigint NOT NULL DEFAULT 0,
    started_at    timestamptz,
    completed_at  timestamptz
);
CREATE INDEX ON walrelay.backfills (pipeline, table_id);

-- The work that is left. A finished range is deleted.
CREATE TABLE walrelay.backfill_ranges (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    backfill    bigint NOT NULL REFERENCES walrelay.backfills ON DELETE CASCADE,
    step        text NOT NULL,
    after_key   text[],
    through_key text[],
    holder      uuid,
    lease_until timestamptz NOT NULL DEFAULT '-infinity'
);
CREATE INDEX ON walrelay.backfill_ranges (backfill);

-- Losing either of these costs a chunk's re-read, so neither is written to the WAL.
CREATE UNLOGGED TABLE walrelay.staged_chunks (
    token      text PRIMARY KEY,
    content    bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
ALTER TABLE walrelay.staged_chunks ALTER content SET STORAGE EXTERNAL;

CREATE UNLOGGED TABLE walrelay.chunk_verdicts (
    token      text PRIMARY KEY,
    rejection  text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
