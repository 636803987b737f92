-- Every table has a primary key: this schema may live in a database whose
-- publication is FOR ALL TABLES, where a keyless table refuses updates.

CREATE TABLE walrelay.pipelines (
    name          text PRIMARY KEY,
    term          bigint NOT NULL DEFAULT 0,
    term_began    timestamptz NOT NULL DEFAULT now(),
    history       uuid NOT NULL DEFAULT gen_random_uuid(),
    after_gap     boolean NOT NULL DEFAULT false,
    -- These two are NULL until the history's first term.
    source        jsonb,
    checkpoint    pg_lsn,
    -- Why the relay last refused to stream.
    gap           jsonb,
    updated_at    timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE walrelay.cursors (
    pipeline text NOT NULL REFERENCES walrelay.pipelines ON DELETE CASCADE,
    sink     text NOT NULL,
    passed   text NOT NULL,
    written  text NOT NULL DEFAULT '0/0:0',
    PRIMARY KEY (pipeline, sink)
);

CREATE TABLE walrelay.tables (
    pipeline    text NOT NULL REFERENCES walrelay.pipelines ON DELETE CASCADE,
    id          oid NOT NULL,
    schema_name text NOT NULL,
    table_name  text NOT NULL,
    root_id     oid NOT NULL,
    key_columns text[],
    key_numbers text NOT NULL,
    -- Every name that each column, by number, and the table have had.
    columns     jsonb,
    names       jsonb,
    membership  text NOT NULL,
    dropped_at  timestamptz,
    PRIMARY KEY (pipeline, id)
);

CREATE TABLE walrelay.table_gaps (
    pipeline    text NOT NULL REFERENCES walrelay.pipelines ON DELETE CASCADE,
    schema_name text NOT NULL,
    table_name  text NOT NULL,
    cause       text NOT NULL,
    PRIMARY KEY (pipeline, schema_name, table_name)
);
