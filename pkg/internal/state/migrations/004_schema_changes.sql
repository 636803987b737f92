-- Whether a relay made the slot, and so may drop it.
ALTER TABLE walrelay.pipelines ADD made_slot boolean NOT NULL DEFAULT false;

-- Each table as the stream last showed it. A replay of what lies before position says nothing new.
CREATE TABLE walrelay.shapes (
    pipeline text NOT NULL REFERENCES walrelay.pipelines ON DELETE CASCADE,
    table_id oid NOT NULL,
    position text NOT NULL,
    shape    jsonb NOT NULL,
    PRIMARY KEY (pipeline, table_id)
);

CREATE TABLE walrelay.schema_changes (
    sequence  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    pipeline  text NOT NULL REFERENCES walrelay.pipelines ON DELETE CASCADE,
    change    jsonb NOT NULL,
    announced boolean NOT NULL DEFAULT false
);
CREATE INDEX ON walrelay.schema_changes (pipeline, sequence);
