CREATE TABLE walrelay.dead_letters (
    -- Gives each sink's entries their order.
    sequence        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    pipeline        text NOT NULL REFERENCES walrelay.pipelines ON DELETE CASCADE,
    history         uuid NOT NULL,
    sink            text NOT NULL,
    event_id        text NOT NULL,
    table_id        oid NOT NULL,
    schema_name     text NOT NULL,
    table_name      text NOT NULL,
    operation       text NOT NULL,
    lsn             pg_lsn NOT NULL,
    -- Digests of the documents or the row that the entry is about.
    subjects        text[] NOT NULL,
    content         bytea NOT NULL,
    error           text NOT NULL,
    cause           text NOT NULL,
    attempts        integer NOT NULL,
    retries         integer NOT NULL DEFAULT 0,
    first_failed_at timestamptz NOT NULL DEFAULT now(),
    last_failed_at  timestamptz NOT NULL DEFAULT now(),
    UNIQUE (pipeline, sink, event_id, history)
);
CREATE INDEX ON walrelay.dead_letters USING gin (subjects);

-- One handler at a time retries a sink's entries, which keeps them in order.
CREATE TABLE walrelay.dead_letter_turns (
    pipeline    text NOT NULL REFERENCES walrelay.pipelines ON DELETE CASCADE,
    sink        text NOT NULL,
    holder      uuid NOT NULL,
    lease_until timestamptz NOT NULL,
    succeeded   bigint NOT NULL DEFAULT 0,
    failed      bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (pipeline, sink)
);
